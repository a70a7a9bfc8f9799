"""Self-play reinforcement learning for language models, native to JAX and TPUs."""
