"""Attention over the paged KV pool, for prefill and decode alike. The backend decides how the pool is laid out."""

from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
from jax.sharding import PartitionSpec

from jaxplay.devices.mesh import per_device
from jaxplay.models.transformer import Attend, Window

LayerCache = tuple[jax.Array, ...]  # One layer's part of the pool.


class Runs(NamedTuple):
    """A dispatch's tokens, as R runs of consecutive tokens of one sequence. The longest contexts come first."""

    starts: jax.Array  # [R + 1] indices into the dispatch
    pages: jax.Array  # [R, pages_per_sequence]
    in_use: jax.Array  # [] how many of the runs hold tokens; at least 1


class Pool(Protocol):
    """A layout of the pool, with the attention that reads it. Its methods see one device's heads."""

    @property
    def spec(self) -> PartitionSpec:
        """How each array is split over the devices."""

    def shapes(self, pages: int, page_size: int, kv_heads: int, head_dim: int) -> list[tuple[int, ...]]:
        """Of one layer's arrays."""

    def longest_run(self, tokens: int) -> int:
        """For dispatches of up to so many tokens."""

    def copy(self, array: jax.Array, sources: jax.Array, targets: jax.Array) -> jax.Array: ...

    def write(self, cache: LayerCache, places: jax.Array, k: jax.Array, v: jax.Array) -> LayerCache: ...

    def attend(
        self, q: jax.Array, positions: jax.Array, runs: Runs, cache: LayerCache, longest_run: int, window: int
    ) -> jax.Array:
        """Tokens outside the runs in use get zeros. A `window` of 0 is none."""


def paged_attention(
    pool: Pool,
    positions: jax.Array,  # [T]
    places: jax.Array,  # [T] page * page_size + offset: where each token's key and value go
    runs: Runs,
    longest_run: int,
) -> Attend:
    """Each device of the mesh's tensor axis attends with its own heads."""

    def attend(q: jax.Array, k: jax.Array, v: jax.Array, cache: LayerCache, window: Window | None) -> Any:
        return _attend(pool, longest_run, window.size if window else 0, positions, places, runs, q, k, v, cache)

    return attend


@partial(jax.jit, static_argnums=(0, 1, 2))  # So that it is traced once and not for every layer.
def _attend(pool: Pool, longest_run: int, window: int, *arrays: Any) -> tuple[jax.Array, LayerCache]:
    def own_heads(
        positions: jax.Array, places: jax.Array, runs: Runs, q: jax.Array, k: jax.Array, v: jax.Array, cache: LayerCache
    ) -> tuple[jax.Array, LayerCache]:
        cache = pool.write(cache, places, k, v)
        return pool.attend(q, positions, runs, cache, longest_run, window), cache

    if jax.sharding.get_abstract_mesh().size <= 1:
        return own_heads(*arrays)
    whole, tokens = PartitionSpec(), PartitionSpec(None, "tensor")
    specs = (whole, whole, whole, tokens, tokens, tokens, pool.spec)
    return per_device(own_heads, specs, (tokens, pool.spec))(*arrays)


def write_tokens(array: jax.Array, places: jax.Array, new: jax.Array) -> jax.Array:
    """Into [pages, page_size, ...], through a flat view, which XLA updates in place."""
    return array.reshape(-1, *array.shape[2:]).at[places].set(new, mode="promise_in_bounds").reshape(array.shape)


def copy_pages(array: jax.Array, sources: jax.Array, targets: jax.Array) -> jax.Array:
    return array.at[targets].set(array[sources])
