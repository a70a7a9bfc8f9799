"""The sampler: continuous batching over a paged KV pool with a prefix cache."""

from jaxplay.sampling.chat import Chat
from jaxplay.sampling.engine import Engine
from jaxplay.sampling.settings import ChatConfig, Client, Completion, SamplerConfig, Sampling
