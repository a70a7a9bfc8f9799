"""The decoder-only transformer. Attribute names are those of Hugging Face checkpoints, so a path names a tensor.

A model is a pytree and goes through plain `jax.jit` and `jax.grad`. Its layers are stacked along a leading axis,
which training scans over; `unrolled` gives the form that decoding uses.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.sharding import Mesh
from jax.typing import DTypeLike

from jaxplay.devices.backend import Backend
from jaxplay.devices.mesh import constrain, shardings, take_rows
from jaxplay.models.config import ModelConfig
from jaxplay.models.layers import ACTIVATIONS, Fused, Linear, RMSNorm
from jaxplay.models.moe import Moe
from jaxplay.models.rope import Rotation, rotate

ATTENTION_RESULTS = "attention"  # Names what attention's gradient needs, so that a backward pass can keep it.


class Window(NamedTuple):
    """Limits a layer's attention to the last `size` tokens, where `on`. In a scan, that is an array."""

    size: int
    positions: jax.Array
    on: jax.Array | bool = True


# (scaled queries [..., heads, H], keys and values [..., kv_heads, H], a layer's cache, its window) -> (outputs, cache)
Attend = Callable[[jax.Array, jax.Array, jax.Array, Any, Window | None], tuple[jax.Array, Any]]


class View(NamedTuple):
    """How a layer looks at the context."""

    rope: Rotation
    attend: Attend
    window: Window | None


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
        self.q_norm = _norm(c, heads[1] if c.qk_norm == "all" else c.head_dim) if c.qk_norm else None
        self.k_norm = _norm(c, kv[1] if c.qk_norm == "all" else c.head_dim) if c.qk_norm else None
        self.head_dim, self.query_scale = c.head_dim, c.query_scale

    def fuse(self, shards: int) -> None:
        """With more shards than key-value heads, each head is repeated."""
        size = len(self.k_proj.weight[...])

        def repeated(x: jax.Array) -> jax.Array:
            heads = x.reshape(-1, self.head_dim, *x.shape[1:])
            return heads.repeat(max(1, shards // len(heads)), axis=0).reshape(-1, *x.shape[1:])

        self.k_proj, self.v_proj = jax.tree.map(repeated, (self.k_proj, self.v_proj))
        if self.k_norm and len(self.k_norm.weight[...]) == size:
            self.k_norm = jax.tree.map(repeated, self.k_norm)
        super().fuse(shards)

    def __call__(self, x: jax.Array, view: View, cache: Any) -> tuple[jax.Array, Any]:
        def heads(y: jax.Array, norm: RMSNorm | None) -> jax.Array:
            y = y if norm is None else norm(y.reshape(*x.shape[:-1], -1, len(norm.weight[...])))
            return y.reshape(*x.shape[:-1], -1, self.head_dim)

        q, k, v = map(heads, self.project(x), (self.q_norm, self.k_norm, None))
        with jax.named_scope("attention"):
            out, cache = view.attend(
                rotate(q, view.rope) * self.query_scale, rotate(k, view.rope), v, cache, view.window
            )
        return self.o_proj(out.reshape(*x.shape[:-1], -1)), cache


class Mlp(Sublayer):
    INPUTS, OUTPUT = ("gate_proj", "up_proj"), "down_proj"

    def __init__(self, c: ModelConfig) -> None:
        embed, mlp = ("embed", c.width), ("mlp", c.mlp_width)
        self.gate_proj = Linear(embed, mlp, bias=c.mlp_bias)
        self.up_proj = Linear(embed, mlp, bias=c.mlp_bias)
        self.down_proj = Linear(mlp, embed, bias=c.mlp_bias)
        self.activation = c.activation

    def __call__(self, x: jax.Array, routes: None, backend: Backend) -> tuple[jax.Array, None]:
        with jax.named_scope("mlp"):
            gate, up = self.project(x)
            return self.down_proj(ACTIVATIONS[self.activation](gate) * up), None


class Block(nnx.Module):
    def __init__(self, c: ModelConfig) -> None:
        self.self_attn = Attention(c)
        self.mlp: Any = Moe(c) if c.experts else Mlp(c)
        self.norms = c.norms
        for name in filter(None, c.norms):
            setattr(self, name, _norm(c, c.width))

    def __call__(
        self, x: jax.Array, view: View, cache: Any, routes: Any, backend: Backend
    ) -> tuple[jax.Array, Any, Any]:
        """The output, the new cache, and the routes to the experts if there are any."""

        def norm(name: str | None, y: jax.Array) -> jax.Array:
            return getattr(self, name)(y) if name else y

        attended, cache = self.self_attn(norm(self.norms.before_attention, x), view, cache)
        x += norm(self.norms.after_attention, attended)
        mixed, routes = self.mlp(norm(self.norms.before_mlp, x), routes, backend)
        return x + norm(self.norms.after_mlp, mixed), cache, routes


class Transformer(nnx.Module):
    """`Transformer(config)` holds shapes only. `initialize` and `load_model` give one with values."""

    def __init__(self, config: ModelConfig) -> None:
        embed, vocab = ("embed", config.width), ("vocab", config.vocab_size)

        def stack(p: Any) -> nnx.Param:
            return nnx.Param(jax.ShapeDtypeStruct((config.layers, *p.shape), p.dtype), axes=("layers", *p.axes))

        self.config = config
        self.embed_tokens = Linear(embed, vocab)
        self.layers: Any = _map_nodes(nnx.Param, stack, Block(config))
        self.norm = _norm(config, config.width)
        self.lm_head = None if config.tied else Linear(embed, vocab)

    @property
    def head(self) -> jax.Array:  # [V, D]
        return (self.embed_tokens if self.lm_head is None else self.lm_head).weight[...]

    def __call__(
        self,
        tokens: jax.Array,  # [B, T]
        positions: jax.Array,  # [B, T]
        attend: Attend,
        backend: Backend,
        *,
        remat: bool = False,
        routes: jax.Array | None = None,  # [B, T, layers, active experts]
    ) -> jax.Array:  # [B, T, D]
        """Final hidden states of whole rows, with no cache."""
        full, windowed = self._views(positions, attend)

        def layer(x: jax.Array, own: tuple[Block, jax.Array, Any]) -> tuple[jax.Array, None]:
            (block, on, routes), view = own, full
            if windowed.window:
                rope = jax.tree.map(partial(jnp.where, on), windowed.rope, full.rope)
                view = View(rope, attend, windowed.window._replace(on=on))
            x = block(constrain(x, "batch", None, None), view, None, routes, backend)[0]
            return constrain(x, "batch", "length", None), None  # Split further, since every layer's input is kept.

        # Even without `remat`, only projections and attention are kept: the rest is cheaper to recompute than to store.
        policies = jax.checkpoint_policies
        kept = policies.dots_with_no_batch_dims_saveable, policies.save_only_these_names(ATTENTION_RESULTS)
        policy = None if remat else policies.save_from_both_policies(*kept)
        layers = (self.layers, jnp.array(self.config.windowed), None if routes is None else jnp.moveaxis(routes, 2, 0))
        x = (
            constrain(self.embed_tokens.weight[...], "vocab", None)[tokens].astype(backend.dtype)
            * self.config.embed_scale
        )
        x = constrain(x, "batch", "length", None)
        x, _ = jax.lax.scan(jax.checkpoint(layer, prevent_cse=False, policy=policy), x, layers)
        return self.norm(constrain(x, "batch", None, None))

    def merged(self) -> "Transformer":
        """With any adapter folded into the weights."""
        return _map_nodes(Linear, Linear.merged, self)

    def layer(self, index: jax.Array | int, dtype: DTypeLike, shards: int) -> Block:
        """One layer for decoding: merged, in `dtype`, and with its projections fused."""
        block = _map_nodes(nnx.Param, lambda p: nnx.Param(p[...][index], axes=p.axes[1:]), self.layers)
        block = jax.tree.map(lambda x: x.astype(dtype), _map_nodes(Linear, Linear.merged, block))
        for sublayer in (block.self_attn, block.mlp):
            if isinstance(sublayer, Sublayer):
                sublayer.fuse(shards)
        return block

    def unrolled(self, layers: Iterable[Block]) -> "Transformer":
        """With these in place of the stacked layers, which a scan would copy at every step of decoding."""
        model = jax.tree.map(lambda x: x, self)
        model.layers = nnx.List(layers)
        return model

    def step(
        self,
        tokens: jax.Array,  # [T]
        positions: jax.Array,  # [T]
        attend: Attend,
        caches: Sequence[Any],  # One a layer.
        backend: Backend,
    ) -> tuple[jax.Array, list[Any], list[Any]]:  # [T, D], and each layer's new cache and routes
        """Final hidden states of tokens that continue cached sequences. For the unrolled form."""
        views, written, routes = self._views(positions, attend), [], []
        x = take_rows(self.embed_tokens.weight[...], tokens) * self.config.embed_scale

        @partial(jax.jit, static_argnums=0)  # So that it is traced once and not for every layer.
        def layer(windowed: bool, block: Block, x: jax.Array, cache: Any) -> tuple[jax.Array, Any, Any]:
            return block(x, views[windowed], cache, None, backend)

        for block, windowed, cache in zip(self.layers, self.config.windowed, caches, strict=True):
            x, cache, taken = layer(windowed, block, x, cache)
            written.append(cache)
            routes.append(taken)
        return self.norm(x), written, routes

    def _views(self, positions: jax.Array, attend: Attend) -> tuple[View, View]:
        """Of a layer that sees the whole context, and of a windowed one."""
        c = self.config
        window = Window(c.window, positions) if c.window else None
        full, near = (rope.rotation(c.head_dim, positions) for rope in (c.rope, c.window_rope))
        return View(full, attend, None), View(near, attend, window)


def _norm(config: ModelConfig, size: int) -> RMSNorm:
    return RMSNorm(size, config.norm_eps, config.norm_offset)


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
        return np.full(leaf.shape, 1 - config.norm_offset if name.endswith("weight") else 0, np.float32)

    return jax.device_put(jax.tree.map_with_path(draw, abstract), shardings(abstract, mesh))
