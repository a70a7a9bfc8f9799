"""Runs each TPU kernel and the XLA path on the same random input, and gives their largest relative difference."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxplay.models.attention import packed_attention
from jaxplay.models.grouped_matmul import grouped_matmul
from jaxplay.models.splash import splash_attention
from jaxplay.models.transformer import Attend, Window
from jaxplay.sampling.paged_attention import Tiles, paged_attention

HEAD_DIM = 128


def _splash() -> float:
    segments, positions = jnp.repeat(jnp.array([[1, 2, 0]]), np.array([100, 140, 16]), axis=1), jnp.arange(256)[None]
    q, k, v = _random((1, 256, 4, HEAD_DIM), (1, 256, 2, HEAD_DIM), (1, 256, 2, HEAD_DIM))

    def run(attend: Attend) -> Any:
        windows = (None, Window(48, positions, jnp.array(True)))
        return _with_gradients(lambda q, k, v: jnp.stack([attend(q, k, v, None, w)[0] for w in windows]), q / 11, k, v)

    return _difference(run(splash_attention(segments)), run(packed_attention(segments, segments)))


def _paged() -> float:
    q, k, v, *cache = _random((4, 4, HEAD_DIM), *[(4, 2, HEAD_DIM)] * 2, *[(2, 17, 16, HEAD_DIM)] * 2)
    table, positions = 1 + jnp.arange(16).reshape(4, 4).T, jnp.array([63, 40, 16, 0])
    places = table[jnp.arange(4), positions // 16] * 16 + positions % 16

    def run(tokens: np.ndarray) -> Any:
        attend = paged_attention(positions, places, Tiles(jnp.array(tokens), table, jnp.int32(4)))
        return attend(q / 11, k, v, tuple(cache), None)

    rows = np.arange(4)[:, None]  # Tiles of one token go to the kernel, and padded ones to XLA.
    return _difference(run(rows), run(np.pad(rows, ((0, 0), (0, 1)), constant_values=4)))


def _grouped() -> float:
    (x, weights), sizes = _random((256, 128), (4, 256, 128)), np.array([150, 0, 1, 105], np.int32)
    groups = np.repeat(np.arange(4), sizes)
    return _difference(
        _with_gradients(lambda x, weights: grouped_matmul(x, weights, jnp.array(sizes)), x, weights),
        _with_gradients(lambda x, weights: jnp.einsum("mi,moi->mo", x, weights[groups]), x, weights),
    )


KERNELS = {"splash attention": _splash, "paged attention": _paged, "grouped matmul": _grouped}


def _random(*shapes: tuple[int, ...]) -> list[jax.Array]:
    rng = np.random.default_rng(0)
    return [jnp.array(rng.standard_normal(shape, np.float32)) for shape in shapes]


def _with_gradients(function: Callable[..., jax.Array], *inputs: jax.Array) -> Any:
    def run(*inputs: jax.Array) -> Any:
        out, backward = jax.vjp(function, *inputs)
        return out, backward(*_random(out.shape))

    return jax.jit(run)(*inputs)


def _difference(actual: Any, expected: Any) -> float:
    errors = jax.tree.map(lambda a, b: np.abs(a - b).max() / np.abs(b).max(), *jax.device_get((actual, expected)))
    return float(np.max(jax.tree.leaves(errors)))
