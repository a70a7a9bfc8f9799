"""Guesses a sequence's next tokens from the n-grams of its group's text, so that one step can check several.

The n-grams are in a hash table on the device, so that a dispatch of many steps drafts from what it has just sampled.
An entry is the token that last followed an n-gram, masked by a second hash: another n-gram's entry reads as no token.
A family of groups has n-grams too, since only one of them prefills a prefix that they share.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxplay.devices.mesh import is_joint
from jaxplay.sampling.settings import FAMILY_SIZE, SamplerConfig

# The lengths of n-gram that are kept, and whether each is a whole family's. The first match drafts.
ORDERS = ((6, False), (5, True), (3, False), (3, True), (2, False), (2, True), (1, False))
CONTEXT = ORDERS[0][0]
MAX_ENTRIES = 2**23
MEMORY = 512  # Recent steps of a sequence, over which the rate of hits is taken.


def table_entries(config: SamplerConfig) -> int:
    """Room for the n-grams of a whole context in every slot, within a bound."""
    wanted = len(ORDERS) * config.max_sequences * config.max_context * bool(config.draft_tokens)
    return min(MAX_ENTRIES, 2 ** wanted.bit_length())


def _scramble(x: jax.Array) -> jax.Array:
    x *= np.uint32(0x9E3779B1)
    return x ^ (x >> 15)


def _entries(table: jax.Array, groups: jax.Array, recent: jax.Array) -> tuple[jax.Array, jax.Array]:  # [..., orders]
    """The place and the mask of each n-gram that ends `recent`."""
    hashes = [jnp.ones(recent.shape[:-1], jnp.uint32)]
    for back in range(1, CONTEXT + 1):
        hashes.append(_scramble(hashes[-1] + recent[..., -back].astype(jnp.uint32)))
    salts = [_scramble(each.astype(jnp.uint32)) for each in (groups, ~(groups // FAMILY_SIZE))]
    own = _scramble(jnp.stack([hashes[order] + salts[whole] for order, whole in ORDERS], axis=-1))
    return (own % len(table)).astype(jnp.int32), _scramble(own)


def remember(
    table: jax.Array,  # [entries] uint32
    groups: jax.Array,  # [T]
    ngrams: jax.Array,  # [T, CONTEXT + 1] each with the token that followed it, which is negative in padding
) -> jax.Array:
    places, masks = _entries(table, groups, ngrams[:, :-1])
    following = ngrams[:, -1:]
    places = jnp.where(following >= 0, places, len(table))
    # Of several writes to one place, `set` may keep any, and the devices of a replica must all keep the same.
    return table.at[places].set(0, mode="drop").at[places].max(following.astype(jnp.uint32) ^ masks, mode="drop")


def shared(before: jax.Array, after: jax.Array) -> jax.Array:
    """The table with what any replica of the program has just written."""
    if not is_joint():
        return after
    written = jax.lax.pmax(jnp.where(after != before, after, 0), "replica")
    return jnp.where(written > 0, written, after)


def propose(
    table: jax.Array,
    groups: jax.Array,  # [B]
    recent: jax.Array,  # [B, CONTEXT]
    count: int,
    vocab_size: int,
) -> tuple[jax.Array, jax.Array]:  # [B, count] tokens, and whether each is a draft: a row's drafts come first
    def extend(recent: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        places, masks = _entries(table, groups, recent)
        known = (tokens := table[places] ^ masks) < vocab_size
        token = jnp.take_along_axis(jnp.where(known, tokens, 0), known.argmax(axis=1)[:, None], axis=1)
        return jnp.hstack([recent[:, 1:], token.astype(jnp.int32)]), (token[:, 0].astype(jnp.int32), known.any(axis=1))

    tokens, found = jax.lax.scan(extend, recent, length=count)[1]
    return tokens.T, jnp.cumsum(~found.T, axis=1) == 0


class HitRate:
    """How often a first draft equals the draw. The device tells that even of drafts that it had no room to check."""

    def __init__(self) -> None:
        self._hits, self._steps = 1.0, 4.0

    def add(self, hits: int, steps: int) -> None:
        kept = MEMORY / (MEMORY + steps)
        self._hits, self._steps = kept * self._hits + hits, kept * self._steps + steps

    def tokens_a_step(self, sequences: int, size: int, most_drafts: int) -> float:
        """Expected from a step of `size` tokens, whose spare ones are drafts."""
        rate, each = self._hits / self._steps, size / sequences
        return sequences * sum(min(1, max(0, each - depth)) * rate**depth for depth in range(1 + most_drafts))
