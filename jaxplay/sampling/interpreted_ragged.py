"""JAX's ragged paged attention in a form that Pallas's interpreters can run.

The kernel reshapes and bitcasts a reference to its buffer, and stores to part of another under a mask. The
interpreters can do neither. So this is a second instance of JAX's own code, in which those two steps act on loaded
values. JAX itself is left as it is, and a TPU never runs this instance.
"""

import inspect
from dataclasses import dataclass
from types import FunctionType, SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas.ops.tpu.ragged_paged_attention import kernel


@dataclass
class _Loaded:
    """Values that stand for a reference."""

    values: jax.Array

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    def reshape(self, *shape: int) -> "_Loaded":
        return _Loaded(self.values.reshape(shape))

    def bitcast(self, dtype: Any) -> "_Loaded":
        """A TPU packs neighbouring rows into a word, the first in its low bits."""
        rows = self.values.reshape(-1, jnp.dtype(dtype).itemsize // self.dtype.itemsize, self.values.shape[-1])
        return _Loaded(jax.lax.bitcast_convert_type(rows.mT, dtype))

    def __getitem__(self, index: Any) -> jax.Array:
        return self.values[index]


class _PageCopies(kernel.MultiPageAsyncCopyDescriptor):
    def wait(self) -> _Loaded:
        return _Loaded(super().wait()[...])


def _store(ref: Any, values: jax.Array, mask: jax.Array) -> None:
    ref[...] = jnp.where(mask, values, ref[...])


def _instance() -> Any:
    names: dict[str, Any] = vars(kernel) | {
        "MultiPageAsyncCopyDescriptor": _PageCopies,
        "pltpu": SimpleNamespace(**vars(pltpu) | {"store": _store}),
    }
    for name in ("ragged_paged_attention_kernel", "ragged_paged_attention"):
        original = inspect.unwrap(names[name])
        names[name] = FunctionType(original.__code__, names)
        names[name].__kwdefaults__ = original.__kwdefaults__
    return names["ragged_paged_attention"]


interpreted_ragged_attention = _instance()
