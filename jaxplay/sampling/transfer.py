"""Moves weights from the learner's layout to the samplers', device to device."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.typing import DTypeLike

from jaxplay.mesh import shardings
from jaxplay.models import ModelConfig, Transformer


def sampler_form(model: ModelConfig, dtype: DTypeLike, tensor: int) -> Transformer:
    """The shapes of the weights that an engine holds."""
    return jax.eval_shape(lambda stacked: stacked.unrolled(dtype, tensor), Transformer(model))


class Transfer:
    """Gives a whole copy to each run of `tensor` neighbouring devices of the mesh.

    Weights travel as a flat list: flattening the modules anew would cost an engine milliseconds at every dispatch.
    """

    def __init__(self, model: ModelConfig, dtype: DTypeLike, mesh: Mesh, tensor: int) -> None:
        self._replicas = Mesh(mesh.devices.reshape(-1, 1, tensor), ("replica", "fsdp", "tensor"))
        form = sampler_form(model, dtype, tensor)
        spread, layout = (jax.tree.leaves(shardings(form, devices)) for devices in (mesh, self._replicas))

        def transfer(stacked: Transformer) -> list[jax.Array]:
            # Rearranged while still spread out, and gathered last, or each device would hold the model twice.
            return jax.lax.with_sharding_constraint(jax.tree.leaves(stacked.unrolled(dtype, tensor)), spread)

        self.program: Any = jax.jit(transfer, out_shardings=layout)

    def meshes(self, host: int) -> list[Mesh]:
        """Of one host's replicas."""
        own = [devices for devices in self._replicas.devices if devices[0, 0].process_index == host]
        return [Mesh(np.array(devices), ("fsdp", "tensor")) for devices in own]

    def __call__(self, model: Transformer, meshes: Sequence[Mesh]) -> list[list[jax.Array]]:
        """Each mesh's copy. Every host must call it together."""

        def local(array: Any, mesh: Mesh) -> jax.Array:
            shards = [shard.data for shard in array.addressable_shards if shard.device in mesh.devices]
            sharding = NamedSharding(mesh, array.sharding.spec)
            return jax.make_array_from_single_device_arrays(array.shape, sharding, shards)

        arrays = jax.block_until_ready(self.program(model))  # Its temporaries are gone before the KV pool comes.
        return [[local(array, mesh) for array in arrays] for mesh in meshes]
