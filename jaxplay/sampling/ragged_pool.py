"""The KV pool that the TPU's ragged paged attention reads: one kernel for prefill, decoding and windows."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.experimental.pallas.ops.tpu.ragged_paged_attention import ragged_paged_attention
from jax.sharding import PartitionSpec

from jaxplay.sampling.interpreted_ragged import interpreted_ragged_attention
from jaxplay.sampling.paged_attention import LayerCache, Runs, copy_pages, write_tokens
from jaxplay.sampling.settings import SamplerConfig

TABLE_ENTRIES = 2**17  # Of the page table. That is half of a TPU's scalar memory.
# A block of keys and values. The kernel holds two, within the 16 MiB of fast memory that every generation gives it.
BLOCK_BYTES, BLOCK_TOKENS, BLOCK_PAGES = 2**21, 2048, 32
# A run is multiplied as a whole block of queries, however few of them are its own.
PREFILL_QUERIES, DECODE_QUERIES = 32, 8


def takes(config: SamplerConfig, kv_heads: int, head_dim: int, dtype: str) -> bool:
    """With `kv_heads` on one device. A token's keys and values must fill whole tiles of the TPU's memory."""
    words = kv_heads * jnp.dtype(dtype).itemsize // 2
    table = (config.max_sequences + 1) * max(128, config.pages_per_sequence)
    return head_dim % 128 == 0 and (words in (1, 2, 4) or words % 8 == 0) and table <= TABLE_ENTRIES


@dataclass(frozen=True)
class RaggedPool:
    """One array, [pages, page_size, 2 * kv_heads, H], with each head's key before its value, as vLLM lays it out."""

    interpreted: bool = False
    spec = PartitionSpec(None, None, "tensor")

    def shapes(self, pages: int, page_size: int, kv_heads: int, head_dim: int) -> list[tuple[int, ...]]:
        return [(pages, page_size, 2 * kv_heads, head_dim)]

    def longest_run(self, tokens: int) -> int:
        return tokens

    def copy(self, array: jax.Array, sources: jax.Array, targets: jax.Array) -> jax.Array:
        return copy_pages(array, sources, targets)

    def write(self, cache: LayerCache, places: jax.Array, k: jax.Array, v: jax.Array) -> LayerCache:
        return (write_tokens(cache[0], places, jnp.concatenate([k, v], axis=-1).reshape(len(k), -1, k.shape[-1])),)

    def attend(
        self, q: jax.Array, positions: jax.Array, runs: Runs, cache: LayerCache, longest_run: int, window: int
    ) -> jax.Array:
        (pool,), queries = cache, DECODE_QUERIES if longest_run == 1 else PREFILL_QUERIES
        pages = min(BLOCK_BYTES * len(pool) // pool.nbytes, BLOCK_TOKENS // pool.shape[1], BLOCK_PAGES)
        out = (interpreted_ragged_attention if self.interpreted else ragged_paged_attention)(
            jnp.pad(q, ((0, -len(q) % queries), (0, 0), (0, 0))),
            pool,
            positions[runs.starts[1:] - 1] + 1,
            runs.pages,
            runs.starts,
            runs.in_use[None],
            sliding_window=window or None,
            num_kv_pages_per_block=min(max(1, pages), runs.pages.shape[1]),
            num_queries_per_block=queries,
        )
        written = jnp.arange(len(q)) < runs.starts[runs.in_use]
        return jnp.where(written[:, None, None], out[: len(q)], 0)
