"""Draws one token a row from logits, exactly and without sorting the vocabulary."""

import chex
import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from jaxplay.mesh import partition

BLOCK = 256
SHORTLIST = 128  # A top-k below this is drawn from the row's best tokens alone.
GROUP = 32  # Tokens that enter the search for the shortlist as one.


def draw(
    logits: jax.Array,  # [B, V] float32, already tempered
    greedy: jax.Array,  # [B] bool
    top_k: jax.Array,  # [B]; 0 keeps all
    top_p: jax.Array,  # [B]
    keys: jax.Array,  # [B] random keys
) -> tuple[jax.Array, jax.Array]:  # [B] tokens, [B] log-probs before truncation
    """Tokens that tie with the last one kept are kept too. A row's draw does not depend on the other rows."""
    chex.assert_equal_shape([greedy, top_k, top_p, keys])
    nothing = jnp.zeros_like(greedy), (jnp.zeros(len(logits), jnp.int32), jnp.zeros(len(logits)))
    short = ~greedy & (top_k > 0) & (top_k < SHORTLIST)
    whole, drawn = jax.lax.cond(
        short.any(), lambda: _from_shortlist(logits, greedy, top_k, top_p, keys), lambda: nothing
    )
    done = whole & (short | greedy)
    rest = jax.lax.cond(done.all(), lambda: drawn, lambda: _from_all(logits, greedy | done, top_k, top_p, keys))
    return jnp.where(done, drawn[0], rest[0]), jnp.where(done, drawn[1], rest[1])


def _from_shortlist(
    logits: jax.Array, greedy: jax.Array, top_k: jax.Array, top_p: jax.Array, keys: jax.Array
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    """The rows whose shortlist holds every token that top-k keeps, and the draws, which count for those rows."""
    best, tokens, log_total = _shortlist(logits)
    rows = jnp.arange(len(logits))
    last_kept = best[rows, jnp.clip(top_k, 1, SHORTLIST) - 1]
    weights = jnp.where(best >= last_kept[:, None], jnp.exp(best - best[:, :1]), 0)
    above = jnp.where(best[:, None] > best[..., None], weights[:, None], 0).sum(axis=2)
    kept = (weights > 0) & ((above < (top_p * weights.sum(axis=1))[:, None]) | (top_p[:, None] == 1))
    noise = jax.vmap(lambda key: jax.random.gumbel(key, (SHORTLIST,)))(keys)
    rank = jnp.where(greedy, 0, jnp.where(kept, best - best[:, :1] + noise, -jnp.inf).argmax(axis=1))
    return greedy | (weights[:, -1] == 0), (tokens[rows, rank], best[rows, rank] - log_total)


def _shortlist(logits: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Each row's highest logits, their tokens, and its log-sum-exp, in two passes and one gather between devices."""
    mesh = jax.sharding.get_abstract_mesh()
    axis = None if mesh.size <= 1 else partition(mesh, logits.shape, (None, "vocab"))[1]

    def of_shard(own: jax.Array) -> jax.Array:  # [B, shards, 2 * SHORTLIST + 1]
        rows, size = own.shape
        padding = max(-size % GROUP, SHORTLIST - size)
        groups = jnp.pad(own, ((0, 0), (0, padding)), constant_values=-jnp.inf).reshape(rows, -1, GROUP)
        # The best tokens lie in the groups with the best peaks.
        peaks, chosen = jax.lax.top_k(groups.max(axis=2), min(SHORTLIST, groups.shape[1]))
        best, at = jax.lax.top_k(groups[jnp.arange(rows)[:, None], chosen].reshape(rows, -1), SHORTLIST)
        tokens = jnp.take_along_axis(chosen, at // GROUP, axis=1) * GROUP + at % GROUP
        tokens += jax.lax.axis_index(axis) * size if axis else 0
        peak = jnp.where(peaks[:, :1] > -jnp.inf, peaks[:, :1], 0)  # A shard may hold only ids that are ruled out.
        log_total = peak + jnp.log(jnp.exp(own - peak).sum(axis=1, keepdims=True))
        found = jnp.hstack([best, tokens.astype(best.dtype), log_total])  # float32 holds ids up to 2**24.
        return jax.lax.all_gather(found, axis, axis=1) if axis else found[:, None]

    by_shard = jax.shard_map(of_shard, in_specs=PartitionSpec(None, axis), out_specs=PartitionSpec(), check_vma=False)
    found = jnp.split(by_shard(logits) if axis else of_shard(logits), (SHORTLIST, 2 * SHORTLIST), axis=2)
    values, tokens, log_totals = (part.reshape(len(logits), -1) for part in found)
    best, at = jax.lax.top_k(values, SHORTLIST)
    return best, jnp.take_along_axis(tokens, at, axis=1).astype(jnp.int32), jax.nn.logsumexp(log_totals, axis=1)


def _from_all(
    logits: jax.Array, greedy: jax.Array, top_k: jax.Array, top_p: jax.Array, keys: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Picks a block of tokens by its mass, then a token in it, so a row needs few random numbers."""
    rows, vocab = logits.shape
    size = min(BLOCK, vocab)
    logits = jnp.pad(logits, ((0, 0), (0, -vocab % size)), constant_values=-jnp.inf).reshape(rows, -1, size)
    block_peaks = logits.max(axis=2)
    peak = block_peaks.max(axis=1)[:, None, None]
    masses = jnp.exp(logits - peak).sum(axis=2)
    by_count, by_mass = ~greedy & (top_k > 0), ~greedy & (top_p < 1)

    def truncate() -> tuple[jax.Array, jax.Array]:
        weights = jnp.exp(logits - peak)
        floor = _floor(weights, jnp.ones_like(weights), jnp.where(by_count, top_k, jnp.inf))
        kept = jnp.where(weights >= floor, weights, 0)
        floor = jnp.maximum(floor, _floor(weights, kept, jnp.where(by_mass, top_p * kept.sum((1, 2)), jnp.inf)))
        return floor[:, 0], jnp.where(weights >= floor, weights, 0).sum(axis=2)

    floor, kept_masses = jax.lax.cond(jnp.any(by_count | by_mass), truncate, lambda: (jnp.zeros((rows, 1)), masses))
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

    passes = 30 * jnp.isfinite(goal).any()
    return jax.lax.fori_loop(0, passes, try_bit, jnp.zeros((len(weights), 1, 1), jnp.int32)).view(jnp.float32)
