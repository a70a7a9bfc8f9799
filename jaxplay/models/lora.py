"""Low-rank adapters on a frozen model (Hu et al. 2021, arXiv:2106.09685)."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jaxplay.devices.mesh import shardings
from jaxplay.models.config import ModelConfig
from jaxplay.models.layers import Linear, LowRank
from jaxplay.models.transformer import Sublayer, Transformer, parameter_name

Adapter = dict[str, LowRank]  # By the projection's place in a layer, such as "self_attn.q_proj". Stacked over layers.


def abstract_adapter(config: ModelConfig, rank: int, alpha: float) -> Adapter:
    """For every projection of attention and of a dense MLP. Experts and their router stay frozen."""
    return {name: LowRank(linear, rank, alpha / rank) for name, linear in _projections(Transformer(config))}


def initialize_adapter(abstract: Adapter, seed: int, mesh: Mesh) -> Adapter:
    """Starts as no change: A is uniform, as PEFT draws it, and B is 0."""
    rng = np.random.default_rng(seed)

    def draw(path: Sequence[Any], leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        bound = leaf.shape[-1] ** -0.5 * ("lora_A" in parameter_name(path))
        return rng.uniform(-bound, bound, leaf.shape).astype(np.float32)

    return jax.device_put(jax.tree.map_with_path(draw, abstract), shardings(abstract, mesh))


def adapted(base: Transformer, adapter: Adapter) -> Transformer:
    """Shares the arrays of both."""
    model = jax.tree.map(lambda x: x, base)
    for name, linear in _projections(model):
        linear.lora = adapter[name]
    return model


def _projections(model: Transformer) -> Iterator[tuple[str, Linear]]:
    for part in ("self_attn", "mlp"):
        if isinstance(sublayer := getattr(model.layers, part), Sublayer):
            for name in (*sublayer.INPUTS, sublayer.OUTPUT):
                yield f"{part}.{name}", getattr(sublayer, name)
