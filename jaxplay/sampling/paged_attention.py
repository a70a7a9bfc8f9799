"""Attention over the paged KV pool, for prefill and decode alike."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxplay.models.attention import MASKED
from jaxplay.models.transformer import Attend

LayerCache = tuple[jax.Array, jax.Array]  # Keys and values, each [kv_heads, pages, page_size, H].

TILES_AT_ONCE = 8
KEY_BLOCK = 64  # Tokens.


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
    """Loops only over tiles in use and over blocks that hold context, so one compiled shape serves every length."""
    width = min(TILES_AT_ONCE, len(tiles.tokens))
    padding = ((0, -len(tiles.tokens) % width), (0, 0))
    tokens, pages = jnp.pad(tiles.tokens, padding, constant_values=len(positions)), jnp.pad(tiles.pages, padding)

    def attend(q: jax.Array, k: jax.Array, v: jax.Array, cache: LayerCache) -> tuple[jax.Array, LayerCache]:
        cache = _write(cache[0], places, k), _write(cache[1], places, v)

        def some_tiles(i: jax.Array | int, out: jax.Array) -> jax.Array:
            index, table = (jax.lax.dynamic_slice_in_dim(x, i * width, width) for x in (tokens, pages))
            seen = _attend_tiles(q.at[index].get(mode="clip"), positions.at[index].get(fill_value=0), table, cache)
            return out.at[index].set(seen, mode="drop")

        if len(tokens) == width:
            return some_tiles(0, jnp.zeros_like(q)), cache
        return jax.lax.fori_loop(0, -(-tiles.in_use // width), some_tiles, jnp.zeros_like(q)), cache

    return attend


def _write(pool: jax.Array, places: jax.Array, new: jax.Array) -> jax.Array:
    kv_heads, _, _, head_dim = pool.shape
    return pool.reshape(kv_heads, -1, head_dim).at[:, places].set(new.swapaxes(0, 1)).reshape(pool.shape)


def _attend_tiles(
    q: jax.Array,  # [W, Q, heads, H]
    positions: jax.Array,  # [W, Q]
    table: jax.Array,  # [W, pages_per_sequence]
    cache: LayerCache,
) -> jax.Array:  # [W, Q, heads, H]
    """A running softmax over blocks of keys, as in flash attention."""
    width, size, heads, head_dim = q.shape
    kv_heads, _, page_size, _ = cache[0].shape
    block_pages = min(table.shape[1], max(1, KEY_BLOCK // page_size))
    block, group = block_pages * page_size, heads // kv_heads
    q = jnp.moveaxis(q.reshape(width, size, kv_heads, group, head_dim), 2, 0).reshape(kv_heads, width, -1, head_dim)
    last_visible = jnp.repeat(positions, group, axis=1)[..., None]

    def add_block(j: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        peak, total, out = state
        pages = jnp.take(table, j * block_pages + jnp.arange(block_pages), axis=1, mode="clip")
        k, v = (jnp.take(pool, pages, axis=1, mode="clip").reshape(kv_heads, width, block, head_dim) for pool in cache)
        scores = jnp.einsum("kwqh,kwsh->kwqs", q, k, preferred_element_type=jnp.float32)
        scores = jnp.where(j * block + jnp.arange(block) <= last_visible, scores, MASKED)
        new_peak = jnp.maximum(peak, scores.max(axis=-1, keepdims=True))
        weights, rescale = jnp.exp(scores - new_peak), jnp.exp(peak - new_peak)
        seen = jnp.einsum("kwqs,kwsh->kwqh", weights.astype(v.dtype), v, preferred_element_type=jnp.float32)
        return new_peak, total * rescale + weights.sum(axis=-1, keepdims=True), out * rescale + seen

    zeros = jnp.zeros((*q.shape[:-1], 1), jnp.float32)
    start = (zeros + MASKED, zeros, jnp.zeros(q.shape, jnp.float32))
    _, total, out = jax.lax.fori_loop(0, positions.max() // block + 1, add_block, start)
    out = (out / total).astype(q.dtype).reshape(kv_heads, width, size, group, head_dim)
    return jnp.moveaxis(out, 0, 2).reshape(width, size, heads, head_dim)
