"""Attention over packed training rows with the TPU's splash kernel."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.pallas.ops.tpu import splash_attention as splash
from jax.experimental.pallas.ops.tpu.splash_attention.splash_attention_kernel import SplashAttentionKernel

from jaxplay.models.attention import Layout, on_each_device
from jaxplay.models.transformer import ATTENTION_RESULTS, Attend, Window


def takes(length: int, head_dim: int) -> bool:
    return length % 128 == 0 and (head_dim == 64 or head_dim % 128 == 0)


def splash_attention(segments: jax.Array, cores: int = 1) -> Attend:  # [B, T]
    """A token sees the earlier tokens of its own segment. The kernel's masks cannot express a shared prompt."""

    def within(window: int, q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
        return on_each_device(jax.vmap(partial(_row, window, cores)), q, k, v, Layout.of(segments, segments))

    def attend(q: jax.Array, k: jax.Array, v: jax.Array, cache: None, window: Window | None) -> tuple[jax.Array, None]:
        if window is None:
            return within(0, q, k, v), cache
        return jax.lax.cond(window.on, partial(within, window.size), partial(within, 0), q, k, v), cache

    return attend


def _row(window: int, cores: int, q: jax.Array, k: jax.Array, v: jax.Array, layout: Layout) -> jax.Array:
    """The backward kernels leave a second core idle unless they are mapped, so the heads are dealt out to the cores."""
    length, heads, head_dim = q.shape
    parts = 1 if heads % cores else cores
    if k.shape[1] % parts:
        k, v = (jnp.repeat(x, parts, axis=1) for x in (k, v))
    attend = partial(
        row_kernel(layout, heads // parts, head_dim, window), segment_ids=splash.SegmentIds(*[layout.segments] * 2)
    )
    out: Any = jax.vmap(attend)(*(x.swapaxes(0, 1).reshape(parts, -1, length, head_dim) for x in (q, k, v)))
    return out.reshape(heads, length, head_dim).swapaxes(0, 1)


def row_kernel(layout: Layout, heads: int, head_dim: int, window: int = 0) -> SplashAttentionKernel:
    """For one row, whose `layout` is all [T]. Segment ids only mask, so the blocks between episodes are turned off."""
    (length,) = layout.segments.shape
    block = next(n for n in (512, 256, 128) if length % n == 0 and (n == 128 or n * head_dim <= 512 * 128))
    mask = splash.LocalMask((length, length), (window - 1, 0), 0) if window else splash.CausalMask((length, length))
    names = ("q", "kv", "kv_compute", "q_dkv", "kv_dkv", "kv_dkv_compute", "q_dq", "kv_dq")
    blocks: dict[str, Any] = {f"block_{name}": block for name in names}
    whole = splash.make_splash_mha_single_device(
        splash.MultiHeadMask([mask] * heads),
        block_sizes=splash.BlockSizes(**blocks),
        residual_checkpoint_name=ATTENTION_RESULTS,
    )
    needed = Layout(*(x[None] for x in layout)).needed_blocks(block)[0]
    return SplashAttentionKernel(
        _only(needed, whole.fwd_mask_info),
        _only(needed, whole.dq_mask_info),
        _transposed(_only(needed.T, _transposed(whole.dkv_mask_info))),  # That kernel walks the columns.
        **whole.kwargs,
    )


def _only(needed: jax.Array, info: Any) -> Any:
    """`data_next` names the block that a step reads. A skipped step names the next that runs, to save a read."""
    (blocks,), (kinds,) = info.data_next, info.block_mask
    kinds = jnp.where(jnp.take_along_axis(needed, blocks.astype(jnp.int32), axis=1), kinds, 0)
    steps = jnp.where(kinds > 0, jnp.arange(kinds.size).reshape(kinds.shape), kinds.size)
    following = jax.lax.cummin(steps.reshape(-1), reverse=True) % kinds.size
    return info._replace(block_mask=kinds[None], data_next=blocks.reshape(-1)[following].reshape(1, *blocks.shape))


def _transposed(info: Any) -> Any:
    return info._replace(block_mask=info.block_mask.mT, data_next=info.data_next.mT)
