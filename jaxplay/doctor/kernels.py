"""Runs a backend's attention and grouped matmul, kernel or not, and gives their error against a plain formula.

Both get the same rounded inputs. The formula is then computed in float32, at the highest precision.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxplay.devices.backend import SPLASH, Backend
from jaxplay.models.attention import MASKED, packed_attention
from jaxplay.models.grouped_matmul import grouped_matmul
from jaxplay.models.splash import splash_attention
from jaxplay.models.transformer import Window
from jaxplay.sampling import SamplerConfig
from jaxplay.sampling.paged_attention import Runs, paged_attention
from jaxplay.sampling.pages import SCRATCH_PAGE
from jaxplay.sampling.step_functions import Programs

TOLERANCES = {"float32": 1e-4, "bfloat16": 0.05}  # Rounding gives up to 0.02, and a mask wrong by one token 0.4.
HEAD_DIM = 128
QUERY_SCALE = 1 / 8  # Exact in bfloat16. A few keys then take most of the weight, so that a missing one shows.
HEADS = ((4, 2), (8, 1), (32, 8))  # Of queries and keys. The ragged kernel loads each of these in another way.


def _training(heads: int, kv_heads: int, backend: Backend) -> float:
    """Rows of three blocks: one holds three episodes and padding, so that a block is skipped, and one holds one."""
    length = 3 * (128 if backend.interpreted else 512)
    positions = np.tile(np.arange(length, dtype=np.int32), (2, 1))
    segments = np.array([[1, 1, 2, 2, 2, 2, 3, 3, 3, 0], [1] * 10], np.int32)[:, positions[0] * 10 // length]
    inputs = _random(backend, *[(2, length, count, HEAD_DIM) for count in (heads, kv_heads, kv_heads)])
    behind, size = positions[..., None] - positions[:, None], length // 4
    visible = (segments[..., None] == segments[:, None]) & (behind >= 0)

    def real(*outputs: jax.Array) -> jax.Array:
        return jnp.where(segments[..., None, None] > 0, jnp.stack(outputs), 0)

    def actual(q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
        ids, windows = jnp.array(segments), (None, Window(size, jnp.array(positions), jnp.array(True)))
        splash = backend.training_attention == SPLASH
        attend = splash_attention(ids, backend.cores) if splash else packed_attention(ids, ids)
        return real(*(attend(q * QUERY_SCALE, k, v, None, window)[0] for window in windows))

    def expected(q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
        return real(*(jax.vmap(_dense)(q, k, v, mask) for mask in (visible, visible & (behind < size))))

    return _error(backend, _with_gradients(actual), _with_gradients(expected), inputs)


def _paged(spans: list[tuple[int, int]], size: int, heads: int, kv_heads: int, backend: Backend) -> float:
    """A dispatch of `size` tokens, which holds a span of each sequence and then padding.

    A span below 0 counts from the context's end. A context is several of the ragged kernel's blocks, and an
    accelerator gets the pages of the pod presets.
    """
    context, page = (768, 16) if backend.interpreted or backend.platform == "cpu" else (2304, 128)
    spans = [(start % context, (end - 1) % context + 1) for start, end in spans]
    pool, windows = Programs(SamplerConfig(), 0, backend).pool, (None, 40)
    longest = 1 if all(end - start == 1 for start, end in spans) else pool.longest_run(size)
    table = 1 + np.random.default_rng(0).permutation(len(spans) * context // page).reshape(len(spans), -1)
    # The contexts lie end to end, and a token goes by its index in them.
    owners, positions = np.divmod(np.arange(len(spans) * context), context)
    places = table[owners, positions // page] * page + positions % page
    (earlier,) = np.nonzero(positions < np.array(spans)[owners, 0])
    runs = [
        i * context + np.arange(at, min(at + longest, end))
        for i, (start, end) in enumerate(spans)
        for at in range(start, end, longest)
    ]
    new, idle = np.concatenate(runs), 4

    def padded(values: Any, size: int, fill: int = 0) -> jax.Array:
        return jnp.array([*values, *[fill] * (size - len(values))], jnp.int32)

    def actual(q: jax.Array, k: jax.Array, v: jax.Array, *stale: jax.Array) -> list[jax.Array]:
        starts = np.cumsum([0, *map(len, runs), *[longest == 1] * idle])  # In decoding, an idle row keeps its token.
        pages = jnp.array(table)[padded([owners[run[0]] for run in runs], len(runs) + idle)]
        at, tokens = padded(positions[new], size), padded(new, size)
        targets = padded(places[new], size, SCRATCH_PAGE * page)
        attend = paged_attention(pool, at, targets, Runs(jnp.array(starts), pages, jnp.int32(len(runs))), longest)
        cache = pool.write(stale, jnp.array(places[earlier]), k[earlier], v[earlier])
        return [attend(q * QUERY_SCALE, k[tokens], v[tokens], cache, Window(w, at) if w else None)[0] for w in windows]

    def expected(q: jax.Array, k: jax.Array, v: jax.Array, *stale: jax.Array) -> list[jax.Array]:
        behind = positions[new, None] - positions
        masks = [(owners[new, None] == owners) & (behind >= 0) & (behind < (w or context)) for w in windows]
        return [jnp.zeros_like(q).at[: len(new)].set(_dense(q[: len(new)], k, v, mask)) for mask in masks]

    shapes = [(size, heads, HEAD_DIM), *[(len(owners), kv_heads, HEAD_DIM)] * 2]
    shapes_of_pool = pool.shapes(table.size + 1, page, kv_heads, HEAD_DIM)
    return _error(backend, actual, expected, _random(backend, *shapes, *shapes_of_pool))


def _grouped(rows: int, backend: Backend) -> float:
    """With an empty group, a group of one row, and rows past the last group. An accelerator gets real widths."""
    inner, outer = (256, 384) if backend.interpreted or backend.platform == "cpu" else (2048, 768)
    sizes = np.array([rows // 2, 0, 1, rows // 3], np.int32)
    member = np.searchsorted(sizes.cumsum(), np.arange(rows), side="right")[:, None] == np.arange(len(sizes))
    return _error(
        backend,
        _with_gradients(lambda x, weights: grouped_matmul(x, weights, jnp.array(sizes), backend)),
        _with_gradients(lambda x, weights: (jnp.einsum("mi,goi->mgo", x, weights) * member[..., None]).sum(axis=1)),
        _random(backend, (rows, inner), (len(sizes), outer, inner)),
    )


_ATTENTION: dict[str, Callable[..., float]] = {
    "training": _training,
    "prefill": partial(_paged, [(-118, -48), (10, 43), (0, 9), (0, 1)], 120),
    "decode": partial(_paged, [(at, at + 1) for at in (-1, -256, -257, 128, 0)], 9),
}
KERNELS: dict[str, Callable[[Backend], float]] = {
    f"{use} attention, {heads} heads to {kv_heads}": partial(error, heads, kv_heads)
    for use, error in _ATTENTION.items()
    for heads, kv_heads in HEADS[: 2 if use == "training" else None]
} | {f"experts, {rows} rows": partial(_grouped, rows) for rows in (300, 2100)}  # One for each size of tile.


def _dense(q: jax.Array, k: jax.Array, v: jax.Array, visible: Any) -> jax.Array:  # `visible` is [queries, keys].
    k, v = (jnp.repeat(x, q.shape[1] // x.shape[1], axis=1) for x in (k, v))
    scores = jnp.where(visible, jnp.einsum("qnh,snh->nqs", q * QUERY_SCALE, k), MASKED)
    return jnp.einsum("nqs,snh->qnh", jax.nn.softmax(scores), v)


def _random(backend: Backend, *shapes: tuple[int, ...]) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32).astype(jnp.dtype(backend.dtype)) for shape in shapes]


def _with_gradients(function: Callable[..., jax.Array]) -> Callable[..., Any]:
    def run(*inputs: jax.Array) -> Any:
        out, backward = jax.vjp(function, *inputs)
        exact_in_bfloat16 = np.random.default_rng(1).integers(-8, 9, out.shape, np.int8)
        return out, backward(jnp.array(exact_in_bfloat16).astype(out.dtype))

    return run


def _error(backend: Backend, actual: Callable[..., Any], expected: Callable[..., Any], inputs: list[Any]) -> float:
    """Of the worst vector in any result, relative to its own length or to the usual one, whichever is greater."""

    def worst(ours: np.ndarray, truth: np.ndarray) -> Any:
        errors, lengths = (np.linalg.norm(x, axis=-1) for x in (ours.astype(np.float32) - truth, truth))
        return (errors / np.maximum(lengths, np.sqrt(np.mean(lengths**2)))).max()

    with backend.precision():
        results = jax.device_get(jax.jit(actual)(*inputs))
    with jax.default_matmul_precision("highest"):
        truths = jax.device_get(jax.jit(expected)(*(x.astype(np.float32) for x in inputs)))
    return float(np.max(jax.tree.leaves(jax.tree.map(worst, results, truths))))
