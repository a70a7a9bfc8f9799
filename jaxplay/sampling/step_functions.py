"""What the engine runs on the device, as pure functions."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from jaxplay import kept_sets
from jaxplay.devices.backend import RAGGED, Backend
from jaxplay.devices.mesh import anywhere, per_device
from jaxplay.models import Transformer
from jaxplay.models.layers import unembed
from jaxplay.sampling import drafts
from jaxplay.sampling.paged_attention import LayerCache, Pool, Runs, copy_pages, paged_attention, write_tokens
from jaxplay.sampling.pages import SCRATCH_PAGE
from jaxplay.sampling.ragged_pool import RaggedPool
from jaxplay.sampling.settings import SamplerConfig
from jaxplay.sampling.tiled_pool import TiledPool
from jaxplay.sampling.token_sampling import draw

KEYS = "threefry2x32"
STOPPED = -1  # In place of a position, a token or a row: the sequence has ended, or this is padding.
IN_FLIGHT = -2  # In place of a position: the host has not seen the sequence's newest tokens, so the device's count.


class Ends(NamedTuple):
    """Where sequences have got to."""

    positions: jax.Array  # [B] of the last token, which the next step feeds
    recent: jax.Array  # [B, drafts.CONTEXT] the last tokens


class Cache(NamedTuple):
    """What stays on the device between dispatches."""

    layers: list[LayerCache]
    routes: jax.Array | None  # [pages, page_size, layers * active experts], if they are kept
    ends: Ends  # By slot.
    ngrams: jax.Array


class Tokens(NamedTuple):
    tokens: jax.Array  # [T]
    positions: jax.Array  # [T]
    places: jax.Array  # [T]
    runs: Runs


class PrefillBatch(NamedTuple):
    inputs: Tokens
    groups: jax.Array  # [T]
    ngrams: jax.Array  # [T, drafts.CONTEXT + 1]


class DecodeBatch(NamedTuple):
    steps: jax.Array  # []
    ends: Ends
    limits: jax.Array  # [B] the length at which a sequence is cut off
    slots: jax.Array  # [B]
    pages: jax.Array  # [B, pages_per_sequence]
    groups: jax.Array  # [B]
    seeds: jax.Array  # [B, 2] uint32
    temperature: jax.Array  # [B]
    top_k: jax.Array  # [B]
    top_p: jax.Array  # [B]
    stop_ids: jax.Array  # [B, MAX_STOP_IDS]


class Sampled(NamedTuple):
    """Each has a leading axis of `decode_steps`. Within a step, a row's tokens stand in their order."""

    rows: jax.Array  # [T] whose token it is, or STOPPED
    tokens: jax.Array  # [T]
    logprobs: jax.Array  # [T]
    kept: jax.Array  # [T, kept_sets.WIDTH]
    live: jax.Array  # [] rows that took part
    hits: jax.Array  # [] of those, whose first draft was right


@dataclass(frozen=True)
class Programs:
    config: SamplerConfig
    vocab_size: int  # The tokenizer's.
    backend: Backend

    @property
    def pool(self) -> Pool:
        if self.backend.paged_attention == RAGGED:
            return RaggedPool(self.backend.vmem_mib, self.backend.interpreted)
        return TiledPool(flat_pages=self.backend.platform == "cpu")

    @property
    def longest_run(self) -> int:
        """In a prefill."""
        return self.pool.longest_run(self.config.prefill_tokens)

    @property
    def drafting_tokens(self) -> int:
        """The largest step that has drafts. Where arithmetic bounds a step, a draft costs what it saves."""
        return max(32, self.backend.ridge_tokens)

    def most_drafts(self, size: int) -> int:
        """For one sequence, in a step of `size` tokens."""
        return min(size - 1, self.config.draft_tokens) if size <= self.drafting_tokens else 0

    def copy(self, cache: Cache, pairs: jax.Array) -> Cache:  # [N, 2] pages, from and to
        def own_heads(layers: list[LayerCache], pairs: jax.Array) -> list[LayerCache]:
            return jax.tree.map(lambda array: self.pool.copy(array, *pairs.T), layers)

        specs: Any = (self.pool.spec, PartitionSpec())
        layers = per_device(own_heads, specs, specs[0])(cache.layers, pairs)
        return cache._replace(
            layers=layers, routes=None if cache.routes is None else copy_pages(cache.routes, *pairs.T)
        )

    def prefill(self, model: Transformer, cache: Cache, batch: PrefillBatch) -> Cache:
        """Only fills the pool. A prompt's last token is left to `decode`, so no logits are needed here."""
        return self._remember(self._forward(model, cache, batch.inputs, self.longest_run)[1], *batch[1:])

    def decode(self, size: int, model: Transformer, cache: Cache, batch: DecodeBatch) -> tuple[Cache, Sampled]:
        """Runs `batch.steps` steps of `size` tokens, or fewer if every row stops."""
        State = tuple[jax.Array, jax.Array, Ends, Cache, Sampled]

        def goes_on(i: jax.Array, ends: Ends) -> jax.Array:
            return anywhere((i < batch.steps) & (ends.positions != STOPPED))

        def step(state: State) -> State:
            _, i, ends, cache, sampled = state
            due = i < batch.steps  # Else it only keeps pace with other replicas.
            after, cache, new = self._step(
                size, model, cache, batch, ends._replace(positions=jnp.where(due, ends.positions, STOPPED))
            )
            ends = jax.tree.map(partial(jnp.where, due), after, ends)
            return (
                goes_on(i + 1, ends),
                i + 1,
                ends,
                cache,
                jax.tree.map(lambda steps, one: steps.at[i].set(one), sampled, new),
            )

        unseen, held = batch.ends.positions == IN_FLIGHT, jax.tree.map(lambda x: x[batch.slots], cache.ends)
        ends = Ends(
            jnp.where(unseen, held.positions, batch.ends.positions),
            jnp.where(unseen[:, None], held.recent, batch.ends.recent),
        )
        shape = (self.config.decode_steps, size)
        nothing, counts = jnp.full(shape, STOPPED, jnp.int32), jnp.zeros(shape[0], jnp.int32)
        empty = Sampled(nothing, nothing, jnp.zeros(shape), jnp.zeros((*shape, kept_sets.WIDTH)), counts, counts)
        start = goes_on(jnp.int32(0), ends), jnp.int32(0), ends, cache, empty
        *_, ends, after, sampled = jax.lax.while_loop(lambda state: state[0], step, start)
        ends = jax.tree.map(lambda slots, rows: slots.at[batch.slots].set(rows, mode="drop"), cache.ends, ends)
        return after._replace(ends=ends, ngrams=drafts.shared(cache.ngrams, after.ngrams)), sampled

    def _step(
        self, size: int, model: Transformer, cache: Cache, batch: DecodeBatch, ends: Ends
    ) -> tuple[Ends, Cache, Sampled]:
        """Feeds each row's last token and its drafts, and draws after each of them.

        A draw depends on the seed and the position alone, and counts only if the drafts before it equal their draws.
        So drafts change how many tokens a step yields, and not which.
        """
        live, page_size, width = ends.positions != STOPPED, self.config.page_size, 1 + self.most_drafts(size)
        with jax.named_scope("drafts"):
            drafted, found = drafts.propose(cache.ngrams, batch.groups, ends.recent, width - 1, self.vocab_size)
            found &= live[:, None] & (ends.positions[:, None] + jnp.arange(1, width) < batch.limits[:, None] - 1)
            # The tokens that the rows leave spare go to first drafts, then to second ones, and so on.
            taken = found & (size - live.sum() >= jnp.cumsum(found.T).reshape(found.T.shape).T)
            counts, text = live + taken.sum(axis=1), jnp.hstack([ends.recent, drafted])
        firsts, index = jnp.cumsum(counts) - counts, jnp.arange(size)
        rows = jnp.minimum((index[:, None] >= firsts + counts).sum(axis=1), len(live) - 1)
        real = index < counts.sum()
        depths = jnp.where(real, index - firsts[rows], 0)
        positions = jnp.where(real, ends.positions[rows] + depths, 0)
        recent = text[rows[:, None], depths[:, None] + jnp.arange(drafts.CONTEXT)]
        pages = jnp.where(real, batch.pages[rows, positions // page_size], SCRATCH_PAGE)
        order = jnp.argsort(~live)  # Rows that have stopped go last, where attention does not come.
        starts = jnp.pad(jnp.maximum(1, jnp.cumsum(counts[order])), (1, 0))  # With no row, one token of padding runs.
        runs = Runs(starts, batch.pages[order], jnp.maximum(1, live.sum()))
        inputs = Tokens(recent[:, -1], positions, pages * page_size + positions % page_size, runs)
        hidden, cache = self._forward(model, cache, inputs, width)

        with jax.named_scope("draw"):
            temperature = batch.temperature[rows]
            logits = unembed(hidden, model.head, temperature, self.vocab_size)
            keys = jax.vmap(jax.random.fold_in)(jax.random.wrap_key_data(batch.seeds[rows], impl=KEYS), positions)
            greedy = (temperature == 0) | ~real
            tokens, logprobs, kept = draw(logits, greedy, batch.top_k[rows], batch.top_p[rows], keys)
        stops = (tokens[:, None] == batch.stop_ids[rows]).any(axis=1) | (positions + 2 >= batch.limits[rows])
        at = jnp.minimum(firsts[:, None] + jnp.arange(width - 1), size - 1)
        right = found & (tokens[at] == drafted)
        holding = (jnp.cumsum(~(right & taken & ~stops[at]), axis=1) == 0).sum(axis=1)
        counted, last = real & (depths <= holding[rows]), jnp.minimum(firsts + holding, size - 1)
        ngrams = jnp.column_stack([recent, jnp.where(counted, tokens, STOPPED)])
        ends = Ends(jnp.where(live & ~stops[last], positions[last] + 1, STOPPED), jnp.maximum(ngrams[last, 1:], 0))
        sampled = Sampled(jnp.where(counted, rows, STOPPED), tokens, logprobs, kept, live.sum(), right[:, :1].sum())
        return ends, self._remember(cache, batch.groups[rows], ngrams), sampled

    def _remember(self, cache: Cache, groups: jax.Array, ngrams: jax.Array) -> Cache:
        if not self.config.draft_tokens:
            return cache
        return cache._replace(ngrams=drafts.remember(cache.ngrams, groups, ngrams))

    def _forward(self, model: Transformer, cache: Cache, inputs: Tokens, longest_run: int) -> tuple[jax.Array, Cache]:
        attend = paged_attention(self.pool, inputs.positions, inputs.places, inputs.runs, longest_run)
        hidden, layers, routes = model.step(inputs.tokens, inputs.positions, attend, cache.layers, self.backend)
        kept = None if cache.routes is None else write_tokens(cache.routes, inputs.places, jnp.hstack(routes))
        return hidden, cache._replace(layers=layers, routes=kept)
