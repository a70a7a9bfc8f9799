"""Stands simulated CPU devices in for a TPU slice."""

import os
from dataclasses import replace

import jax
from jax.experimental.pallas import tpu as pltpu

from jaxplay.devices.tpus import GIB, Hardware, Slice
from jaxplay.errors import UserError

# The devices share a few cores, so one may reach a collective long after another. XLA would abort after 40 seconds.
_PATIENCE = " ".join(f"--xla_cpu_collective_call_{step}_timeout_seconds=86400" for step in ("warn_stuck", "terminate"))


def emulate(size: Slice) -> Hardware:
    """Gives this process a CPU device for each chip, and has kernels interpreted. JAX must not have started yet."""
    os.environ["XLA_FLAGS"] = f"{_PATIENCE} {os.environ.get('XLA_FLAGS', '')}"
    jax.config.update("jax_platforms", "cpu")
    try:
        jax.config.update("jax_num_cpu_devices", size.chips)
    except RuntimeError:
        raise UserError(f"{size} cannot be emulated, since JAX has already started in this process.") from None
    pltpu.set_tpu_interpret_mode(True)  # type: ignore[arg-type]  # True is the plain interpreter, which is the faster.
    return replace(size.hardware, emulated=True)


def require_memory(peak: int, hardware: Hardware) -> None:
    """This machine holds what all the chips would, each `peak` bytes at most."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if peak * hardware.devices > memory:
        raise UserError(
            f"Emulating these {hardware.devices} chips takes about {peak * hardware.devices / GIB:.0f} GiB, but this "
            f"machine has {memory / GIB:.0f}. Take a smaller model or slice, or lower sampler.max_context, "
            "sampler.max_sequences or grpo.rows_per_device. `jaxplay plan --lower` checks a run at full size."
        )
