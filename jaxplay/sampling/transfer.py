"""Moves weights from the learner's layout to the samplers', device to device."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.typing import DTypeLike

from jaxplay.devices.mesh import lower, placed, reshaped, shardings
from jaxplay.models import ModelConfig, Transformer


def sampler_form(model: ModelConfig, dtype: DTypeLike, tensor: int) -> Transformer:
    """The shapes of the weights that an engine holds."""
    stacked = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, dtype), Transformer(model))
    return stacked.unrolled([jax.eval_shape(lambda own: own.layer(0, dtype, tensor), stacked)] * model.layers)


class Transfer:
    """Gives a whole copy to each run of `tensor` neighbouring devices of the mesh.

    Weights travel as a flat list: flattening the modules anew would cost an engine milliseconds at every dispatch.
    """

    def __init__(self, model: ModelConfig, dtype: DTypeLike, mesh: Mesh, tensor: int) -> None:
        self.replicas = reshaped(mesh, replica=mesh.size // tensor, fsdp=1, tensor=tensor)
        self._mesh, self._form = mesh, sampler_form(model, dtype, tensor)
        self._layout: list[Any] = jax.tree.leaves(shardings(self._form, self.replicas))

        # Rearranged while still spread out, then gathered one by one. In one program, XLA would hold the model twice.
        spread = shardings(self._form, mesh)
        self._layer = jax.jit(lambda own, i: own.layer(i, dtype, tensor), out_shardings=spread.layers[0])
        self._rest = jax.jit(partial(jax.tree.map, lambda x: x.astype(dtype)), out_shardings=spread.unrolled([]))
        self._gather = {target: jax.jit(_same, out_shardings=target) for target in self._layout}

    def meshes(self, host: int) -> list[Mesh]:
        """Of one host's replicas."""
        own = [devices for devices in self.replicas.devices if devices[0, 0].process_index == host]
        return [Mesh(np.array(devices), ("fsdp", "tensor")) for devices in own]

    def __call__(self, model: Transformer, meshes: Sequence[Mesh]) -> list[list[jax.Array]]:
        """Each mesh's copy. Every host must call it together."""

        def local(array: Any, target: NamedSharding, mesh: Mesh) -> jax.Array:
            shards = [shard.data for shard in array.addressable_shards if shard.device in mesh.devices]
            sharding = NamedSharding(mesh, target.spec)
            return jax.make_array_from_single_device_arrays(array.shape, sharding, shards)

        layers = (self._layer(model, np.int32(i)) for i in range(model.config.layers))
        arrays = jax.tree.leaves(self._rest(model.unrolled([])).unrolled(layers))
        for i, target in enumerate(self._layout):
            if not arrays[i].sharding.is_equivalent_to(target, arrays[i].ndim):
                arrays[i] = self._gather[target](arrays[i])
            arrays[i].block_until_ready()
        return [[local(*pair, mesh) for pair in zip(arrays, self._layout, strict=True)] for mesh in meshes]

    def lower(self, model: Transformer) -> tuple[Any, Any]:
        """A layer's rearrangement, and the gathering of the largest array, for abstract weights."""
        pairs = zip(jax.tree.leaves(placed(self._form, self._mesh)), self._layout, strict=True)
        largest, target = max(pairs, key=lambda pair: pair[0].size)
        return lower(self._layer, self._mesh, model, np.int32(0)), lower(self._gather[target], self._mesh, largest)


def _same(array: jax.Array) -> jax.Array:
    return array
