"""What the engine runs on the device, as pure functions."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from jaxplay import kept_sets
from jaxplay.devices.backend import RAGGED, Backend
from jaxplay.models import Transformer
from jaxplay.models.layers import unembed
from jaxplay.sampling.paged_attention import LayerCache, Pool, Runs, copy_pages, paged_attention, write_tokens
from jaxplay.sampling.pages import SCRATCH_PAGE
from jaxplay.sampling.ragged_pool import RaggedPool
from jaxplay.sampling.settings import SamplerConfig
from jaxplay.sampling.tiled_pool import TiledPool
from jaxplay.sampling.token_sampling import draw

STOPPED = -1  # In place of a token: the row has ended, or is padding.
IN_FLIGHT = -2  # In place of a token: the host has not seen it yet, so take it from `latest`.


class Cache(NamedTuple):
    layers: list[LayerCache]
    routes: jax.Array | None  # [pages, page_size, layers * active experts], if they are kept


class PrefillBatch(NamedTuple):
    tokens: jax.Array  # [T]
    positions: jax.Array  # [T]
    places: jax.Array  # [T]
    runs: Runs


class DecodeBatch(NamedTuple):
    steps: jax.Array  # []
    tokens: jax.Array  # [B]
    positions: jax.Array  # [B]
    slots: jax.Array  # [B]
    pages: jax.Array  # [B, pages_per_sequence]
    seeds: jax.Array  # [B, 2] uint32
    temperature: jax.Array  # [B]
    top_k: jax.Array  # [B]
    top_p: jax.Array  # [B]
    stop_ids: jax.Array  # [B, MAX_STOP_IDS]


class Sampled(NamedTuple):
    tokens: jax.Array  # [decode_steps, B]; STOPPED after a row's stop id
    logprobs: jax.Array  # [decode_steps, B]
    kept: jax.Array  # [decode_steps, B, kept_sets.WIDTH]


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

    def copy(self, cache: Cache, sources: jax.Array, targets: jax.Array) -> Cache:
        def own_heads(layers: list[LayerCache], *pages: jax.Array) -> list[LayerCache]:
            return jax.tree.map(lambda array: self.pool.copy(array, *pages), layers)

        specs: Any = (self.pool.spec, PartitionSpec(), PartitionSpec())
        layers = jax.shard_map(own_heads, in_specs=specs, out_specs=specs[0], check_vma=False)
        routes = None if cache.routes is None else copy_pages(cache.routes, sources, targets)
        return Cache(layers(cache.layers, sources, targets), routes)

    def prefill(self, model: Transformer, cache: Cache, batch: PrefillBatch) -> Cache:
        """Only fills the pool. A prompt's last token is left to `decode`, so no logits are needed here."""
        return self._step(model, cache, batch, self.longest_run)[1]

    def decode(
        self,
        model: Transformer,
        cache: Cache,
        latest: jax.Array,  # [max_sequences] each slot's newest token, kept on the device between dispatches
        batch: DecodeBatch,
    ) -> tuple[Cache, jax.Array, Sampled]:
        """Runs `batch.steps` steps, or fewer if every row stops. A draw depends on the seed and the position alone."""
        rows, page_size = jnp.arange(len(batch.tokens)), self.config.page_size
        keys = jax.random.wrap_key_data(batch.seeds, impl="threefry2x32")
        State = tuple[jax.Array, jax.Array, Cache, Sampled]

        def step(state: State) -> State:
            i, tokens, cache, sampled = state
            live = tokens != STOPPED
            positions = jnp.where(live, batch.positions + i, 0)
            pages = jnp.where(live, batch.pages[rows, positions // page_size], SCRATCH_PAGE)
            places = pages * page_size + positions % page_size
            order = jnp.argsort(~live)  # Rows that have stopped go last, where attention does not come.
            runs = Runs(jnp.arange(len(rows) + 1), batch.pages[order], live.sum())
            inputs = PrefillBatch(jnp.maximum(tokens, 0)[order], positions[order], places[order], runs)
            hidden, cache = self._step(model, cache, inputs, longest_run=1)
            with jax.named_scope("draw"):
                logits = unembed(hidden[jnp.argsort(order)], model.head, batch.temperature, self.vocab_size)
                step_keys = jax.vmap(jax.random.fold_in)(keys, positions)
                greedy = (batch.temperature == 0) | ~live
                tokens, *drawn = draw(logits, greedy, batch.top_k, batch.top_p, step_keys)
            tokens = jnp.where(live, tokens, STOPPED)
            sampled = Sampled(*(steps.at[i].set(new) for steps, new in zip(sampled, (tokens, *drawn), strict=True)))
            return i + 1, jnp.where((tokens[:, None] == batch.stop_ids).any(axis=1), STOPPED, tokens), cache, sampled

        tokens = jnp.where(batch.tokens == IN_FLIGHT, latest[batch.slots], batch.tokens)
        shape = (self.config.decode_steps, len(rows))
        empty = Sampled(jnp.full(shape, STOPPED, jnp.int32), jnp.zeros(shape), jnp.zeros((*shape, kept_sets.WIDTH)))
        _, tokens, cache, sampled = jax.lax.while_loop(
            lambda state: (state[0] < batch.steps) & jnp.any(state[1] != STOPPED),
            step,
            (jnp.int32(0), tokens, cache, empty),
        )
        return cache, latest.at[batch.slots].set(tokens, mode="drop"), sampled

    def _step(self, model: Transformer, cache: Cache, batch: PrefillBatch, longest_run: int) -> tuple[jax.Array, Cache]:
        attend = paged_attention(self.pool, batch.positions, batch.places, batch.runs, longest_run)
        hidden, layers, routes = model.step(batch.tokens, batch.positions, attend, cache.layers, self.backend)
        kept = None if cache.routes is None else write_tokens(cache.routes, batch.places, jnp.hstack(routes))
        return hidden, Cache(layers, kept)
