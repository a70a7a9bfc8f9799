"""The decoder-only transformer. Attribute names are those of Hugging Face checkpoints, so a path names a tensor.

A model is a pytree and goes through plain `jax.jit` and `jax.grad`. Its layers are stacked along a leading axis,
which training scans over; `unrolled` gives the form that decoding uses.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.sharding import Mesh
from jax.typing import DTypeLike

from jaxplay.mesh import constrain, shardings
from jaxplay.models.config import ModelConfig
from jaxplay.models.layers import Fused, Linear, RMSNorm
from jaxplay.models.rope import Rotation, rotate, rotation

# (scaled queries [..., heads, H], keys and values [..., kv_heads, H], a layer's cache) -> (outputs, its new cache)
Attend = Callable[[jax.Array, jax.Array, jax.Array, Any], tuple[jax.Array, Any]]


class Sublayer(nnx.Module):
    """Projects its input in several ways, and its result in one."""

    INPUTS: ClassVar[tuple[str, ...]]
    OUTPUT: ClassVar[str]

    def project(self, x: jax.Array) -> list[jax.Array]:
        return self.inputs.each(x) if hasattr(self, "inputs") else [getattr(self, name)(x) for name in self.INPUTS]

    def fuse(self, shards: int) -> None:
        self.inputs = Fused([getattr(self, name) for name in self.INPUTS], shards)
        setattr(self, self.OUTPUT, Fused([getattr(self, self.OUTPUT)], 1))
        for name in self.INPUTS:
            delattr(self, name)


class Attention(Sublayer):
    INPUTS, OUTPUT = ("q_proj", "k_proj", "v_proj"), "o_proj"

    def __init__(self, c: ModelConfig) -> None:
        embed, heads, kv = ("embed", c.width), ("heads", c.heads * c.head_dim), ("heads", c.kv_heads * c.head_dim)
        self.q_proj = Linear(embed, heads, bias=c.qkv_bias)
        self.k_proj = Linear(embed, kv, bias=c.qkv_bias)
        self.v_proj = Linear(embed, kv, bias=c.qkv_bias)
        self.o_proj = Linear(heads, embed, bias=c.out_bias)
        self.q_norm = RMSNorm(c.head_dim, c.norm_eps) if c.qk_norm else None
        self.k_norm = RMSNorm(c.head_dim, c.norm_eps) if c.qk_norm else None
        self.head_dim = c.head_dim

    def __call__(self, x: jax.Array, rope: Rotation, attend: Attend, cache: Any) -> tuple[jax.Array, Any]:
        q, k, v = (y.reshape(*x.shape[:-1], -1, self.head_dim) for y in self.project(x))
        if self.q_norm is not None and self.k_norm is not None:
            q, k = self.q_norm(q), self.k_norm(k)
        with jax.named_scope("attention"):
            out, cache = attend(rotate(q, rope) * self.head_dim**-0.5, rotate(k, rope), v, cache)
        return self.o_proj(out.reshape(*x.shape[:-1], -1)), cache


class Mlp(Sublayer):
    INPUTS, OUTPUT = ("gate_proj", "up_proj"), "down_proj"

    def __init__(self, c: ModelConfig) -> None:
        embed, mlp = ("embed", c.width), ("mlp", c.mlp_width)
        self.gate_proj = Linear(embed, mlp, bias=c.mlp_bias)
        self.up_proj = Linear(embed, mlp, bias=c.mlp_bias)
        self.down_proj = Linear(mlp, embed, bias=c.mlp_bias)

    def __call__(self, x: jax.Array) -> jax.Array:
        with jax.named_scope("mlp"):
            gate, up = self.project(x)
            return self.down_proj(jax.nn.silu(gate) * up)


class Block(nnx.Module):
    def __init__(self, c: ModelConfig) -> None:
        self.input_layernorm = RMSNorm(c.width, c.norm_eps)
        self.self_attn = Attention(c)
        self.post_attention_layernorm = RMSNorm(c.width, c.norm_eps)
        self.mlp = Mlp(c)

    def __call__(self, x: jax.Array, rope: Rotation, attend: Attend, cache: Any) -> tuple[jax.Array, Any]:
        attended, cache = self.self_attn(self.input_layernorm(x), rope, attend, cache)
        x += attended
        return x + self.mlp(self.post_attention_layernorm(x)), cache


class Transformer(nnx.Module):
    """`Transformer(config)` holds shapes only. `initialize` and `load_model` give one with values."""

    def __init__(self, config: ModelConfig) -> None:
        embed, vocab = ("embed", config.width), ("vocab", config.vocab_size)

        def stack(p: Any) -> nnx.Param:
            return nnx.Param(jax.ShapeDtypeStruct((config.layers, *p.shape), p.dtype), axes=("layers", *p.axes))

        self.config = config
        self.embed_tokens = Linear(embed, vocab)
        self.layers: Any = _map_nodes(nnx.Param, stack, Block(config))
        self.norm = RMSNorm(config.width, config.norm_eps)
        self.lm_head = None if config.tied else Linear(embed, vocab)

    @property
    def head(self) -> jax.Array:  # [V, D]
        return (self.embed_tokens if self.lm_head is None else self.lm_head).weight[...]

    def __call__(
        self,
        tokens: jax.Array,  # [B, T]
        positions: jax.Array,  # [B, T]
        attend: Attend,
        *,
        dtype: DTypeLike = jnp.float32,
        remat: bool = False,
    ) -> jax.Array:  # [B, T, D]
        """Final hidden states of whole rows, with no cache."""
        rope = rotation(self.config, positions)

        def layer(x: jax.Array, block: Block) -> tuple[jax.Array, None]:
            return block(constrain(x, "batch", None, None), rope, attend, None)

        x = self.embed_tokens.weight[...][tokens].astype(dtype)
        # Even without `remat`, only the projections are kept: the rest is cheaper to recompute than to store.
        policy = None if remat else jax.checkpoint_policies.dots_with_no_batch_dims_saveable
        x, _ = jax.lax.scan(jax.checkpoint(layer, prevent_cse=False, policy=policy), x, self.layers)
        return self.norm(constrain(x, "batch", None, None))

    def unrolled(self, dtype: DTypeLike, shards: int = 1) -> "Transformer":
        """A copy in `dtype` with each layer's weights apart, since a scan would copy them at every decode step."""
        model = jax.tree.map(lambda x: x.astype(dtype), self)

        def layer(i: int, stacked: Block) -> Block:
            block = _map_nodes(nnx.Param, lambda p: nnx.Param(p[i], axes=p.axes[1:]), stacked)
            block.self_attn.fuse(shards)
            block.mlp.fuse(shards)
            return block

        model.layers = nnx.List(layer(i, model.layers) for i in range(self.config.layers))
        return model

    def step(
        self,
        tokens: jax.Array,  # [T]
        positions: jax.Array,  # [T]
        attend: Attend,
        caches: Sequence[Any],  # One a layer.
    ) -> tuple[jax.Array, list[Any]]:  # [T, D], and the new caches
        """Final hidden states of tokens that continue cached sequences. For the unrolled form."""
        rope = rotation(self.config, positions)
        x, written = self.embed_tokens.weight[...][tokens], []
        for block, cache in zip(self.layers, caches, strict=True):
            x, cache = block(x, rope, attend, cache)
            written.append(cache)
        return self.norm(x), written


def _map_nodes(kind: type, function: Callable[[Any], Any], module: Any) -> Any:
    def matches(node: Any) -> bool:
        return isinstance(node, kind)

    return jax.tree.map(lambda node: function(node) if matches(node) else node, module, is_leaf=matches)


def parameter_name(path: Sequence[Any]) -> str:
    """The dotted name of a pytree path, such as `layers.mlp.up_proj.weight`."""
    return jax.tree_util.keystr(tuple(path[:-1]), simple=True, separator=".")


def is_matrix(name: str) -> bool:
    """False for norms and biases."""
    return name.endswith("weight") and not name.endswith("norm.weight")


def initialize(config: ModelConfig, seed: int, mesh: Mesh, std: float = 0.02) -> Transformer:
    """A model with random matrices, unit norms and zero biases."""
    abstract, rng = Transformer(config), np.random.default_rng(seed)

    def draw(path: Sequence[Any], leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        name = parameter_name(path)
        if is_matrix(name):
            return std * rng.standard_normal(leaf.shape, np.float32)
        return np.full(leaf.shape, name.endswith("weight"), np.float32)

    return jax.device_put(jax.tree.map_with_path(draw, abstract), shardings(abstract, mesh))
