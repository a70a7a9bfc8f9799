"""Causal attention over packed training rows."""

import jax
import jax.numpy as jnp

from jaxplay.models.transformer import Attend

MASKED = -1e30  # Finite, so that a query with nothing to see gives no NaN.
QUERY_BLOCK = 512


def packed_attention(segments: jax.Array, parents: jax.Array) -> Attend:  # Both [B, T].
    """A token sees the earlier tokens of its own segment and of its parent, which holds a shared prompt.

    With `segments` 1 1 2 2 3 3 and `parents` 1 1 1 1 1 1, the completions 2 and 3 both see the prompt 1, and
    neither sees the other. A segment without a shared prompt is its own parent.
    """

    def attend(q: jax.Array, k: jax.Array, v: jax.Array, cache: None) -> tuple[jax.Array, None]:
        rows, length, _, head_dim = q.shape
        grouped = q.reshape(rows, length, k.shape[2], -1, head_dim)

        def one(query: jax.Array, index: jax.Array, segment: jax.Array, parent: jax.Array) -> jax.Array:
            """The query at one column of every row: [B, kv_heads, group, H]."""
            visible = (jnp.arange(length) <= index) & ((segments == segment[:, None]) | (segments == parent[:, None]))
            scores = jnp.einsum("bkgh,bskh->bkgs", query, k, preferred_element_type=jnp.float32)
            weights = jax.nn.softmax(jnp.where(visible[:, None, None], scores, MASKED), axis=-1)
            return jnp.einsum("bkgs,bskh->bkgh", weights.astype(v.dtype), v)

        columns = (grouped.swapaxes(0, 1), jnp.arange(length), segments.T, parents.T)
        if length <= QUERY_BLOCK:
            out = jax.vmap(one)(*columns)
        else:  # In blocks that are recomputed for the gradient, so that memory stays linear in the length.
            out = jax.lax.map(lambda column: jax.checkpoint(one)(*column), columns, batch_size=QUERY_BLOCK)
        return out.swapaxes(0, 1).reshape(q.shape), cache

    return attend
