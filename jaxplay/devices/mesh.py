"""Device meshes, and the one table from logical axes to mesh axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from flax import nnx
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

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
    devices = host_by_host(jax.devices() if devices is None else devices)
    if tensor < 1 or len(devices) % tensor:
        raise UserError(f"mesh.tensor={tensor} does not divide the {len(devices)} devices. Choose a divisor.")
    return Mesh(np.array(devices).reshape(-1, tensor), ("fsdp", "tensor"))


def host_by_host(devices: Sequence[Any]) -> list[Any]:
    """TPU hosts go by their place in the slice, so that a tensor group of several hosts is made of neighbours.

    `mesh_utils.create_device_mesh` may part a host's devices, which an engine needs side by side.
    """
    corners: dict[int, list[int]] = {}
    for device in devices:
        place = list(getattr(device, "coords", ()))[::-1]
        corners[device.process_index] = min(place, corners.get(device.process_index, place))
    return sorted(devices, key=lambda device: (corners[device.process_index], device.process_index))


def reshaped(mesh: Any, **sizes: int) -> Any:
    """The first devices of a mesh, along other axes. An abstract mesh gives an abstract one."""
    shape, names = tuple(sizes.values()), tuple(sizes)
    if isinstance(mesh, Mesh):
        return Mesh(mesh.devices.flat[: math.prod(shape)].reshape(shape), names)
    return AbstractMesh(shape, names, (AxisType.Auto,) * len(shape), abstract_device=mesh.abstract_device)


def lower(function: Any, mesh: Any, *arguments: Any) -> Any:
    """Lowers a jitted function for the devices of a mesh, which need not exist."""
    with jax.sharding.use_abstract_mesh(abstract := mesh.abstract_mesh):
        return function.trace(*arguments).lower(lowering_platforms=(abstract.abstract_device.platform,))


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


def per_device(function: Callable[..., Any], in_specs: Any, out_specs: Any) -> Callable[..., Any]:
    """`function` sees one device's shards, also within a map over replicas."""
    mesh = jax.sharding.get_abstract_mesh()
    rest = set(mesh.axis_names) - set(mesh.manual_axes)
    return jax.shard_map(function, in_specs=in_specs, out_specs=out_specs, axis_names=rest, check_vma=False)


def take_rows(table: jax.Array, rows: jax.Array) -> jax.Array:
    """From a table whose rows are split as the vocabulary is. Left to XLA, that aborts within a map over replicas."""

    def from_own(own: jax.Array, rows: jax.Array) -> jax.Array:
        rows -= jax.lax.axis_index("tensor") * len(own)
        return own.at[rows].get(mode="fill", fill_value=0, wrap_negative_indices=False)[None]

    mesh = jax.sharding.get_abstract_mesh()
    if mesh.size <= 1 or not (split := partition(mesh, table.shape[:1], ["vocab"]))[0]:
        return table[rows]
    return per_device(from_own, (split, PartitionSpec()), split)(table, rows).sum(axis=0)


def anywhere(flags: jax.Array) -> jax.Array:
    """Whether any is set, on any replica of the program. For a branch or a loop that has collectives in it.

    XLA may give a replica's collective to all devices at once, so replicas that took different ways could deadlock.
    """
    flag = flags.any()
    return jax.lax.pmax(flag.astype(np.int32), "replica") > 0 if is_joint() else flag


def is_joint() -> bool:
    """Whether this is traced within a map over replicas."""
    return "replica" in jax.sharding.get_abstract_mesh().manual_axes


def constrain(x: jax.Array, *axes: str | None) -> jax.Array:
    """Pins an activation's layout under `jax.set_mesh`, and does nothing outside it."""
    mesh = jax.sharding.get_abstract_mesh()
    return x if mesh.empty else jax.lax.with_sharding_constraint(x, partition(mesh, x.shape, axes))
