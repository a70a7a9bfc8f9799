"""What the engine runs on the device, as pure functions."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from jaxplay.models import Transformer
from jaxplay.models.layers import unembed
from jaxplay.sampling.draw import draw
from jaxplay.sampling.paged_attention import LayerCache, Tiles, paged_attention, write
from jaxplay.sampling.pages import SCRATCH_PAGE

STOPPED = -1  # In place of a token: the row has ended, or is padding.
IN_FLIGHT = -2  # In place of a token: the host has not seen it yet, so take it from `latest`.


class Cache(NamedTuple):
    layers: list[LayerCache]
    routes: jax.Array | None  # [1, pages, page_size, layers * active experts], paged like the keys, if they are kept


class PrefillBatch(NamedTuple):
    tokens: jax.Array  # [T]
    positions: jax.Array  # [T]
    places: jax.Array  # [T]
    tiles: Tiles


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
    tokens: jax.Array  # [max_steps, B]; STOPPED after a row's stop id
    logprobs: jax.Array  # [max_steps, B]


def copy_pages(cache: Cache, sources: jax.Array, targets: jax.Array) -> Cache:
    def copy(sources: jax.Array, targets: jax.Array, pool: jax.Array) -> jax.Array:
        """Through a flat view, which XLA updates in place."""
        flat, heads = pool.reshape(-1, *pool.shape[2:]), pool.shape[1] * jnp.arange(len(pool))[:, None]
        return flat.at[heads + targets].set(flat[heads + sources]).reshape(pool.shape)

    def copy_own_heads(cache: Cache, *pages: jax.Array) -> Cache:
        return jax.tree.map(partial(copy, *pages), cache)

    specs: Any = Cache(PartitionSpec("tensor"), PartitionSpec())  # type: ignore[arg-type]
    whole = PartitionSpec()
    return jax.shard_map(copy_own_heads, in_specs=(specs, whole, whole), out_specs=specs, check_vma=False)(
        cache, sources, targets
    )


def _step(
    model: Transformer, cache: Cache, tokens: jax.Array, positions: jax.Array, places: jax.Array, tiles: Tiles
) -> tuple[jax.Array, Cache]:
    hidden, layers, routes = model.step(tokens, positions, paged_attention(positions, places, tiles), cache.layers)
    return hidden, Cache(
        layers, None if cache.routes is None else write(cache.routes, places, jnp.hstack(routes)[:, None])
    )


def prefill(model: Transformer, cache: Cache, batch: PrefillBatch) -> Cache:
    """Only fills the pool. A prompt's last token is left to `decode`, so no logits are needed here."""
    return _step(model, cache, *batch)[1]


def decode(
    model: Transformer,
    cache: Cache,
    latest: jax.Array,  # [max_sequences] each slot's newest token, kept on the device between dispatches
    batch: DecodeBatch,
    *,
    max_steps: int,
    vocab_size: int,
) -> tuple[Cache, jax.Array, Sampled]:
    """Runs `batch.steps` steps, or fewer if every row stops. A draw depends on the seed and the position alone."""
    rows, page_size = jnp.arange(len(batch.tokens)), cache.layers[0][0].shape[2]
    tiles = Tiles(rows[:, None], batch.pages, jnp.sum(batch.tokens != STOPPED))
    keys = jax.random.wrap_key_data(batch.seeds, impl="threefry2x32")
    State = tuple[jax.Array, jax.Array, Cache, Sampled]

    def step(state: State) -> State:
        i, tokens, cache, sampled = state
        live = tokens != STOPPED
        positions = jnp.where(live, batch.positions + i, 0)
        pages = jnp.where(live, batch.pages[rows, positions // page_size], SCRATCH_PAGE)
        places = pages * page_size + positions % page_size
        hidden, cache = _step(model, cache, jnp.maximum(tokens, 0), positions, places, tiles)
        with jax.named_scope("draw"):
            logits = unembed(hidden, model.head, batch.temperature, vocab_size)
            step_keys = jax.vmap(jax.random.fold_in)(keys, positions)
            tokens, logprobs = draw(logits, batch.temperature == 0, batch.top_k, batch.top_p, step_keys)
        tokens = jnp.where(live, tokens, STOPPED)
        sampled = Sampled(sampled.tokens.at[i].set(tokens), sampled.logprobs.at[i].set(logprobs))
        return i + 1, jnp.where((tokens[:, None] == batch.stop_ids).any(axis=1), STOPPED, tokens), cache, sampled

    tokens = jnp.where(batch.tokens == IN_FLIGHT, latest[batch.slots], batch.tokens)
    empty = Sampled(jnp.full((max_steps, len(rows)), STOPPED, jnp.int32), jnp.zeros((max_steps, len(rows))))
    _, tokens, cache, sampled = jax.lax.while_loop(
        lambda state: (state[0] < batch.steps) & jnp.any(state[1] != STOPPED),
        step,
        (jnp.int32(0), tokens, cache, empty),
    )
    return cache, latest.at[batch.slots].set(tokens, mode="drop"), sampled
