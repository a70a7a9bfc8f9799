"""The transformer's small parts. They are built abstract: shapes and logical axes first, values later."""

import itertools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike

from jaxplay.devices.platforms import on_cpu, unfused

Dim = tuple[str | None, int]  # A logical axis and its size.
FEW_ROWS = 128
ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {"silu": jax.nn.silu, "gelu_pytorch_tanh": jax.nn.gelu}


def parameter(*dims: Dim) -> nnx.Param:
    axes, shape = zip(*dims, strict=True)
    return nnx.Param(jax.ShapeDtypeStruct(shape, jnp.float32), axes=axes)


def product(x: jax.Array, weight: jax.Array, dtype: DTypeLike | None = None) -> jax.Array:  # [..., in], [out, in]
    """A CPU repacks the right factor of each product, so a few rows go there, and the weights on the left."""
    if on_cpu() and x.ndim == 2 and len(x) <= FEW_ROWS:
        return unfused(jnp.matmul(weight, unfused(x.T), preferred_element_type=dtype)).T
    return jnp.einsum("...i,oi->...o", x, weight, preferred_element_type=dtype)


class Linear(nnx.Module):
    """Holds its weight as [out, in], as Hugging Face checkpoints do. `stack` puts dimensions in front of those."""

    lora: "LowRank"  # Only in an adapted model.

    def __init__(self, inputs: Dim, outputs: Dim, *, bias: bool = False, stack: Sequence[Dim] = ()) -> None:
        self.weight = parameter(*stack, outputs, inputs)
        self.bias = parameter(*stack, outputs) if bias else None

    def __call__(self, x: jax.Array) -> jax.Array:
        y = unfused(jnp.einsum("...i,oi->...o", x, self.weight[...].astype(x.dtype)))
        if hasattr(self, "lora"):
            y += self.lora.lora_B(self.lora.lora_A(x) * self.lora.scale)
        return y if self.bias is None else y + self.bias[...].astype(x.dtype)

    def merged(self) -> "Linear":
        """A copy with any adapter folded into the weight, which is then float32."""
        copy = jax.tree.map(lambda x: x, self)
        if hasattr(self, "lora"):
            change = jnp.matmul(self.lora.lora_B.weight[...], self.lora.lora_A.weight[...], precision="highest")
            copy.weight = nnx.Param(self.weight[...] + self.lora.scale * change, axes=self.weight.axes)
            del copy.lora
        return copy


class LowRank(nnx.Module):
    """Adds scale * B A to a linear layer. The names are PEFT's."""

    def __init__(self, linear: Linear, rank: int, scale: float) -> None:
        *stack, outputs, inputs = zip(linear.weight.axes, linear.weight.shape, strict=True)
        self.lora_A = Linear(inputs, (None, rank), stack=stack)
        self.lora_B = Linear((None, rank), outputs, stack=stack)
        self.scale = scale


class Fused(nnx.Module):
    """Linear layers of one input, as one matrix, which decodes faster.

    The outputs go shard by shard, so that each tensor shard holds its own part of every layer.
    """

    def __init__(self, linears: Sequence[Linear], shards: int) -> None:
        def join(arrays: list[jax.Array]) -> jax.Array:
            parts = [x.reshape(shards, -1, *x.shape[1:]) for x in arrays]
            return jnp.concatenate(parts, axis=1).reshape(-1, *arrays[0].shape[1:])

        sizes, axes = [len(linear.weight[...]) for linear in linears], linears[0].weight.axes
        shards = math.gcd(shards, *sizes)
        biases = [linear.bias[...] for linear in linears if linear.bias is not None]
        self.weight = nnx.Param(join([linear.weight[...] for linear in linears]), axes=axes)
        self.bias = nnx.Param(join(biases), axes=axes[:1]) if biases else None
        self.shards, self.ends = shards, tuple(itertools.accumulate(size // shards for size in sizes))

    def __call__(self, x: jax.Array) -> jax.Array:
        y = product(x, self.weight[...])
        return y if self.bias is None else y + self.bias[...]

    def each(self, x: jax.Array) -> list[jax.Array]:
        parts = jnp.split(self(x).reshape(*x.shape[:-1], self.shards, -1), self.ends[:-1], axis=-1)
        return [part.reshape(*x.shape[:-1], -1) for part in parts]


class RMSNorm(nnx.Module):
    def __init__(self, size: int, eps: float, offset: float) -> None:
        self.weight = parameter((None, size))
        self.eps, self.offset = eps, offset

    def __call__(self, x: jax.Array) -> jax.Array:
        y = x.astype(jnp.float32)
        y *= jax.lax.rsqrt(jnp.mean(y * y, axis=-1, keepdims=True) + self.eps)
        weight = self.weight[...].astype(x.dtype)
        return (
            (y * (weight.astype(y.dtype) + self.offset)).astype(x.dtype) if self.offset else y.astype(x.dtype) * weight
        )


def unembed(
    hidden: jax.Array,  # [..., D]
    head: jax.Array,  # [V, D]
    temperature: jax.Array,  # [...]; 0 leaves the logits unscaled
    vocab_size: int,
) -> jax.Array:  # [..., V] float32
    """The tempered logits that both sampler and learner use. Ids past the tokenizer's `vocab_size` are ruled out."""
    tempered = (hidden / jnp.where(temperature > 0, temperature, 1.0)[..., None]).astype(hidden.dtype)
    logits = product(tempered, head.astype(hidden.dtype), jnp.float32)
    return logits if vocab_size >= len(head) else jnp.where(jnp.arange(len(head)) < vocab_size, logits, -jnp.inf)
