"""Attention over the paged KV pool, for prefill and decode alike."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental.pallas.ops.tpu.paged_attention import paged_attention as paged_kernel
from jax.sharding import PartitionSpec

from jaxplay import platforms
from jaxplay.models.attention import MASKED
from jaxplay.models.transformer import Attend, Window
from jaxplay.platforms import unfused

LayerCache = tuple[jax.Array, jax.Array]  # Keys and values, each [kv_heads, pages, page_size, H].

ROWS_AT_ONCE = 8  # In decode.
TILES_AT_ONCE = 4  # In prefill.
KEY_BLOCK = 64  # Tokens, unless a whole context would then take more than MOST_BLOCKS.
MOST_BLOCKS = 64
KERNEL_BLOCK = 1024  # Tokens.
KERNEL_TABLE = 2**16  # Entries of a page table that fit in the scalar memory of a TPU.


class Tiles(NamedTuple):
    """A dispatch's T tokens, cut into R tiles of at most Q tokens of one sequence. The longest contexts come first."""

    tokens: jax.Array  # [R, Q] indices into the dispatch; T pads
    pages: jax.Array  # [R, pages_per_sequence]
    in_use: jax.Array  # [] how many of the tiles hold tokens


def paged_attention(
    positions: jax.Array,  # [T]
    places: jax.Array,  # [T] page * page_size + offset: where each token's key and value go
    tiles: Tiles,
) -> Attend:
    """Each device of the mesh's tensor axis attends with its own heads."""

    def attend(q: jax.Array, k: jax.Array, v: jax.Array, cache: LayerCache, window: Window | None) -> Any:
        return _attend_sharded(window.size if window else 0, positions, places, tiles, q, k, v, cache)

    return attend


@partial(jax.jit, static_argnums=0)  # So that it is traced once and not for every layer.
def _attend_sharded(window: int, *arrays: Any) -> tuple[jax.Array, LayerCache]:
    if jax.sharding.get_abstract_mesh().size <= 1:
        return _attend(window, *arrays)
    whole, tokens, pool = PartitionSpec(), PartitionSpec(None, "tensor"), PartitionSpec("tensor")
    specs = (whole, whole, whole, tokens, tokens, tokens, pool)
    return jax.shard_map(partial(_attend, window), in_specs=specs, out_specs=(tokens, pool), check_vma=False)(*arrays)


def _attend(
    window: int,  # 0 for none.
    positions: jax.Array,
    places: jax.Array,
    tiles: Tiles,
    q: jax.Array,
    k: jax.Array,
    v: jax.Array,
    cache: LayerCache,
) -> tuple[jax.Array, LayerCache]:
    """Loops only over tiles in use and over blocks that hold context, so one compiled shape serves every length."""
    width = min(ROWS_AT_ONCE if tiles.tokens.shape[1] == 1 else TILES_AT_ONCE, len(tiles.tokens))
    padding = ((0, -len(tiles.tokens) % width), (0, 0))
    tokens, pages = jnp.pad(tiles.tokens, padding, constant_values=len(positions)), jnp.pad(tiles.pages, padding)
    cache = write(cache[0], places, k), write(cache[1], places, v)
    if tiles.tokens.shape == (len(q), 1) and not window and _kernel_takes(tiles.pages, cache[0]):
        per_row, most = tiles.pages.shape[1], max(1, KERNEL_BLOCK // cache[0].shape[2])
        block = next(n for n in range(most, 0, -1) if per_row % n == 0)
        return paged_kernel(q, *cache, positions + 1, tiles.pages, pages_per_compute_block=block).astype(q.dtype), cache

    def some_tiles(i: jax.Array | int, out: jax.Array) -> jax.Array:
        index, table = (jax.lax.dynamic_slice_in_dim(x, i * width, width) for x in (tokens, pages))
        seen = _attend_tiles(q.at[index].get(mode="clip"), positions.at[index].get(fill_value=0), table, cache, window)
        return out.at[index].set(seen, mode="drop")

    if len(tokens) == width:
        return some_tiles(0, jnp.zeros_like(q)), cache
    return jax.lax.fori_loop(0, -(-tiles.in_use // width), some_tiles, jnp.zeros_like(q)), cache


def _kernel_takes(table: jax.Array, pool: jax.Array) -> bool:
    return (
        platforms.use_kernels() and pool.shape[3] % 128 == 0 and pool.shape[2] % 16 == 0 and table.size <= KERNEL_TABLE
    )


def write(pool: jax.Array, places: jax.Array, new: jax.Array) -> jax.Array:
    """Through a flat view, which XLA updates in place."""
    kv_heads, pages, page_size, head_dim = pool.shape
    rows = places[:, None] + pages * page_size * jnp.arange(kv_heads)
    return pool.reshape(-1, head_dim).at[rows].set(new, mode="promise_in_bounds").reshape(pool.shape)


def _read(cache: LayerCache, pages: jax.Array) -> list[jax.Array]:  # Each of kv_heads * pages.size pages.
    """Through a flat view, so that each page is one contiguous copy."""
    kv_heads, pool_pages = cache[0].shape[:2]
    if not platforms.on_cpu():  # There, a page is a tile, and flattening it would copy the pool.
        rows = pages.reshape(-1) + pool_pages * jnp.arange(kv_heads)[:, None]
        return [pool.reshape(-1, *pool.shape[2:]).at[rows].get(mode="promise_in_bounds") for pool in cache]
    rows = unfused((pages.reshape(-1) + pool_pages * jnp.arange(kv_heads)[:, None]).reshape(-1, 1))
    numbers = jax.lax.GatherDimensionNumbers(offset_dims=(1,), collapsed_slice_dims=(0,), start_index_map=(0,))
    flat = [pool.reshape(kv_heads * pool_pages, -1) for pool in cache]
    return [unfused(jax.lax.gather(x, rows, numbers, (1, x.shape[1]), mode="promise_in_bounds")) for x in flat]


def _attend_tiles(
    q: jax.Array,  # [W, Q, heads, H]
    positions: jax.Array,  # [W, Q]
    table: jax.Array,  # [W, pages_per_sequence]
    cache: LayerCache,
    window: int,
) -> jax.Array:  # [W, Q, heads, H]
    """A running softmax over blocks of keys, as in flash attention."""
    width, size, heads, head_dim = q.shape
    kv_heads, _, page_size, _ = cache[0].shape
    block_pages = min(table.shape[1], max(1, KEY_BLOCK // page_size, table.shape[1] // MOST_BLOCKS))
    block, group = block_pages * page_size, heads // kv_heads
    q = jnp.moveaxis(q.reshape(width, size, kv_heads, group, head_dim), 2, 0).reshape(kv_heads, width, -1, head_dim)
    last_visible = jnp.repeat(positions, group, axis=1)[..., None]

    def add_block(j: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        peak, total, out = state
        pages = jnp.take(table, j * block_pages + jnp.arange(block_pages), axis=1, mode="clip")
        k, v = (x.reshape(kv_heads, width, block, head_dim) for x in _read(cache, pages))
        scores = jnp.einsum("kwqh,kwsh->kwqs", q, k, preferred_element_type=jnp.float32)
        behind = last_visible - j * block - jnp.arange(block)
        scores = jnp.where((behind >= 0) & (behind < window) if window else behind >= 0, scores, MASKED)
        new_peak = jnp.maximum(peak, scores.max(axis=-1, keepdims=True))
        weights, rescale = jnp.exp(scores - new_peak), jnp.exp(peak - new_peak)
        seen = jnp.einsum("kwqs,kwsh->kwqh", weights.astype(v.dtype), v, preferred_element_type=jnp.float32)
        return new_peak, total * rescale + weights.sum(axis=-1, keepdims=True), out * rescale + seen

    zeros = jnp.zeros((*q.shape[:-1], 1), jnp.float32)
    start = (zeros + MASKED, zeros, jnp.zeros(q.shape, jnp.float32))
    first = jnp.maximum(positions[:, 0].min() - window + 1, 0) // block if window else 0
    _, total, out = jax.lax.fori_loop(first, positions.max() // block + 1, add_block, start)
    out = (out / total).astype(q.dtype).reshape(kv_heads, width, size, group, head_dim)
    return jnp.moveaxis(out, 0, 2).reshape(width, size, heads, head_dim)
