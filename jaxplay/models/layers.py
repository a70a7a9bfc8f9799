"""The transformer's small parts. They are built abstract: shapes and logical axes first, values later."""

import jax
import jax.numpy as jnp
from flax import nnx

Dim = tuple[str | None, int]  # A logical axis and its size.


def parameter(*dims: Dim) -> nnx.Param:
    axes, shape = zip(*dims, strict=True)
    return nnx.Param(jax.ShapeDtypeStruct(shape, jnp.float32), axes=axes)


class Linear(nnx.Module):
    """Holds its weight as [out, in], as Hugging Face checkpoints do."""

    def __init__(self, inputs: Dim, outputs: Dim, *, bias: bool = False) -> None:
        self.weight = parameter(outputs, inputs)
        self.bias = parameter(outputs) if bias else None

    def __call__(self, x: jax.Array) -> jax.Array:
        y = jnp.einsum("...i,oi->...o", x, self.weight[...].astype(x.dtype))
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
    logits = jnp.einsum("...d,vd->...v", hidden, head.astype(hidden.dtype), preferred_element_type=jnp.float32)
    logits /= jnp.where(temperature > 0, temperature, 1.0)[..., None]
    return logits if vocab_size >= len(head) else jnp.where(jnp.arange(len(head)) < vocab_size, logits, -jnp.inf)
