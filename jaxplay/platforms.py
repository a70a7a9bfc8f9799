"""Every choice that depends on the kind of device. None changes a result beyond rounding."""

import time
from functools import cache
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxplay.tpus import CHIPS

Tree = TypeVar("Tree")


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


@cache
def peak_flops() -> float:
    """One device's peak a second: the published figure for a TPU, and otherwise a large matmul's measured rate."""
    for chip in CHIPS.values():
        if chip.device_kind == jax.local_devices()[0].device_kind:
            return chip.flops
    size, dtype = (1024, np.float32) if on_cpu() else (8192, jnp.bfloat16)
    x, square, seconds = jax.device_put(np.ones((size, size), dtype)), jax.jit(lambda x: x @ x), []
    for _ in range(5):
        started = time.perf_counter()
        square(x).block_until_ready()
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)
