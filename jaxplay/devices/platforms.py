"""The device that compiles and runs a program, whatever backend the program was built for."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.compilation_cache import compilation_cache

from jaxplay.devices.tpus import chip_of

Tree = TypeVar("Tree")

_uncached, _uncached_lock = 0, threading.Lock()


def on_cpu() -> bool:
    """Goes by the mesh in force, which under `jaxplay plan` is not this machine's."""
    device = jax.sharding.get_abstract_mesh().abstract_device
    return (device.platform if device else jax.default_backend()) == "cpu"


def cache_compilations(folder: str, most_bytes: int = -1) -> None:
    """A cache that the user has given JAX comes first. A limit needs a folder on a disk."""
    # On several CPUs only the leader would hit the cache, and a loaded program orders its collectives unlike a new one.
    if folder == "off" or (jax.process_count() > 1 and on_cpu()):
        jax.config.update("jax_enable_compilation_cache", False)
    compilation_cache.reset_cache()
    if folder != "off" and not os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        compilation_cache.set_cache_dir(folder)
        jax.config.update("jax_compilation_cache_max_size", most_bytes)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@contextlib.contextmanager
def uncached() -> Iterator[None]:
    """What any thread compiles meanwhile is not written to the cache."""

    def count(change: int) -> None:
        global _uncached
        with _uncached_lock:
            _uncached += change
            jax.config.update("jax_persistent_cache_min_compile_time_secs", math.inf if _uncached else 0)

    count(1)
    try:
        yield
    finally:
        count(-1)


def unfused(x: Tree) -> Tree:
    """On a CPU, computes `x` and its gradient on their own.

    XLA would fuse them into the gather or transpose that follows, and such a loop is not vectorised.
    """
    return jax.lax.optimization_barrier(x) if on_cpu() else x


@cache
def peak_flops() -> float:
    """One device's peak a second: the published metric for a TPU, and otherwise a large matmul's measured rate."""
    if chip := chip_of(jax.local_devices()[0].device_kind):
        return chip.flops
    size, dtype = (1024, np.float32) if on_cpu() else (8192, jnp.bfloat16)
    return 2 * size**3 / least_seconds(lambda x: x @ x, jax.device_put(np.ones((size, size), dtype)))


def least_seconds(function: Callable[[jax.Array], jax.Array], x: jax.Array) -> float:
    compiled, seconds = jax.jit(function), []
    for _ in range(5):
        started = time.perf_counter()
        compiled(x).block_until_ready()
        seconds.append(time.perf_counter() - started)
    return min(seconds)
