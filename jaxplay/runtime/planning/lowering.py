"""Lowers a run's own programs for a TPU slice, at full size. That takes neither a TPU nor its compiler."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
from jax.sharding import AbstractDevice, AbstractMesh, AxisType

from jaxplay.devices.mesh import placed, reshaped
from jaxplay.grpo.jitted_steps import Steps
from jaxplay.grpo.packing import row_lengths
from jaxplay.models import Transformer
from jaxplay.models.lora import abstract_adapter, adapted
from jaxplay.runtime.planning.fitting import Plan
from jaxplay.runtime.planning.memory import holds_base
from jaxplay.sampling.device import Device
from jaxplay.sampling.transfer import Transfer


class Lowered(NamedTuple):
    name: str
    program: Any  # JAX's.
    beside: int  # Bytes on a device that are alive while it runs, and are neither its arguments nor its results.


def abstract_mesh(plan: Plan) -> AbstractMesh:
    hardware, tensor = plan.hardware, plan.settings.mesh.tensor
    device = AbstractDevice(hardware.kind, plan.backend.cores, hardware.platform)
    shape = (hardware.devices // tensor, tensor)
    return AbstractMesh(shape, ("fsdp", "tensor"), (AxisType.Auto,) * 2, abstract_device=device)


def lower_programs(plan: Plan, mesh: Any, every_shape: bool = False) -> Iterator[Lowered]:
    """One at a time. Of a program that comes in several shapes, by default only the largest."""
    settings, model, phases = plan.settings, plan.model, plan.phases

    def beside(phase: str, own: int) -> int:
        return max(0, sum(count for part, count in phases[phase].items() if part != "activations") - own)

    base, lora = placed(Transformer(model), mesh, plan.backend.dtype), settings.lora
    sources = {} if settings.trained_weights else {"": base}
    for is_adapter in sorted({settings.is_adapter(name) for name in settings.trained_weights}):
        shapes = abstract_adapter(model, lora.rank, lora.alpha) if is_adapter else Transformer(model)
        weights: Any = placed(shapes, mesh)
        frozen, suffix = (base, " (adapter)") if is_adapter else (None, "")
        steps, own = Steps(weights, settings.grpo, mesh, model.vocab_size, plan.backend), _bytes(weights)
        reference = base if holds_base(settings, plan.extras) else None
        arguments = {"update": 2 * own + _bytes(frozen), "optimizer": 4 * own, "reference scoring": _bytes(base)}
        for length in row_lengths(settings.grpo.row_tokens)[::-1][: None if every_shape else 1]:
            programs = steps.lower(model, weights, frozen, reference, settings.sampler.replay_routes, length)
            for name, program in programs.items():
                yield Lowered(name + suffix, program, beside("update", arguments.get(name, own + _bytes(frozen))))
        sources[suffix] = adapted(base, weights) if is_adapter else weights

    for number, (checkpoint, engine) in enumerate(plan.engines.items()):
        phase, shape, backend, sizes = f" {number}" * bool(number), engine.model, engine.backend, engine.settings.mesh
        spread = reshaped(mesh, fsdp=mesh.size // sizes.tensor, tensor=sizes.tensor)
        transfer = Transfer(shape, backend.dtype, spread, sizes.sampler_tensor)
        copy, pool = (phases[f"sampling{phase}"][part] for part in ("sampler_weights", "kv_pool"))
        if checkpoint:
            sources = {checkpoint: placed(Transformer(shape), spread, backend.dtype)}
        for suffix, source in sources.items():
            rearrange, gather = transfer.lower(source)
            yield Lowered(f"weight transfer{suffix}", rearrange, beside(f"transfer{phase}", _bytes(source)))
        yield Lowered(f"weight gather{checkpoint}", gather, beside(f"transfer{phase}", _bytes(gather.out_info)))
        own_mesh = transfer.replicas if engine.is_joint else reshaped(mesh, fsdp=1, tensor=sizes.sampler_tensor)
        device = Device(shape, engine.settings.sampler, shape.vocab_size, own_mesh, backend)
        for name, program in device.lower(every_shape):
            yield Lowered(name + checkpoint, program, beside(f"sampling{phase}", copy * (name != "page copy") + pool))


def _bytes(tree: Any) -> int:
    shards = [jax.ShapeDtypeStruct(x.sharding.shard_shape(x.shape), x.dtype) for x in jax.tree.leaves(tree)]
    return sum(shard.size * shard.dtype.itemsize for shard in shards)
