"""The engine's side of the device: the sampler's weights, the KV pool and the compiled programs."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxplay.devices.backend import Backend
from jaxplay.devices.mesh import lower, placed
from jaxplay.models import ModelConfig
from jaxplay.sampling.batches import Batcher
from jaxplay.sampling.pages import SCRATCH_PAGE
from jaxplay.sampling.settings import SamplerConfig
from jaxplay.sampling.step_functions import Cache, DecodeBatch, PrefillBatch, Programs, Sampled
from jaxplay.sampling.transfer import sampler_form

ROUTE_PAGES = 8  # Read at once.


class Device:
    """Every call only queues work, and returns before the device has done it."""

    def __init__(
        self, model: ModelConfig, config: SamplerConfig, vocab_size: int, mesh: Mesh, backend: Backend
    ) -> None:
        programs = Programs(config, vocab_size, backend)
        self._form = placed(sampler_form(model, backend.dtype, mesh.shape["tensor"]), mesh)
        self._config, self._mesh, self.batcher = config, mesh, Batcher(config, programs.longest_run)
        structure: Any = jax.tree.structure(self._form)
        pages, whole = (config.pool_pages + 1, config.page_size), NamedSharding(mesh, PartitionSpec())
        by_head: Any = NamedSharding(mesh, programs.pool.spec)
        pool = Cache(by_head, whole if config.replay_routes else None)  # type: ignore[arg-type]

        def allocate() -> tuple[Cache, jax.Array]:
            """Zeroed, since a NaN in a masked page would still reach the output."""
            shapes = programs.pool.shapes(*pages, model.kv_heads, model.head_dim)
            layers = [tuple(jnp.zeros(shape, backend.dtype) for shape in shapes) for _ in range(model.layers)]
            routes = jnp.zeros((*pages, model.layers * model.active_experts), jnp.uint8)
            return Cache(layers, routes if config.replay_routes else None), jnp.zeros(config.max_sequences, jnp.int32)

        def copy(cache: Cache, sources: jax.Array, targets: jax.Array) -> Cache:
            with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
                return programs.copy(cache, sources, targets)

        def prefill(weights: list[jax.Array], cache: Cache, batch: PrefillBatch) -> Cache:
            with jax.sharding.use_abstract_mesh(mesh.abstract_mesh), backend.precision():
                return programs.prefill(structure.unflatten(weights), cache, batch)

        def decode(weights: list[jax.Array], cache: Cache, latest: jax.Array, batch: DecodeBatch) -> Any:
            with jax.sharding.use_abstract_mesh(mesh.abstract_mesh), backend.precision():
                return programs.decode(structure.unflatten(weights), cache, latest, batch)

        self._allocate = jax.jit(allocate, out_shardings=(pool, whole))
        self._copy = jax.jit(copy, donate_argnums=0, out_shardings=pool)
        self._prefill = jax.jit(prefill, donate_argnums=1, out_shardings=pool)
        self._decode = jax.jit(decode, donate_argnums=1, out_shardings=(pool, whole, whole))
        self._read_routes = jax.jit(lambda routes, pages: routes[pages])
        self.unload()

    @property
    def loaded(self) -> bool:
        return bool(self._weights)

    def load(self, weights: list[jax.Array]) -> None:
        self._weights = weights
        self._cache, self._latest = jax.block_until_ready(self._allocate())

    def unload(self) -> None:
        self._weights, self._cache, self._latest = [], Cache([], None), None

    def copy(self, sources: Any, targets: Any) -> None:
        self._cache = self._copy(self._cache, sources, targets)

    def read_routes(self, pages: list[int]) -> list[jax.Array]:  # Each [ROUTE_PAGES, page_size, bytes a token]
        padded = np.array(pages + [SCRATCH_PAGE] * (-len(pages) % ROUTE_PAGES), np.int32)
        return [self._read_routes(self._cache.routes, part) for part in padded.reshape(-1, ROUTE_PAGES)]

    def prefill(self, batch: PrefillBatch) -> None:
        self._cache = self._prefill(self._weights, self._cache, batch)

    def decode(self, batch: DecodeBatch) -> Sampled:
        self._cache, self._latest, sampled = self._decode(self._weights, self._cache, self._latest, batch)
        return sampled

    def lower(self, every_shape: bool = False) -> Iterator[tuple[str, Any]]:
        """The page copy, prefill and decode, from shapes alone. The largest shape of each comes first."""
        config, weights, batcher, mesh = self._config, jax.tree.leaves(self._form), self.batcher, self._mesh
        table, shapes = (
            np.zeros((config.max_sequences, config.pages_per_sequence), np.int32),
            None if every_shape else 1,
        )
        cache, latest = self._allocate.eval_shape()
        yield "page copy", lower(self._copy, mesh, cache, *batcher.copies([(SCRATCH_PAGE, SCRATCH_PAGE)])[0])
        for size in batcher.prefill_sizes[::-1][:shapes]:
            yield "prefill", lower(self._prefill, mesh, weights, cache, batcher.prefill([], table, size))
        for size in batcher.decode_sizes[::-1][:shapes]:
            yield "decode", lower(self._decode, mesh, weights, cache, latest, batcher.decode([], 0, table, size))
