"""Compiles a run's own programs with the real TPU compiler, which needs no TPU."""

import importlib.util
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
from jax.experimental import topologies

from jaxplay.devices.mesh import make_mesh
from jaxplay.devices.tpus import Slice
from jaxplay.errors import UserError
from jaxplay.runtime.planning.fitting import Plan
from jaxplay.runtime.planning.lowering import lower_programs

# Without these, libtpu asks a cloud metadata server which TPU it is on, and takes a lock on it.
OFFLINE = {
    "TPU_SKIP_MDS_QUERY": "1",
    "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0",
    "TPU_LOG_DIR": "disabled",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
}


@dataclass(frozen=True)
class Compiled:
    name: str
    peak: int | None  # Bytes on a device, with what else is alive then. None: the compiler refused it as too large.
    program: Any  # JAX's, or the compiler's complaint.


def compile_programs(plan: Plan, size: Slice) -> Iterator[Compiled]:
    """The largest shape of each program, one at a time."""
    for name, lowered, beside in lower_programs(plan, make_mesh(plan.settings.mesh.tensor, _devices(size))):
        try:
            program = lowered.compile()
        except jax.errors.JaxRuntimeError as error:
            complaint = re.sub(r"\s+", " ", str(error))[:300]
            if "RESOURCE_EXHAUSTED" not in complaint:
                raise UserError(f"The TPU compiler refuses the {name}: {complaint}") from error
            yield Compiled(name, None, complaint)
            continue
        yield Compiled(name, program.memory_analysis().peak_memory_in_bytes + beside, program)


def _devices(size: Slice) -> list[Any]:
    if importlib.util.find_spec("libtpu") is None:
        raise UserError("--compile needs the TPU compiler. Install jaxplay with its extra: pip install '.[tpu]'")
    for name, value in OFFLINE.items():
        os.environ.setdefault(name, value)
    options: dict[str, Any] = {"chip_config_name": "megacore"} if size.generation == "v4" else {}
    if size.hardware.devices_per_host != 4:
        options["chips_per_host_bounds"] = (2, 4, 1) if size.chips == 8 else (1, 1, 1)
    return topologies.get_topology_desc(size.topology, "tpu", **options).devices
