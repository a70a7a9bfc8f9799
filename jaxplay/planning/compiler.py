"""Compiles a run's own programs with the real TPU compiler, which needs no TPU."""

import importlib.util
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import topologies

from jaxplay.errors import UserError
from jaxplay.grpo.steps import Steps
from jaxplay.mesh import make_mesh, placed
from jaxplay.models import Transformer
from jaxplay.models.lora import abstract_adapter, adapted
from jaxplay.planning.fitting import Plan
from jaxplay.planning.memory import holds_base
from jaxplay.sampling.device import Device
from jaxplay.sampling.transfer import Transfer
from jaxplay.tpus import Slice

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
    phases = plan.phases
    for name, phase, lowered, arguments in _lower(plan, size):
        try:
            program = lowered.compile()
        except jax.errors.JaxRuntimeError as error:
            complaint = re.sub(r"\s+", " ", str(error))[:300]
            if "RESOURCE_EXHAUSTED" not in complaint:
                raise UserError(f"The TPU compiler refuses the {name}: {complaint}") from error
            yield Compiled(name, None, complaint)
            continue
        others = sum(count for part, count in phases[phase].items() if part != "activations") - arguments
        yield Compiled(name, program.memory_analysis().peak_memory_in_bytes + max(0, others), program)


def _lower(plan: Plan, size: Slice) -> Iterator[tuple[str, str, Any, int]]:
    """Each program with its phase, and how many of the phase's bytes are its own arguments or results."""
    settings, model, dtype = plan.settings, plan.model, jnp.dtype(plan.settings.model.dtype)
    mesh, phases = make_mesh(settings.mesh.tensor, _devices(size)), plan.phases
    base, lora = placed(Transformer(model), mesh, dtype), settings.lora
    transfer = Transfer(model, dtype, mesh, settings.mesh.sampler_tensor)
    copy = phases["sampling"]["sampler_weights"]

    for is_adapter in sorted({settings.is_adapter(name) for name in settings.trained_weights}):
        weights: Any = placed(
            abstract_adapter(model, lora.rank, lora.alpha) if is_adapter else Transformer(model), mesh
        )
        frozen, suffix = (base, " (adapter)") if is_adapter else (None, "")
        own, steps = _bytes(weights), Steps(weights, settings.grpo, mesh, model.vocab_size, dtype)
        lowered = steps.lower(
            model, weights, frozen, base if holds_base(settings) else None, settings.sampler.replay_routes
        )
        yield f"update{suffix}", "update", lowered["accumulate"], 2 * own + _bytes(frozen)
        yield f"optimizer{suffix}", "update", lowered["apply"], 4 * own
        source = adapted(base, weights) if is_adapter else weights
        rearrange, gather = transfer.lower(source)
        yield f"weight transfer{suffix}", "transfer", rearrange, _bytes(source) + copy
    yield "weight gather", "transfer", gather, _bytes(gather.out_info)

    device = Device(
        model, settings.sampler, model.vocab_size, transfer.meshes(mesh.devices.flat[-1].process_index)[-1], dtype
    )
    for name, program in device.lower():
        yield name, "sampling", program, copy * (name != "page copy") + phases["sampling"]["kv_pool"]


def _bytes(tree: Any) -> int:
    shards = [jax.ShapeDtypeStruct(x.sharding.shard_shape(x.shape), x.dtype) for x in jax.tree.leaves(tree)]
    return sum(shard.size * shard.dtype.itemsize for shard in shards)


def _devices(size: Slice) -> list[Any]:
    if importlib.util.find_spec("libtpu") is None:
        raise UserError("--compile needs the TPU compiler. Install jaxplay with its extra: pip install '.[tpu]'")
    for name, value in OFFLINE.items():
        os.environ.setdefault(name, value)
    options: dict[str, Any] = {"chip_config_name": "megacore"} if size.generation == "v4" else {}
    if size.hardware.devices_per_host != 4:
        options["chips_per_host_bounds"] = (2, 4, 1) if size.chips == 8 else (1, 1, 1)
    return topologies.get_topology_desc(size.topology, "tpu", **options).devices
