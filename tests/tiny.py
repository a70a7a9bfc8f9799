"""Tiny random models for tests."""

import jax

from jaxplay.devices.mesh import make_mesh
from jaxplay.models import ModelConfig, initialize, save_model
from jaxplay.text import train_tokenizer

DESCRIPTION = {
    "architectures": ["Qwen3ForCausalLM"],
    "model_type": "qwen3",
    "vocab_size": 320,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 2048,
    "rope_theta": 10000.0,
    "tie_word_embeddings": False,
}
EXPERTS = {
    "model_type": "qwen3_moe",
    "num_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 16,
    "norm_topk_prob": True,
}


def one_device():
    return make_mesh(devices=jax.devices()[:1])


def tiny_model(seed=0, mesh=None, **changes):
    return initialize(ModelConfig.from_huggingface(DESCRIPTION | changes), seed, mesh or one_device(), std=0.2)


def write_checkpoint(folder, seed=0, **changes):
    """Its output layer is wider than its tokenizer, as Qwen's is."""
    train_tokenizer(["the quick brown fox jumps over the lazy dog"] * 4, folder, vocab_size=300)
    save_model(tiny_model(seed, **changes), DESCRIPTION | changes, folder)
    return folder
