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
# The blocks of a kernel that has 16 MiB: bytes of keys and values, and queries times the heads to a KV head.
# With ROOMY_MIB, both are doubled. Each block of queries reads the context anew, so prefill wants them large.
BLOCK_BYTES, BLOCK_ROWS, ROOMY_MIB = 2**21, 256, 48
MAX_KEYS, MAX_PAGES, MAX_QUERIES = 2048, 32, 128
DECODE_QUERIES = 8  # A run is multiplied as a whole block of queries, however few of them are its own.


def takes(config: SamplerConfig, kv_heads: int, head_dim: int, dtype: str) -> bool:
    """With `kv_heads` on one device. A token's keys and values must fill whole tiles of the TPU's memory."""
    words = kv_heads * jnp.dtype(dtype).itemsize // 2
    table = (config.max_sequences + 1) * -(-config.pages_per_sequence // 128) * 128
    return head_dim % 128 == 0 and (words in (1, 2, 4) or words % 8 == 0) and table <= TABLE_ENTRIES


@dataclass(frozen=True)
class RaggedPool:
    """One array, [pages, page_size, 2 * kv_heads, H], with each head's key before its value, as vLLM lays it out."""

    vmem_mib: int = 16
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
        (pool,), roomy = cache, self.vmem_mib >= ROOMY_MIB
        page_size, group, table = pool.shape[1], 2 * q.shape[1] // pool.shape[2], runs.pages
        pages = min((BLOCK_BYTES << roomy) * len(pool) // pool.nbytes, MAX_KEYS // page_size, MAX_PAGES)
        most = (
            DECODE_QUERIES
            if longest_run <= DECODE_QUERIES
            else min(MAX_QUERIES, len(q), (BLOCK_ROWS << roomy) // group)
        )
        queries, lengths = max(DECODE_QUERIES, 2 ** (most.bit_length() - 1)), positions[runs.starts[1:] - 1] + 1
        if window:  # The kernel would read what lies before a window only to mask it, so those pages are cut off.
            skipped = jnp.maximum(positions[runs.starts[:-1]] - window + 1, 0) // page_size
            table = jnp.take_along_axis(table, skipped[:, None] + jnp.arange(table.shape[1]), axis=1, mode="clip")
            lengths -= skipped * page_size
        out = (interpreted_ragged_attention if self.interpreted else ragged_paged_attention)(
            jnp.pad(q, ((0, -len(q) % queries), (0, 0), (0, 0))),
            pool,
            lengths,
            table,
            runs.starts,
            runs.in_use[None],
            sliding_window=window or None,
            num_kv_pages_per_block=min(max(1, pages), table.shape[1]),
            num_queries_per_block=queries,
            vmem_limit_bytes=ROOMY_MIB * 2**20 if roomy else None,
        )
        written = jnp.arange(len(q)) < runs.starts[runs.in_use]
        return jnp.where(written[:, None, None], out[: len(q)], 0)
