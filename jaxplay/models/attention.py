"""Causal attention over packed training rows."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxplay.models.transformer import Attend, Window
from jaxplay.platforms import unfused

MASKED = -1e30  # Finite, so that a query with nothing to see gives no NaN.
QUERY_BLOCK = 512


def packed_attention(segments: jax.Array, parents: jax.Array) -> Attend:  # Both [B, T].
    """A token sees the earlier tokens of its own segment and of its parent, which holds a shared prompt.

    With `segments` 1 1 2 2 3 3 and `parents` 1 1 1 1 1 1, the completions 2 and 3 both see the prompt 1, and
    neither sees the other. A segment without a shared prompt is its own parent.
    """

    def attend(q: jax.Array, k: jax.Array, v: jax.Array, cache: None, window: Window | None) -> tuple[jax.Array, None]:
        rows, length, _, head_dim = q.shape
        size = -(-length // -(-length // QUERY_BLOCK))
        starts = np.minimum(np.arange(0, length, size), length - size)  # The last block may overlap the one before.
        keys, values = k.swapaxes(1, 2), v.swapaxes(1, 2)  # [B, kv_heads, T, H]
        queries = jnp.moveaxis(q.reshape(rows, length, k.shape[2], -1, head_dim), 1, 3)  # [B, kv_heads, group, T, H]

        def block(start: jax.Array | int) -> jax.Array:
            own, parent = (jax.lax.dynamic_slice_in_dim(x, start, size, 1)[..., None] for x in (segments, parents))
            earlier = jnp.arange(length) <= start + jnp.arange(size)[:, None]
            visible = earlier & ((segments[:, None] == own) | (segments[:, None] == parent))
            if window:
                at = jax.lax.dynamic_slice_in_dim(window.positions, start, size, 1)[..., None]
                visible &= (at - window.positions[:, None] < window.size) | jnp.logical_not(window.on)
            query = jax.lax.dynamic_slice_in_dim(queries, start, size, 3)
            scores = unfused(jnp.einsum("bkgth,bksh->bkgts", query, keys, preferred_element_type=jnp.float32))
            scores += jnp.where(visible, 0, MASKED)[:, None, None]
            weights = unfused(jnp.exp(scores - jax.lax.stop_gradient(scores).max(axis=-1, keepdims=True)))
            seen = jnp.einsum("bkgts,bksh->bkgth", weights.astype(v.dtype), values, preferred_element_type=jnp.float32)
            return (seen / weights.sum(axis=-1, keepdims=True)).astype(v.dtype)

        if size == length:
            out = block(0)
        else:  # In blocks that are recomputed for the gradient, so that memory stays linear in the length.
            out = jnp.moveaxis(jax.lax.map(jax.checkpoint(block), starts), 0, 3)
            whole = out[:, :, :, :-1].reshape(*queries.shape[:3], -1, head_dim)
            out = jnp.concatenate([whole, out[:, :, :, -1, -length % size :]], axis=3)
        return jnp.moveaxis(out, 3, 1).reshape(q.shape), cache

    return attend
