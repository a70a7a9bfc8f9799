"""The transformer's small parts. They are built abstract: shapes and logical axes first, values later."""

import copy

import jax
import jax.numpy as jnp
from flax import nnx

from jaxplay.platforms import unfused

Dim = tuple[str | None, int]  # A logical axis and its size.


def parameter(*dims: Dim) -> nnx.Param:
    axes, shape = zip(*dims, strict=True)
    return nnx.Param(jax.ShapeDtypeStruct(shape, jnp.float32), axes=axes)


class Linear(nnx.Module):
    """Holds its weight as [out, in], as Hugging Face checkpoints do, until it is `transposed`."""

    def __init__(self, inputs: Dim, outputs: Dim, *, bias: bool = False) -> None:
        self.weight = parameter(outputs, inputs)
        self.bias = parameter(outputs) if bias else None
        self.equation = "...i,oi->...o"

    def transposed(self) -> "Linear":
        """The same function with its weight as [in, out], which a few rows multiply about a third faster."""
        linear = copy.copy(self)
        linear.weight = nnx.Param(self.weight[...].T, axes=self.weight.axes[::-1])
        linear.equation = "...i,io->...o"
        return linear

    def __call__(self, x: jax.Array) -> jax.Array:
        y = jnp.einsum(self.equation, x, self.weight[...].astype(x.dtype))
        y = unfused(y) if "oi" in self.equation else y
        return y if self.bias is None else y + self.bias[...].astype(x.dtype)


class RMSNorm(nnx.Module):
    def __init__(self, size: int, eps: float) -> None:
        self.weight = parameter((None, size))
        self.eps = eps

    def __call__(self, x: jax.Array) -> jax.Array:
        y = x.astype(jnp.float32)
        y *= jax.lax.rsqrt(jnp.mean(y * y, axis=-1, keepdims=True) + self.eps)
        return y.astype(x.dtype) * self.weight[...].astype(x.dtype)


def unembed(
    hidden: jax.Array,  # [..., D]
    head: jax.Array,  # [V, D]
    temperature: jax.Array,  # [...]; 0 leaves the logits unscaled
    vocab_size: int,
) -> jax.Array:  # [..., V] float32
    """The tempered logits that both sampler and learner use. Ids past the tokenizer's `vocab_size` are ruled out."""
    tempered = (hidden / jnp.where(temperature > 0, temperature, 1.0)[..., None]).astype(hidden.dtype)
    logits = jnp.einsum("...d,vd->...v", tempered, head.astype(hidden.dtype), preferred_element_type=jnp.float32)
    return logits if vocab_size >= len(head) else jnp.where(jnp.arange(len(head)) < vocab_size, logits, -jnp.inf)
