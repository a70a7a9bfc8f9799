"""A mixture of experts in place of the MLP. No token is dropped, and each tensor shard holds some of the experts."""

from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx
from jax.sharding import PartitionSpec

from jaxplay.devices.backend import Backend
from jaxplay.devices.mesh import partition, per_device
from jaxplay.models.config import ModelConfig
from jaxplay.models.grouped_matmul import grouped_matmul
from jaxplay.models.layers import ACTIVATIONS, Linear

# A route is an expert's number plus 1, in a byte. 0 leaves the choice to the router.
MAX_ROUTED_EXPERTS = 255


class Experts(nnx.Module):
    def __init__(self, c: ModelConfig) -> None:
        embed, mlp, stack = ("embed", c.width), (None, c.mlp_width), (("experts", c.experts),)
        self.gate_proj = Linear(embed, mlp, stack=stack)
        self.up_proj = Linear(embed, mlp, stack=stack)
        self.down_proj = Linear(mlp, embed, stack=stack)


class Moe(nnx.Module):
    def __init__(self, c: ModelConfig) -> None:
        self.gate = Linear(("embed", c.width), (None, c.experts))
        self.experts = Experts(c)
        self.active, self.normalize, self.activation = c.active_experts, c.normalize_gates, c.activation

    def __call__(self, x: jax.Array, routes: jax.Array | None, backend: Backend) -> tuple[jax.Array, jax.Array]:
        """The output, and the routes taken ([..., active]). Given routes fix the experts, but not their gates."""
        with jax.named_scope("moe"):
            shares = jax.nn.softmax(self.gate(x).astype(jnp.float32))
            chosen = jax.lax.top_k(jax.lax.stop_gradient(shares), self.active)[1]
            if routes is not None:
                chosen = jnp.where(routes > 0, routes.astype(jnp.int32) - 1, chosen)
            gates = jnp.take_along_axis(shares, chosen, axis=-1)
            if self.normalize:
                gates /= gates.sum(axis=-1, keepdims=True)
            return self._mix(x, chosen, gates, backend), (chosen + 1).astype(jnp.uint8)

    def _mix(self, x: jax.Array, chosen: jax.Array, gates: jax.Array, backend: Backend) -> jax.Array:
        experts, mesh = self.experts, jax.sharding.get_abstract_mesh()
        weights = [p.weight[...].astype(x.dtype) for p in (experts.gate_proj, experts.up_proj, experts.down_proj)]
        mix = partial(_mix_own, self.activation, backend)
        if mesh.empty or mesh.size == 1:
            return mix(x, chosen, gates, weights)

        def shard(x: jax.Array, chosen: jax.Array, gates: jax.Array, weights: list[jax.Array]) -> jax.Array:
            return mix(x, chosen - jax.lax.axis_index("tensor") * len(weights[0]), gates, weights)[None]

        rows = partition(mesh, x.shape[:1], ["batch"])
        specs, parts = (rows, rows, rows, PartitionSpec("tensor")), PartitionSpec("tensor", *rows)
        return per_device(shard, specs, parts)(x, chosen, gates, weights).sum(0)


@partial(jax.jit, static_argnums=(0, 1))  # So that it is traced once and not for every layer.
def _mix_own(
    activation: str, backend: Backend, x: jax.Array, chosen: jax.Array, gates: jax.Array, weights: list[jax.Array]
) -> jax.Array:
    """The part of the output that comes from the experts in `weights`. Choices outside them add nothing."""
    (gate, up, down), count = weights, len(weights[0])
    groups = jnp.where((chosen >= 0) & (chosen < count), chosen, count).reshape(-1)
    order, sizes = jnp.argsort(groups), jnp.sum(groups[:, None] == jnp.arange(count), axis=0, dtype=jnp.int32)
    rows = x.reshape(-1, x.shape[-1])[order // chosen.shape[-1]]
    multiply = partial(grouped_matmul, sizes=sizes, backend=backend)
    hidden = ACTIVATIONS[activation](multiply(rows, gate)) * multiply(rows, up)
    out = multiply(hidden, down).at[jnp.argsort(order)].get(unique_indices=True)
    return (out.reshape(*chosen.shape, -1) * gates[..., None].astype(x.dtype)).sum(axis=-2)
