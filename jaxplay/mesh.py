"""Device meshes, and the one table from logical axes to mesh axes."""

from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from flax import nnx
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxplay.errors import UserError

Tree = TypeVar("Tree")

# An axis that is not listed, such as "layers", is never split.
MESH_AXES = {
    "batch": "fsdp",
    "embed": "fsdp",
    **dict.fromkeys(("heads", "mlp", "experts", "vocab", "length"), "tensor"),
}


def make_mesh(tensor: int = 1, devices: Sequence[Any] | None = None) -> Mesh:
    """An (fsdp, tensor) mesh. A host's devices share the tensor axis, which carries the most traffic."""
    devices = sorted(jax.devices() if devices is None else devices, key=lambda device: device.process_index)
    if tensor < 1 or len(devices) % tensor:
        raise UserError(f"mesh.tensor={tensor} does not divide the {len(devices)} devices. Choose a divisor.")
    return Mesh(np.array(devices).reshape(-1, tensor), ("fsdp", "tensor"))


def partition(mesh: Any, shape: Sequence[int], axes: Sequence[str | None]) -> PartitionSpec:
    """A dimension that its mesh axis does not divide stays whole."""
    names = [MESH_AXES.get(axis or "") for axis in axes]
    return PartitionSpec(
        *(n if n and size % mesh.shape[n] == 0 else None for n, size in zip(names, shape, strict=True))
    )


def shardings(tree: Tree, mesh: Mesh) -> Tree:
    """The sharding of each leaf. Parameters, and optimiser moments that mirror them, follow their logical axes."""

    def of(leaf: Any) -> Any:
        if isinstance(leaf, nnx.Variable):
            return jax.tree.map(lambda x: NamedSharding(mesh, partition(mesh, x.shape, leaf.axes)), leaf)
        return NamedSharding(mesh, PartitionSpec())

    return jax.tree.map(of, tree, is_leaf=lambda leaf: isinstance(leaf, nnx.Variable))


def placed(tree: Tree, mesh: Mesh, dtype: Any = None) -> Tree:
    """The shapes of `tree`, with their shardings."""
    return jax.tree.map(
        lambda x, sharding: jax.ShapeDtypeStruct(x.shape, dtype or x.dtype, sharding=sharding),
        tree,
        shardings(tree, mesh),
    )


def constrain(x: jax.Array, *axes: str | None) -> jax.Array:
    """Pins an activation's layout under `jax.set_mesh`, and does nothing outside it."""
    mesh = jax.sharding.get_abstract_mesh()
    return x if mesh.empty else jax.lax.with_sharding_constraint(x, partition(mesh, x.shape, axes))
