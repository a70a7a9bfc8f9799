"""How an engine's programs lie on its devices: one copy of the weights within a host, or many over all hosts.

A program is a function from the weights, the cache and a batch to the new cache and a result, for one replica.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Program = Callable[[Any, Any, Any], tuple[Any, Any]]


class LoneReplica:
    def __init__(self, mesh: Mesh) -> None:
        self.mesh, self.own = mesh, [0]

    def jit(self, program: Program, cache_specs: Any) -> Any:
        def run(weights: Any, cache: Any, batch: Any) -> tuple[Any, Any]:
            with jax.sharding.use_abstract_mesh(self.mesh.abstract_mesh):
                return self._over_replicas(program)(weights, cache, batch)

        layout = jax.tree.map(self._sharding, (cache_specs, PartitionSpec()))
        return jax.jit(run, donate_argnums=1, out_shardings=layout)

    def _over_replicas(self, program: Program) -> Program:
        return program

    def _sharding(self, spec: PartitionSpec) -> NamedSharding:
        return NamedSharding(self.mesh, spec)

    def feed(self, batches: Sequence[Any], empty: Callable[[], Any]) -> Any:
        """A program's argument, from the batches of this host's replicas."""
        return batches[0] if batches else empty()

    def abstract(self, batch: Any) -> Any:
        return batch

    def shard(self, array: jax.Array, replica: int) -> jax.Array:
        return array

    def read(self, result: Any) -> list[Any]:
        """Waits for a program, and gives the results of this host's replicas."""
        return [jax.device_get(result)]


class JointReplicas(LoneReplica):
    """Every array has a leading axis of replicas.

    Only the host of a replica's first device knows its batch. The other devices are given zeros, and a sum over the
    replica brings them the batch. So a host needs to tell the others nothing but the shapes that it wants.
    """

    def __init__(self, mesh: Mesh) -> None:
        self.mesh, self._by_device = mesh, NamedSharding(mesh, PartitionSpec("replica", "tensor"))
        firsts = mesh.devices[:, 0, 0] if isinstance(mesh, Mesh) else []
        self.own = [device for device in firsts if device.process_index == jax.process_index()]
        self._zeros: dict[Any, jax.Array] = {}
        self._largest = jax.jit(lambda x: x.max(axis=(0, 1)), out_shardings=NamedSharding(mesh, PartitionSpec()))

    def _over_replicas(self, program: Program) -> Program:
        def one(weights: Any, cache: Any, batch: Any) -> tuple[Any, Any]:
            cache, batch = jax.tree.map(lambda x: x[0], cache), jax.tree.map(lambda x: x[0].sum(axis=0), batch)
            return jax.tree.map(lambda x: x[None], program(weights, cache, batch))

        each: Any = PartitionSpec("replica")
        specs: Any = (PartitionSpec(), each, each)
        return jax.shard_map(one, in_specs=specs, out_specs=each, axis_names={"replica"}, check_vma=False)

    def _sharding(self, spec: PartitionSpec) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec("replica", *spec))

    def feed(self, batches: Sequence[Any], empty: Callable[[], Any]) -> Any:
        def spread(like: np.ndarray, *own: np.ndarray) -> jax.Array:
            given, shards = dict(zip(self.own, own, strict=False)), []
            for device in self.mesh.local_devices:
                if (key := (device, like.shape, like.dtype)) not in self._zeros:
                    self._zeros[key] = jax.device_put(np.zeros_like(like)[None, None], device)
                shards.append(
                    jax.device_put(given[device][None, None], device) if device in given else self._zeros[key]
                )
            return jax.make_array_from_single_device_arrays(self._shape(like), self._by_device, shards)

        return jax.tree.map(spread, batches[0] if batches else empty(), *batches)

    def abstract(self, batch: Any) -> Any:
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct(self._shape(x), x.dtype, sharding=self._by_device), batch)

    def _shape(self, array: np.ndarray) -> tuple[int, ...]:
        return (self.mesh.shape["replica"], self.mesh.shape["tensor"], *array.shape)

    def shard(self, array: jax.Array, replica: int) -> jax.Array:
        return next(shard.data for shard in array.addressable_shards if shard.device == self.own[replica])

    def read(self, result: Any) -> list[Any]:
        own = [jax.tree.map(lambda x, i=i: self.shard(x, i), result) for i in range(len(self.own))]
        return jax.tree.map(lambda x: x[0], jax.device_get(own))

    def largest(self, rows: Sequence[Sequence[int]], least: Sequence[int]) -> jax.Array:
        return self._largest(self.feed([np.array(row, np.int32) for row in rows], lambda: np.array(least, np.int32)))
