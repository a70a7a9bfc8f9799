"""Draws one token a row from logits, exactly and without sorting the vocabulary."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from jaxplay.devices.mesh import anywhere, constrain, partition, per_device
from jaxplay.kept_sets import LISTED

BLOCK = 256
SHORTLIST = 128  # A row that keeps fewer tokens than this is drawn from its best tokens alone.
GROUP = 32  # Tokens that enter the search for the shortlist as one.


class _Draw(NamedTuple):
    """All [B]. Log-probs and probabilities are those before truncation."""

    token: jax.Array
    logprob: jax.Array
    size: jax.Array  # Of the set that was kept.
    log_mass: jax.Array  # Of that set.
    floor: jax.Array  # A probability between those of the last token kept and the first one cut.


def draw(
    logits: jax.Array,  # [B, V] float32, already tempered
    greedy: jax.Array,  # [B] bool
    top_k: jax.Array,  # [B]; 0 keeps all
    top_p: jax.Array,  # [B]
    keys: jax.Array,  # [B] random keys
) -> tuple[jax.Array, jax.Array, jax.Array]:  # [B] tokens, [B] log-probs before truncation, [B, WIDTH] kept sets
    """Tokens that tie with the last one kept are kept too. A row's draw does not depend on the other rows."""
    chex.assert_equal_shape([greedy, top_k, top_p, keys])
    truncated, zeros = ~greedy & ((top_k > 0) | (top_p < 1)), jnp.zeros(len(logits))
    nothing = zeros > 0, jnp.zeros((len(logits), LISTED), jnp.int32), _Draw(zeros.astype(jnp.int32), *[zeros] * 4)
    noise = jax.vmap(lambda key: jax.random.gumbel(key, (BLOCK - -logits.shape[1] // BLOCK,)))(keys)
    settled, best, short = jax.lax.cond(
        anywhere(truncated),
        lambda: _from_shortlist(logits, greedy, top_k, top_p, noise[:, :SHORTLIST]),
        lambda: nothing,
    )
    done = settled & (truncated | greedy)
    rest = jax.lax.cond(anywhere(~done), lambda: _from_all(logits, greedy | done, top_k, top_p, noise), lambda: short)
    drawn = _Draw(*(jnp.where(done, *pair) for pair in zip(short, rest, strict=True)))
    size = drawn.size[:, None]
    members = jnp.where((jnp.arange(LISTED) < size) & (size <= LISTED), best + 1, 0)
    kept = jnp.column_stack([drawn.log_mass, drawn.floor, members])
    return drawn.token, drawn.logprob, jnp.where(truncated[:, None], kept, 0)


def _from_shortlist(
    logits: jax.Array, greedy: jax.Array, top_k: jax.Array, top_p: jax.Array, noise: jax.Array
) -> tuple[jax.Array, jax.Array, _Draw]:
    """The rows whose shortlist settles what is kept, each row's best tokens, and draws that count for those rows."""
    best, tokens, log_total = _shortlist(logits)
    rows, logprobs = jnp.arange(len(logits)), best - log_total[:, None]
    last_in_top_k = jnp.where(top_k > 0, best[rows, jnp.clip(top_k, 1, SHORTLIST) - 1], -jnp.inf)
    shares = jnp.where(best >= last_in_top_k[:, None], jnp.exp(logprobs), 0)
    above = jnp.where(best[:, None] > best[..., None], shares[:, None], 0).sum(axis=2)
    goal = jnp.where(top_p < 1, top_p * jnp.where(top_k > 0, shares.sum(axis=1), 1), jnp.inf)
    kept = ((shares > 0) & (above < goal[:, None])) | (best == best[:, :1])
    rank = jnp.where(greedy, 0, jnp.where(kept, best - best[:, :1] + noise, -jnp.inf).argmax(axis=1))
    size, log_mass = kept.sum(axis=1), jax.nn.logsumexp(logprobs, axis=1, where=kept)
    floor = (jnp.exp(logprobs[rows, size - 1]) + jnp.exp(logprobs[rows, size])) / 2
    settled = greedy | jnp.where(top_k > 0, shares[:, -1] == 0, ~kept[:, -1])
    drawn = _Draw(tokens[rows, rank], logprobs[rows, rank], size.astype(jnp.float32), log_mass, floor)
    return settled, tokens[:, :LISTED], drawn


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

    by_shard = per_device(of_shard, PartitionSpec(None, axis), PartitionSpec())
    found = jnp.split(by_shard(logits) if axis else of_shard(logits), (SHORTLIST, 2 * SHORTLIST), axis=2)
    values, tokens, log_totals = (part.reshape(len(logits), -1) for part in found)
    best, at = jax.lax.top_k(values, SHORTLIST)
    return best, jnp.take_along_axis(tokens, at, axis=1).astype(jnp.int32), jax.nn.logsumexp(log_totals, axis=1)


def _from_all(logits: jax.Array, greedy: jax.Array, top_k: jax.Array, top_p: jax.Array, noise: jax.Array) -> _Draw:
    """Picks a block of tokens by its mass, then a token in it, so a row needs few random numbers."""
    rows, vocab = logits.shape
    size = min(BLOCK, vocab)
    logits = jnp.pad(logits, ((0, 0), (0, -vocab % size)), constant_values=-jnp.inf).reshape(rows, -1, size)
    block_peaks = logits.max(axis=2)
    peak = block_peaks.max(axis=1)[:, None, None]
    masses = jnp.exp(logits - peak).sum(axis=2)
    by_count, by_mass = ~greedy & (top_k > 0), ~greedy & (top_p < 1)

    def truncate() -> tuple[jax.Array, ...]:
        weights = jnp.exp(logits - peak)
        floor = _floor(weights, jnp.ones_like(weights), jnp.where(by_count, top_k, jnp.inf))
        kept = jnp.where(weights >= floor, weights, 0)
        floor = jnp.maximum(floor, _floor(weights, kept, jnp.where(by_mass, top_p * kept.sum((1, 2)), jnp.inf)))
        inside = (weights >= floor) & (weights > 0)
        first_cut, count = jnp.where(inside, 0, weights).max(axis=(1, 2)), inside.sum(axis=(1, 2), dtype=jnp.float32)
        return floor[:, 0], jnp.where(inside, weights, 0).sum(axis=2), first_cut, count

    zeros, total = jnp.zeros(rows), masses.sum(axis=1)
    floor, kept_masses, first_cut, count = jax.lax.cond(
        anywhere(by_count | by_mass), truncate, lambda: (zeros[:, None], masses, zeros, zeros)
    )
    block = jnp.where(greedy[:, None], block_peaks, jnp.log(kept_masses) + noise[:, BLOCK:]).argmax(axis=1)
    if jax.sharding.get_abstract_mesh().size <= 1:
        inside = logits[jnp.arange(rows), block] - peak[:, 0]
    else:  # XLA may abort on a gather from a split array.
        chosen = (jnp.arange(logits.shape[1]) == block[:, None])[..., None]
        inside = constrain(jnp.where(chosen, logits, 0).sum(axis=1), None, None) - peak[:, 0]
    # The block's best token is always allowed: the block was drawn, whatever rounding says about its weight.
    allowed = (jnp.exp(inside) >= floor) | (inside == inside.max(axis=1, keepdims=True))
    offset = jnp.where(greedy[:, None], inside, jnp.where(allowed, inside + noise[:, :size], -jnp.inf)).argmax(axis=1)
    logprob, log_mass = inside[jnp.arange(rows), offset] - jnp.log(total), jnp.log(kept_masses.sum(axis=1) / total)
    return _Draw(block * size + offset, logprob, count, log_mass, (floor[:, 0] + first_cut) / 2 / total)


def _floor(weights: jax.Array, values: jax.Array, goal: jax.Array) -> jax.Array:
    """For each row, the highest weight such that the `values` at or above it sum to `goal`; 0 if none does.

    Weights lie in [0, 1], and such floats are ordered like their bits, so 30 passes settle the answer bit by bit.
    """

    def try_bit(i: jax.Array, bits: jax.Array) -> jax.Array:
        higher = bits | (1 << (29 - i))
        total = jnp.where(weights >= higher.view(jnp.float32), values, 0).sum(axis=(1, 2), keepdims=True)
        return jnp.where(total >= goal[:, None, None], higher, bits)

    passes = 30 * anywhere(jnp.isfinite(goal))
    return jax.lax.fori_loop(0, passes, try_bit, jnp.zeros((len(weights), 1, 1), jnp.int32)).view(jnp.float32)
