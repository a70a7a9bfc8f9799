"""Attention over packed training rows with the TPU's splash kernel."""

from functools import partial
from typing import Any

import jax
from jax.experimental.pallas.ops.tpu import splash_attention as splash
from jax.sharding import PartitionSpec

from jaxplay import platforms
from jaxplay.mesh import partition
from jaxplay.models.transformer import Attend, Window


def takes(length: int, head_dim: int) -> bool:
    return platforms.use_kernels() and length % 128 == 0 and (head_dim == 64 or head_dim % 128 == 0)


def splash_attention(segments: jax.Array) -> Attend:  # [B, T]
    """A token sees the earlier tokens of its own segment. The kernel's masks cannot express a shared prompt."""

    def attend(q: jax.Array, k: jax.Array, v: jax.Array, cache: None, window: Window | None) -> tuple[jax.Array, None]:
        if window is None:
            return _sharded(0, q, k, v, segments), cache
        return jax.lax.cond(window.on, partial(_sharded, window.size), partial(_sharded, 0), q, k, v, segments), cache

    return attend


def _sharded(window: int, q: jax.Array, k: jax.Array, v: jax.Array, segments: jax.Array) -> jax.Array:
    mesh, rows = jax.sharding.get_abstract_mesh(), jax.vmap(partial(_row, window))
    if mesh.size <= 1:
        return rows(q, k, v, segments)
    heads = partition(mesh, k.shape, ("batch", None, "heads", None))
    specs = (heads, heads, heads, PartitionSpec(heads[0]))
    return jax.shard_map(rows, in_specs=specs, out_specs=heads, check_vma=False)(q, k, v, segments)


def _row(window: int, q: jax.Array, k: jax.Array, v: jax.Array, segments: jax.Array) -> jax.Array:
    length, heads, head_dim = q.shape
    block = next(n for n in (512, 256, 128) if length % n == 0 and (n == 128 or n * head_dim <= 512 * 128))
    mask = splash.LocalMask((length, length), (window - 1, 0), 0) if window else splash.CausalMask((length, length))
    names = ("q", "kv", "kv_compute", "q_dkv", "kv_dkv", "kv_dkv_compute", "q_dq", "kv_dq")
    blocks: dict[str, Any] = {f"block_{name}": block for name in names}
    kernel = splash.make_splash_mha(
        splash.MultiHeadMask([mask] * heads), block_sizes=splash.BlockSizes(**blocks), head_shards=1, q_seq_shards=1
    )
    return kernel(*(x.swapaxes(0, 1) for x in (q, k, v)), splash.SegmentIds(segments, segments)).swapaxes(0, 1)
