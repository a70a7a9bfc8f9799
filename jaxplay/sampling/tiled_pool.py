"""The KV pool that XLA reads, with loops over tiles of queries and blocks of keys. It takes any shape, anywhere."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from jaxplay.devices.platforms import unfused
from jaxplay.models.attention import MASKED
from jaxplay.sampling.paged_attention import LayerCache, Runs, copy_pages

ROWS_AT_ONCE = 8  # In decode.
TILES_AT_ONCE, SHORTEST_TILE = 4, 16  # In prefill.
KEY_BLOCK = 64  # Tokens, unless a whole context would then take more than MAX_BLOCKS.
MAX_BLOCKS = 64


@dataclass(frozen=True)
class TiledPool:
    """Keys and values apart, each [kv_heads, pages, page_size, H]. Flat views of them are updated in place."""

    flat_pages: bool = True  # Fastest on a CPU. On an accelerator a page is a tile, and flattening copies the pool.
    spec = PartitionSpec("tensor")

    def shapes(self, pages: int, page_size: int, kv_heads: int, head_dim: int) -> list[tuple[int, ...]]:
        return [(kv_heads, pages, page_size, head_dim)] * 2

    def longest_run(self, tokens: int) -> int:
        return min(128, max(SHORTEST_TILE, tokens // 32))

    def copy(self, array: jax.Array, sources: jax.Array, targets: jax.Array) -> jax.Array:
        heads = array.shape[1] * jnp.arange(len(array))[:, None]
        return copy_pages(array.reshape(-1, *array.shape[2:]), heads + sources, heads + targets).reshape(array.shape)

    def write(self, cache: LayerCache, places: jax.Array, k: jax.Array, v: jax.Array) -> LayerCache:
        kv_heads, pages, page_size, head_dim = cache[0].shape
        rows = places[:, None] + pages * page_size * jnp.arange(kv_heads)
        return tuple(
            array.reshape(-1, head_dim).at[rows].set(new, mode="promise_in_bounds").reshape(array.shape)
            for array, new in zip(cache, (k, v), strict=True)
        )

    def attend(
        self, q: jax.Array, positions: jax.Array, runs: Runs, cache: LayerCache, longest_run: int, window: int
    ) -> jax.Array:
        """Loops only over runs in use and over blocks that hold context, so one compiled shape serves every length."""
        count = len(runs.pages)
        width = min(ROWS_AT_ONCE if longest_run < SHORTEST_TILE else TILES_AT_ONCE, count)
        padding = ((0, -count % width), (0, 0))
        tokens = runs.starts[:-1, None] + jnp.arange(longest_run)
        tokens = jnp.where(tokens < jnp.minimum(runs.starts[1:, None], runs.starts[runs.in_use]), tokens, len(q))
        tokens, pages = jnp.pad(tokens, padding, constant_values=len(q)), jnp.pad(runs.pages, padding)

        def some_tiles(i: jax.Array | int, out: jax.Array) -> jax.Array:
            index, table = (jax.lax.dynamic_slice_in_dim(x, i * width, width) for x in (tokens, pages))
            tiles = q.at[index].get(mode="clip"), positions.at[index].get(fill_value=0)
            return out.at[index].set(self._attend_tiles(*tiles, table, cache, window), mode="drop")

        if len(tokens) == width:
            return some_tiles(0, jnp.zeros_like(q))
        return jax.lax.fori_loop(0, -(-runs.in_use // width), some_tiles, jnp.zeros_like(q))

    def _attend_tiles(
        self,
        q: jax.Array,  # [W, Q, heads, H]
        positions: jax.Array,  # [W, Q]
        table: jax.Array,  # [W, pages_per_sequence]
        cache: LayerCache,
        window: int,
    ) -> jax.Array:  # [W, Q, heads, H]
        """A running softmax over blocks of keys, as in flash attention."""
        width, size, heads, head_dim = q.shape
        kv_heads, _, page_size, _ = cache[0].shape
        block_pages = min(table.shape[1], max(1, KEY_BLOCK // page_size, table.shape[1] // MAX_BLOCKS))
        block, group = block_pages * page_size, heads // kv_heads
        q = jnp.moveaxis(q.reshape(width, size, kv_heads, group, head_dim), 2, 0).reshape(kv_heads, width, -1, head_dim)
        last_visible = jnp.repeat(positions, group, axis=1)[..., None]

        def add_block(j: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            peak, total, out = state
            pages = jnp.take(table, j * block_pages + jnp.arange(block_pages), axis=1, mode="clip")
            k, v = (x.reshape(kv_heads, width, block, head_dim) for x in self._read(cache, pages))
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

    def _read(self, cache: LayerCache, pages: jax.Array) -> list[jax.Array]:  # Each of kv_heads * pages.size pages.
        """Each page is one contiguous copy."""
        kv_heads, pool_pages = cache[0].shape[:2]
        rows = pages.reshape(-1) + pool_pages * jnp.arange(kv_heads)[:, None]
        if not self.flat_pages:
            return [array.reshape(-1, *array.shape[2:]).at[rows].get(mode="promise_in_bounds") for array in cache]
        rows = unfused(rows.reshape(-1, 1))
        numbers = jax.lax.GatherDimensionNumbers(offset_dims=(1,), collapsed_slice_dims=(0,), start_index_map=(0,))
        flat = [array.reshape(kv_heads * pool_pages, -1) for array in cache]
        return [unfused(jax.lax.gather(x, rows, numbers, (1, x.shape[1]), mode="promise_in_bounds")) for x in flat]
