"""Causal attention over packed training rows, in XLA. Only the blocks that hold a visible key are computed."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jax.sharding import PartitionSpec

from jaxplay.devices.mesh import partition
from jaxplay.devices.platforms import on_cpu, unfused
from jaxplay.models.transformer import ATTENTION_RESULTS, Attend, Window

MASKED = -1e30  # Finite, so that a query with nothing to see gives no NaN.
BLOCK, CPU_BLOCK = 512, 128  # Queries, and keys. A CPU gains more from what it can skip than from large products.


class Layout(NamedTuple):
    """What decides which keys a query sees. All [B, T]."""

    segments: jax.Array  # 0 is padding, whose results mean nothing.
    parents: jax.Array
    positions: jax.Array
    horizons: jax.Array  # The lowest position that a token sees.

    @classmethod
    def of(cls, segments: jax.Array, parents: jax.Array, window: Window | None = None) -> "Layout":
        zeros = jnp.zeros_like(segments)
        if window is None:
            return cls(segments, parents, zeros, zeros)
        return cls(segments, parents, window.positions, jnp.where(window.on, window.positions - window.size + 1, 0))

    def needed_blocks(self, size: int) -> jax.Array:  # [B, query blocks, key blocks] bool
        """Those in which a query may see a key. The diagonal is always among them, so no softmax is empty."""
        segments, parents, positions, horizons = (x.reshape(len(x), -1, size) for x in self)
        lowest = jnp.where(segments > 0, segments, jnp.iinfo(segments.dtype).max).min(axis=2)[:, None, None]
        highest = segments.max(axis=2)[:, None, None]
        own, shared = ((lowest <= x[..., None]) & (x[..., None] <= highest) for x in (segments, parents))
        seen = ((own | shared) & (horizons[..., None] <= positions.max(axis=2)[:, None, None])).any(axis=2)
        return jnp.tril(seen) | jnp.eye(seen.shape[1], dtype=bool)


def packed_attention(segments: jax.Array, parents: jax.Array) -> Attend:  # Both [B, T].
    """A token sees the earlier tokens of its own segment and of its parent, which holds a shared prompt.

    With `segments` 1 1 2 2 3 3 and `parents` 1 1 1 1 1 1, the completions 2 and 3 both see the prompt 1, and
    neither sees the other. A segment without a shared prompt is its own parent.
    """

    def attend(q: jax.Array, k: jax.Array, v: jax.Array, cache: None, window: Window | None) -> tuple[jax.Array, None]:
        return on_each_device(_attend, q, k, v, Layout.of(segments, parents, window)), cache

    return attend


def on_each_device(
    attend: Callable[..., jax.Array], q: jax.Array, k: jax.Array, v: jax.Array, layout: Layout
) -> jax.Array:
    """Each device attends with its own rows and heads, and so skips its own blocks."""
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.size <= 1:
        return attend(q, k, v, layout)
    heads = partition(mesh, k.shape, ("batch", None, "heads", None))
    specs = (heads, heads, heads, PartitionSpec(heads[0]))
    return jax.shard_map(attend, in_specs=specs, out_specs=heads, check_vma=False)(q, k, v, layout)


def _attend(q: jax.Array, k: jax.Array, v: jax.Array, layout: Layout) -> jax.Array:
    rows, length, kv_heads, head_dim = k.shape
    count = -(-length // (CPU_BLOCK if on_cpu() else BLOCK))
    size = -(-length // count)

    def padded(x: jax.Array) -> jax.Array:
        return jnp.pad(x, [(0, 0), (0, count * size - length)] + [(0, 0)] * (x.ndim - 2))

    def blocks(x: jax.Array) -> jax.Array:  # [blocks, B, kv_heads, heads of each * size, H]
        x = padded(x).reshape(rows, count, size, kv_heads, -1, head_dim).transpose(1, 0, 3, 4, 2, 5)
        return x.reshape(count, rows, kv_heads, -1, head_dim)

    out = _flash(blocks(q), blocks(k), blocks(v), jax.tree.map(padded, layout))
    out = out.reshape(count, rows, kv_heads, -1, size, head_dim).transpose(1, 0, 4, 2, 3, 5)
    return out.reshape(rows, -1, *q.shape[2:])[:, :length]


@jax.custom_vjp
def _flash(q: jax.Array, k: jax.Array, v: jax.Array, layout: Layout) -> jax.Array:
    """Flash attention. A loop whose length depends on the rows has no gradient, so that is written out."""
    return _forward(q, k, v, layout)[0]


_product = partial(jnp.einsum, preferred_element_type=jnp.float32)


def _forward(q: jax.Array, k: jax.Array, v: jax.Array, layout: Layout) -> tuple[jax.Array, tuple[Any, ...]]:
    def add(i: jax.Array, j: jax.Array, scores: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        peak, total, out = (x[i] for x in state)
        new_peak = jnp.maximum(peak, scores.max(axis=-1, keepdims=True))
        weights, rescale = unfused(jnp.exp(scores - new_peak)), jnp.exp(peak - new_peak)
        seen = _product("bkts,bksh->bkth", weights.astype(v.dtype), v[j])
        new = new_peak, total * rescale + weights.sum(axis=-1, keepdims=True), out * rescale + seen
        return tuple(x.at[i].set(part) for x, part in zip(state, new, strict=True))

    zeros = jnp.zeros((*q.shape[:-1], 1), jnp.float32)
    peak, total, out = _over_blocks(q, k, layout, add, (zeros + MASKED, zeros, jnp.zeros(q.shape, jnp.float32)))
    out, log_total = checkpoint_name(
        ((out / total).astype(v.dtype), (peak + jnp.log(total))[..., 0]), ATTENTION_RESULTS
    )
    return out, (q, k, v, layout, out, log_total)


def _backward(saved: tuple[Any, ...], d_out: jax.Array) -> tuple[jax.Array | None, ...]:
    q, k, v, layout, out, log_total = saved
    mean = (d_out.astype(jnp.float32) * out).sum(axis=-1, keepdims=True)  # Of the weights' gradients, by the weights.

    def add(i: jax.Array, j: jax.Array, scores: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        weights = unfused(jnp.exp(scores - log_total[i][..., None]))
        d_scores = unfused((weights * (_product("bkth,bksh->bkts", d_out[i], v[j]) - mean[i])).astype(q.dtype))
        return (
            state[0].at[i].add(_product("bkts,bksh->bkth", d_scores, k[j])),
            state[1].at[j].add(_product("bkth,bkts->bkhs", q[i], d_scores).mT),
            state[2].at[j].add(_product("bkth,bkts->bkhs", d_out[i], weights.astype(v.dtype)).mT),
        )

    sums = _over_blocks(q, k, layout, add, tuple(jnp.zeros(x.shape, jnp.float32) for x in (q, k, v)))
    return *(x.astype(q.dtype) for x in sums), None


_flash.defvjp(_forward, _backward)


def _over_blocks(q: jax.Array, k: jax.Array, layout: Layout, body: Callable[..., Any], start: Any) -> Any:
    """Folds `body(query block, key block, their masked scores, state)` over the blocks that any row needs."""
    count, rows, _, size, _ = k.shape
    needed = layout.needed_blocks(size).any(axis=0)
    query_blocks, key_blocks = jnp.nonzero(needed, size=count * (count + 1) // 2)
    segments, parents, positions, horizons = (x.reshape(rows, count, size).swapaxes(0, 1) for x in layout)

    def step(n: jax.Array, state: Any) -> Any:
        i, j = query_blocks[n], key_blocks[n]
        keys = segments[j][:, None]
        visible = (keys == segments[i][..., None]) | (keys == parents[i][..., None])
        visible &= positions[j][:, None] >= horizons[i][..., None]
        visible &= j * size + jnp.arange(size) <= i * size + jnp.arange(size)[:, None]
        mask = jnp.tile(jnp.where(visible, 0, MASKED), (1, q.shape[3] // size, 1))[:, None]
        return body(i, j, unfused(_product("bkth,bksh->bkts", q[i], k[j])) + mask, state)

    return jax.lax.fori_loop(0, needed.sum() if count > 1 else 1, step, start)
