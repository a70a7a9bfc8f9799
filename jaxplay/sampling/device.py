"""The engine's side of the device: the sampler's weights, the KV pool and the compiled programs."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike

from jaxplay.mesh import partition, shardings
from jaxplay.models import ModelConfig, Transformer
from jaxplay.sampling import programs
from jaxplay.sampling.paged_attention import LayerCache
from jaxplay.sampling.programs import DecodeBatch, PrefillBatch, Sampled
from jaxplay.sampling.settings import SamplerConfig


class Device:
    """Every call only queues work, and returns before the device has done it."""

    def __init__(
        self, model: ModelConfig, config: SamplerConfig, vocab_size: int, mesh: Mesh, dtype: DTypeLike
    ) -> None:
        unrolled = jax.eval_shape(lambda stacked: stacked.unrolled(dtype, mesh.shape["tensor"]), Transformer(model))
        # Weights travel as a flat list: flattening the modules anew would cost milliseconds at every dispatch.
        structure: Any
        self._layout, structure = jax.tree.flatten(shardings(unrolled, mesh))
        shape = (model.kv_heads, config.pool_pages + 1, config.page_size, model.head_dim)
        pool = NamedSharding(mesh, partition(mesh, shape, ("heads", None, None, None)))
        whole = NamedSharding(mesh, PartitionSpec())

        def unroll(stacked: Transformer) -> list[jax.Array]:
            return jax.tree.leaves(stacked.unrolled(dtype, mesh.shape["tensor"]))

        def allocate() -> tuple[list[LayerCache], jax.Array]:
            cache = [(jnp.zeros(shape, dtype), jnp.zeros(shape, dtype)) for _ in range(model.layers)]
            return cache, jnp.zeros(config.max_sequences, jnp.int32)

        def prefill(weights: list[jax.Array], cache: list[LayerCache], batch: PrefillBatch) -> list[LayerCache]:
            return programs.prefill(structure.unflatten(weights), cache, batch, mesh)

        def decode(weights: list[jax.Array], cache: list[LayerCache], latest: jax.Array, batch: DecodeBatch) -> Any:
            model = structure.unflatten(weights)
            return programs.decode(
                model, cache, latest, batch, mesh, max_steps=config.decode_steps, vocab_size=vocab_size
            )

        self._unroll = jax.jit(unroll)
        self._allocate = jax.jit(allocate, out_shardings=(pool, whole))
        self._copy = jax.jit(programs.copy_pages, donate_argnums=0, out_shardings=pool)
        self._prefill = jax.jit(prefill, donate_argnums=1, out_shardings=pool)
        self._decode = jax.jit(decode, donate_argnums=1, out_shardings=(pool, whole, whole))
        self.unload()

    @property
    def loaded(self) -> bool:
        return bool(self._weights)

    def load(self, model: Transformer) -> None:
        self.unload()
        self._weights = jax.device_put(self._unroll(model), self._layout)
        self._cache, self._latest = jax.block_until_ready(self._allocate())

    def unload(self) -> None:
        self._weights, self._cache, self._latest = [], [], None

    def copy(self, sources: Any, targets: Any) -> None:
        self._cache = self._copy(self._cache, sources, targets)

    def prefill(self, batch: PrefillBatch) -> None:
        self._cache = self._prefill(self._weights, self._cache, batch)

    def decode(self, batch: DecodeBatch) -> Sampled:
        self._cache, self._latest, sampled = self._decode(self._weights, self._cache, self._latest, batch)
        return sampled
