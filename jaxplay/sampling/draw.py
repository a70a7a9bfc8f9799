"""Draws one token a row from logits, exactly and without sorting the vocabulary."""

import chex
import jax
import jax.numpy as jnp

BLOCK = 256


def draw(
    logits: jax.Array,  # [B, V] float32, already tempered
    greedy: jax.Array,  # [B] bool
    top_k: jax.Array,  # [B]; 0 keeps all
    top_p: jax.Array,  # [B]
    keys: jax.Array,  # [B] random keys
) -> tuple[jax.Array, jax.Array]:  # [B] tokens, [B] log-probs before truncation
    """Picks a block of tokens by its mass, then a token in it, so a row needs few random numbers."""
    chex.assert_equal_shape([greedy, top_k, top_p, keys])
    rows, vocab = logits.shape
    size = min(BLOCK, vocab)
    logits = jnp.pad(logits, ((0, 0), (0, -vocab % size)), constant_values=-jnp.inf).reshape(rows, -1, size)
    block_peaks = logits.max(axis=2)
    peak = block_peaks.max(axis=1)[:, None, None]
    masses = jnp.exp(logits - peak).sum(axis=2)

    def truncate() -> tuple[jax.Array, jax.Array]:
        weights = jnp.exp(logits - peak)
        floor = _floor(weights, jnp.ones_like(weights), jnp.where(top_k > 0, top_k, jnp.inf))
        kept = jnp.where(weights >= floor, weights, 0)
        floor = jnp.maximum(floor, _floor(weights, kept, jnp.where(top_p < 1, top_p * kept.sum((1, 2)), jnp.inf)))
        return floor[:, 0], jnp.where(weights >= floor, weights, 0).sum(axis=2)

    truncated = jnp.any(~greedy & ((top_k > 0) | (top_p < 1)))
    floor, kept_masses = jax.lax.cond(truncated, truncate, lambda: (jnp.zeros((rows, 1)), masses))
    noise = jax.vmap(lambda key: jax.random.gumbel(key, (masses.shape[1] + size,)))(keys)
    block = jnp.where(greedy[:, None], block_peaks, jnp.log(kept_masses) + noise[:, size:]).argmax(axis=1)
    inside = logits[jnp.arange(rows), block] - peak[:, 0]
    # The block's best token is always allowed: the block was drawn, whatever rounding says about its weight.
    allowed = (jnp.exp(inside) >= floor) | (inside == inside.max(axis=1, keepdims=True))
    offset = jnp.where(greedy[:, None], inside, jnp.where(allowed, inside + noise[:, :size], -jnp.inf)).argmax(axis=1)
    return block * size + offset, inside[jnp.arange(rows), offset] - jnp.log(masses.sum(axis=1))


def _floor(weights: jax.Array, values: jax.Array, goal: jax.Array) -> jax.Array:
    """For each row, the highest weight such that the `values` at or above it sum to `goal`; 0 if none does.

    Weights lie in [0, 1], and such floats are ordered like their bits, so 30 passes settle the answer bit by bit.
    """

    def try_bit(i: jax.Array, bits: jax.Array) -> jax.Array:
        higher = bits | (1 << (29 - i))
        total = jnp.where(weights >= higher.view(jnp.float32), values, 0).sum(axis=(1, 2), keepdims=True)
        return jnp.where(total >= goal[:, None, None], higher, bits)

    return jax.lax.fori_loop(0, 30, try_bit, jnp.zeros((len(weights), 1, 1), jnp.int32)).view(jnp.float32)
