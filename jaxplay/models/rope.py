"""Rotary position embeddings."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxplay.models.config import ModelConfig

Rotation = tuple[jax.Array, jax.Array]  # Cosines and sines, [..., 1, H/2].


def rotation(config: ModelConfig, positions: jax.Array) -> Rotation:
    exponents = np.arange(0, config.head_dim, 2, dtype=np.float32) / np.float32(config.head_dim)
    angles = positions[..., None, None] * (1 / np.float32(config.rope_theta) ** exponents)
    return jnp.cos(angles), jnp.sin(angles)


def rotate(x: jax.Array, by: Rotation) -> jax.Array:  # [..., heads, H]
    cos, sin = by
    first, second = jnp.split(x.astype(jnp.float32), 2, axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1).astype(x.dtype)
