"""Every choice that depends on the kind of device. Nothing here changes a result."""

import time
from functools import cache
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

Tree = TypeVar("Tree")

# In bfloat16, from cloud.google.com/tpu/docs.
TPU_FLOPS = {"TPU v4": 275e12, "TPU v5 lite": 197e12, "TPU v5": 459e12, "TPU v6 lite": 918e12}


def platform() -> str:
    """Of the mesh in force, which under `jaxplay plan` is not this machine's."""
    device = jax.sharding.get_abstract_mesh().abstract_device
    return device.platform if device else jax.default_backend()


def on_cpu() -> bool:
    return platform() == "cpu"


def use_kernels() -> bool:
    """Whether Pallas kernels take the shapes that they can. XLA takes the rest."""
    return platform() == "tpu"


def unfused(x: Tree) -> Tree:
    """On a CPU, computes `x` and its gradient on their own.

    XLA would fuse them into the gather or transpose that follows, and such a loop is not vectorised.
    """
    return jax.lax.optimization_barrier(x) if on_cpu() else x


def activation_budget() -> int:
    """Bytes of activations that a device may keep for the backward pass, in place of recomputing them."""
    memory = jax.local_devices()[0].memory_stats()
    return memory["bytes_limit"] // 8 if memory else 2**30


@cache
def peak_flops() -> float:
    """One device's peak a second: the published figure for a TPU, and otherwise a large matmul's measured rate."""
    if (kind := jax.local_devices()[0].device_kind) in TPU_FLOPS:
        return TPU_FLOPS[kind]
    size, dtype = (1024, np.float32) if on_cpu() else (8192, jnp.bfloat16)
    x, square, seconds = jax.device_put(np.ones((size, size), dtype)), jax.jit(lambda x: x @ x), []
    for _ in range(5):
        started = time.perf_counter()
        square(x).block_until_ready()
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)
