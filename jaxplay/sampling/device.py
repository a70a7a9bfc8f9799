"""The engine's side of the device: the sampler's weights, the KV pool and the compiled programs."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from jaxplay.devices.backend import Backend
from jaxplay.devices.mesh import lower, placed
from jaxplay.models import ModelConfig
from jaxplay.sampling import drafts
from jaxplay.sampling.batches import Batcher
from jaxplay.sampling.pages import SCRATCH_PAGE
from jaxplay.sampling.replicas import JointReplicas, LoneReplica
from jaxplay.sampling.scheduler import Decode
from jaxplay.sampling.settings import SamplerConfig
from jaxplay.sampling.step_functions import Cache, DecodeBatch, Ends, PrefillBatch, Programs, Sampled
from jaxplay.sampling.transfer import sampler_form

ROUTE_PAGES = 8  # Read at once.


class Device:
    """A call takes a batch for each replica of this host. It only queues work, and returns before that is done."""

    def __init__(
        self, model: ModelConfig, config: SamplerConfig, vocab_size: int, mesh: Mesh, backend: Backend
    ) -> None:
        self.programs = programs = Programs(config, vocab_size, backend)
        self.batcher, self.is_joint = Batcher(programs), "replica" in mesh.shape
        self._layout = layout = (JointReplicas if self.is_joint else LoneReplica)(mesh)
        self._form = placed(sampler_form(model, backend.dtype, mesh.shape["tensor"]), mesh)
        structure: Any = jax.tree.structure(self._form)
        pages, slots, whole = (config.pool_pages + 1, config.page_size), config.max_sequences, PartitionSpec()
        pool: Any = Cache(programs.pool.spec, whole if config.replay_routes else None, whole, whole)  # type: ignore[arg-type]

        def allocate(*_: None) -> tuple[Cache, None]:
            """Zeroed, since a NaN in a masked page would still reach the output."""
            shapes = programs.pool.shapes(*pages, max(model.kv_heads, mesh.shape["tensor"]), model.head_dim)
            layers = [tuple(jnp.zeros(shape, backend.dtype) for shape in shapes) for _ in range(model.layers)]
            routes = jnp.zeros((*pages, model.layers * model.active_experts), jnp.uint8)
            ends = Ends(jnp.zeros(slots, jnp.int32), jnp.zeros((slots, drafts.CONTEXT), jnp.int32))
            ngrams = jnp.zeros(drafts.table_entries(config), jnp.uint32)
            return Cache(layers, routes if config.replay_routes else None, ends, ngrams), None

        def copy(_: None, cache: Cache, pairs: jax.Array) -> tuple[Cache, None]:
            return programs.copy(cache, pairs), None

        def prefill(weights: list[jax.Array], cache: Cache, batch: PrefillBatch) -> tuple[Cache, None]:
            with backend.precision():
                return programs.prefill(structure.unflatten(weights), cache, batch), None

        def decode(size: int, weights: list[jax.Array], cache: Cache, batch: DecodeBatch) -> tuple[Cache, Sampled]:
            with backend.precision():
                return programs.decode(size, structure.unflatten(weights), cache, batch)

        self._allocate, self._copy, self._prefill = (layout.jit(each, pool) for each in (allocate, copy, prefill))
        self._decode = {size: layout.jit(partial(decode, size), pool) for size in self.batcher.decode_sizes}
        self._table = np.zeros((slots, config.pages_per_sequence), np.int32)
        self._read_routes = jax.jit(lambda routes, pages: routes.reshape(routes.shape[-3:])[pages])
        self.weights: list[jax.Array] = []
        self._cache: Any = None

    @property
    def replicas(self) -> int:
        return len(self._layout.own)

    @property
    def at_work(self) -> bool:
        """Whether it has yet to finish the newest dispatch."""
        return not self._cache.ngrams.is_ready()

    def load(self, weights: list[jax.Array]) -> None:
        self.weights, self._cache = weights, jax.block_until_ready(self._allocate(None, None, None)[0])

    def forget_ngrams(self) -> None:
        old = self._cache.ngrams
        zeros = np.zeros(old.sharding.shard_shape(old.shape), old.dtype)
        self._cache = self._cache._replace(
            ngrams=jax.make_array_from_callback(old.shape, old.sharding, lambda _: zeros)
        )

    def unload(self) -> None:
        self.weights, self._cache = [], None

    async def agree(self, wanted: Sequence[Sequence[int]], least: Sequence[int]) -> Sequence[int]:
        """The largest of each number over the replicas of all hosts."""
        if not isinstance(self._layout, JointReplicas):
            return wanted[0]
        return await asyncio.to_thread(self._layout.largest(wanted, least).tolist)

    def copy(self, pairs: list[np.ndarray]) -> None:
        self._cache, _ = self._copy(None, self._cache, self._layout.feed(pairs, partial(self.batcher.copies, [])))

    def prefill(self, size: int, batches: list[PrefillBatch]) -> None:
        batch = self._layout.feed(batches, partial(self.batcher.prefill, [], self._table, size))
        self._cache, _ = self._prefill(self.weights, self._cache, batch)

    def decode(self, size: int, batches: list[DecodeBatch]) -> Any:
        """Returns what `fetch` takes."""
        batch = self._layout.feed(batches, partial(self.batcher.decode, Decode(), self._table, size))
        self._cache, sampled = self._decode[size](self.weights, self._cache, batch)
        return sampled

    async def fetch(self, sampled: Any) -> list[Sampled]:
        return await asyncio.to_thread(self._layout.read, sampled)

    def read_routes(self, replica: int, pages: list[int]) -> list[jax.Array]:  # Each [ROUTE_PAGES, page_size, bytes]
        padded = np.array(pages + [SCRATCH_PAGE] * (-len(pages) % ROUTE_PAGES), np.int32)
        routes = self._layout.shard(self._cache.routes, replica)
        return [self._read_routes(routes, part) for part in padded.reshape(-1, ROUTE_PAGES)]

    def programs_in_use(self) -> Iterator[Any]:
        for replica in range(self.replicas * self.programs.config.replay_routes):
            self.read_routes(replica, [SCRATCH_PAGE])
        for _, program, takes_weights, empty in self._shapes(every=True):
            yield program.lower(self.weights if takes_weights else None, self._cache, self._layout.feed([], empty))

    def lower(self, every_shape: bool = False) -> Iterator[tuple[str, Any]]:
        """The page copy, prefill and decode, from shapes alone. The largest shape of each comes first."""
        weights, (cache, _) = jax.tree.leaves(self._form), self._allocate.eval_shape(None, None, None)
        for name, program, takes_weights, empty in self._shapes(every_shape):
            arguments = weights if takes_weights else None, cache, self._layout.abstract(empty())
            yield name, lower(program, self._layout.mesh, *arguments)

    def _shapes(self, every: bool) -> Iterator[tuple[str, Any, bool, Callable[[], Any]]]:
        """Each program's name, whether it takes the weights, and what makes an empty batch for it."""
        batcher, count = self.batcher, None if every else 1
        yield "page copy", self._copy, False, partial(batcher.copies, [])
        for size in batcher.prefill_sizes[::-1][:count]:
            yield "prefill", self._prefill, True, partial(batcher.prefill, [], self._table, size)
        for size in batcher.decode_sizes[::-1][:count]:
            yield "decode", self._decode[size], True, partial(batcher.decode, Decode(), self._table, size)
