"""The model's forward pass with no cache, which the engine's tests take as the truth."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxplay.devices.backend import Backend
from jaxplay.models.attention import packed_attention
from jaxplay.models.layers import unembed


@jax.jit
def _logits(model, tokens):
    ones = jnp.ones_like(tokens)
    hidden = model(tokens, jnp.arange(tokens.shape[1])[None], packed_attention(ones, ones), Backend())
    return unembed(hidden, model.head, jnp.ones(tokens.shape), model.config.vocab_size)


def row_logits(model, tokens):
    """[len(tokens), V]. Rows are padded, so that most of them share one compiled shape."""
    padded = np.pad(np.array(tokens, np.int32), (0, -len(tokens) % 160))
    return np.asarray(_logits(model, padded[None]))[0, : len(tokens)]


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
