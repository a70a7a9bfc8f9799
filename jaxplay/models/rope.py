"""Rotary position embeddings, and the ways of stretching them past the context that a model was trained on."""

import math
from dataclasses import dataclass
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

Rotation = tuple[jax.Array, jax.Array]  # Cosines and sines, [..., 1, H/2].


@dataclass(frozen=True)
class Rope:
    """A pair of features that turns under `slow` times in `trained_positions` is slowed by `factor`, one that turns
    over `fast` times is left alone, and those between are blended (YaRN: Peng et al. 2023, arXiv:2309.00071).
    """

    theta: float
    kind: Literal["default", "linear", "llama3", "yarn"] = "default"
    factor: float = 1.0
    trained_positions: int = 0
    slow: float = 0.0
    fast: float = 0.0
    gain: float = 1.0  # On queries and keys.

    def frequencies(self, head_dim: int) -> np.ndarray:
        pairs = np.arange(head_dim // 2, dtype=np.float32)
        # Rounded step by step as transformers does it: at long positions, the last bit shows in the logits.
        plain = 1 / (self.theta ** (2 * pairs / head_dim).astype(np.float64)).astype(np.float32)
        slowed: np.ndarray
        if self.kind == "llama3":
            slowed = (self.fast - self.trained_positions * plain / math.tau) / (self.fast - self.slow)
        elif self.kind == "yarn":  # Blends by the pair's index, not by its turns.
            fast, slow = (math.log(self.trained_positions / (n * math.tau), self.theta) for n in (self.fast, self.slow))
            first, last = max(math.floor(fast * head_dim / 2), 0), min(math.ceil(slow * head_dim / 2), head_dim - 1)
            slowed = (pairs - first) / (last - first or 0.001)
        else:
            return plain / self.factor
        slowed = slowed.clip(0, 1)
        return plain / self.factor * slowed + plain * (1 - slowed)

    def rotation(self, head_dim: int, positions: jax.Array) -> Rotation:
        angles = positions[..., None, None] * self.frequencies(head_dim)
        return jnp.cos(angles) * self.gain, jnp.sin(angles) * self.gain


def rotate(x: jax.Array, by: Rotation) -> jax.Array:  # [..., heads, H]
    cos, sin = by
    first, second = jnp.split(x.astype(jnp.float32), 2, axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1).astype(x.dtype)
