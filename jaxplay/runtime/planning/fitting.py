"""Chooses the mesh, the microbatch and the KV pool wherever a config leaves them open."""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax

from jaxplay.devices.backend import Backend
from jaxplay.devices.tpus import GIB, Hardware, Slice
from jaxplay.errors import UserError
from jaxplay.models import ModelConfig
from jaxplay.runtime.planning.backends import choose_backend
from jaxplay.runtime.planning.memory import NO_EXTRAS, Extras, Parts, estimate, page_bytes
from jaxplay.runtime.settings import MeshSettings, Settings
from jaxplay.sampling import SamplerConfig

FILL = 0.88  # Of a device's memory. The rest is for the estimate's error and for fragmentation.
CPU_MICROBATCH_TOKENS = 1024  # With fewer, much of the time goes to reading and writing the gradient.
MICROBATCH_TOKENS = 8192  # On one device. With fewer, gathering the weights takes longer than using them.
SLOTS_A_DEVICE, MOST_SLOTS = 64, 256  # Of a copy of the weights. With more, arithmetic bounds a step.
EXPERT_SHARDS = 8  # Reading experts takes so long that repeating key-value heads pays, up to this.
SLOW_ON_A_CPU = 10**7  # Layers by widths. A dispatch then costs little beside the steps that run on past a stop.
JOINT_STEPS = 24  # In a dispatch over all hosts, whose planning the devices wait for.


@dataclass(frozen=True)
class Plan:
    settings: Settings  # With nothing left open.
    model: ModelConfig
    hardware: Hardware
    outside_models: tuple[ModelConfig, ...] = ()  # Of `settings.outside_checkpoints`.
    extras: Extras = NO_EXTRAS

    @property
    def backend(self) -> Backend:
        return choose_backend(self.settings, self.model, self.hardware)

    @property
    def is_joint(self) -> bool:
        """Whether one program over all hosts runs every copy of the weights."""
        return self.settings.mesh.sampler_tensor > self.hardware.most_engine_devices

    @property
    def kernels(self) -> dict[str, str]:
        """From each use to its kernel's name, or "xla"."""
        uses = {"training attention": self.backend.training_attention} if self.settings.trained_weights else {}
        for name, plan in self.engines.items():
            uses |= dict.fromkeys((f"prefill attention{name}", f"decode attention{name}"), plan.backend.paged_attention)
            uses |= {f"experts{name}": plan.backend.experts} if plan.model.experts else {}
        return uses

    @property
    def engines(self) -> dict[str, "Plan"]:
        """This plan and each outside checkpoint's, by what is added to the names of their programs."""
        return {"": self} | {
            f" (outside checkpoint {n})": self.for_checkpoint(checkpoint)
            for n, checkpoint in enumerate(self.outside_models, 1)
        }

    @property
    def phases(self) -> dict[str, Parts]:
        outside_models = [(self.for_checkpoint(checkpoint).settings, checkpoint) for checkpoint in self.outside_models]
        return estimate(self.settings, self.model, self.hardware.devices, outside_models, self.extras)

    def for_checkpoint(self, checkpoint: ModelConfig) -> "Plan":
        """Of its engines: our settings, with as much of the KV pool as fits."""
        ours, sampler = self.settings, replace(self.settings.sampler, replay_routes=False)
        tensor = math.gcd(checkpoint.most_tensor_shards, ours.mesh.sampler_tensor)
        theirs = replace(ours, mesh=MeshSettings(tensor, tensor), sampler=sampler)
        if self.hardware.memory is None:
            return Plan(theirs, checkpoint, self.hardware)
        phases = estimate(
            ours, self.model, self.hardware.devices, [(theirs, each) for each in self.outside_models], self.extras
        )
        excess = (
            sum(phases[f"sampling {self.outside_models.index(checkpoint) + 1}"].values()) - FILL * self.hardware.memory
        )
        pages = max(
            sampler.pages_per_sequence, sampler.pool_pages - math.ceil(max(0, excess) / page_bytes(theirs, checkpoint))
        )
        return Plan(replace(theirs, sampler=replace(sampler, num_pages=pages)), checkpoint, self.hardware)

    @property
    def peak(self) -> int:
        return max(sum(parts.values()) for parts in self.phases.values())

    @property
    def fits(self) -> bool:
        return self.hardware.memory is None or self.peak <= self.hardware.memory

    @property
    def tight(self) -> bool:
        """Past the share of the memory that leaves room for the estimate's error."""
        return self.hardware.memory is not None and self.peak > FILL * self.hardware.memory

    @property
    def episodes_at_once(self) -> int:
        """On all hosts, if every one fills its context. Shorter ones, and shared prompts, leave room for more."""
        sampler, replicas = self.settings.sampler, self.hardware.devices // self.settings.mesh.sampler_tensor
        return replicas * min(sampler.max_sequences, sampler.pool_pages // sampler.pages_per_sequence)

    @property
    def choices(self) -> dict[str, int | str]:
        s = self.settings
        return {
            "mesh.tensor": s.mesh.tensor,
            "mesh.sampler_tensor": s.mesh.sampler_tensor,
            "grpo.rows_per_device": s.grpo.rows_per_device,
            "grpo.remat": s.grpo.remat,
            "sampler.max_sequences": s.sampler.max_sequences,
            "sampler.decode_steps": s.sampler.decode_steps,
            "sampler.num_pages": s.sampler.pool_pages,
        }

    def shortfall(self) -> str:
        """Why it does not fit, and the settings that would help."""
        phase, parts = max(self.phases.items(), key=lambda item: sum(item[1].values()))
        largest = max(parts, key=parts.__getitem__)
        way_out = "Use more or larger devices, lower sampler.max_context, or train adapters with lora.rank."
        if largest == "sampler_weights":
            shards = self.settings.mesh.sampler_tensor
            way_out = f"Each copy of the weights spans {shards} of the devices. Use larger ones, such as a v5p's."
        return (
            f"The {phase} phase needs about {self.peak / GIB:.1f} GiB a device ({parts[largest] / GIB:.1f} of it "
            f"{largest.replace('_', ' ')}), but a device has {(self.hardware.memory or 0) / GIB:.1f}. {way_out} "
            "Sizes that you chose yourself can go back to 0."
        )


def this_hardware() -> Hardware:
    device = jax.local_devices()[0]
    memory = (device.memory_stats() or {}).get("bytes_limit")
    return Hardware(jax.device_count(), jax.local_device_count(), memory, device.device_kind, device.platform)


def fit(
    settings: Settings,
    model: ModelConfig,
    hardware: Hardware,
    outside_models: tuple[ModelConfig, ...] = (),
    extras: Extras = NO_EXTRAS,
) -> Plan:
    """Splits layers over as few devices as the update allows, then gives the KV pool the memory that is left."""
    mesh, grpo, sampler, memory = settings.mesh, settings.grpo, settings.sampler, hardware.memory
    _check(settings, model, hardware)
    for checkpoint in outside_models:
        checkpoint.check_context(sampler.max_context)
    widest, row = math.gcd(model.most_tensor_shards, hardware.devices_per_host), grpo.row_tokens or sampler.max_context
    if settings.model.dtype == "auto":
        dtype: Any = "float32" if hardware.platform == "cpu" else "bfloat16"
        settings = replace(settings, model=replace(settings.model, dtype=dtype))

    width = mesh.sampler_tensor or _widest_copy(model, hardware, mesh.tensor or 1)
    steps = JOINT_STEPS if width > hardware.most_engine_devices else SamplerConfig.decode_steps
    steps = sampler.decode_steps or steps
    if hardware.platform == "cpu" and model.layers * model.width * model.mlp_width > SLOW_ON_A_CPU:
        steps = min(steps, 2)
    slots = min(MOST_SLOTS, SLOTS_A_DEVICE * width)
    sampler = replace(sampler, max_sequences=sampler.max_sequences or slots, decode_steps=steps)

    def plan(tensor: int, rows: int, remat: str, pages: int) -> Plan:
        chosen = replace(
            settings,
            mesh=MeshSettings(tensor, width),
            grpo=replace(grpo, row_tokens=row, rows_per_device=rows, remat=remat),  # type: ignore[arg-type]
            sampler=replace(sampler, num_pages=pages),
        )
        return Plan(chosen, model, hardware, outside_models, extras)

    if memory is None:
        rows = grpo.rows_per_device or max(1, CPU_MICROBATCH_TOKENS // row)
        return plan(mesh.tensor or 1, rows, grpo.remat, sampler.num_pages)

    row = grpo.row_tokens or -(-row // 128) * 128  # The attention kernel takes no other length.
    shards = math.gcd(model.most_tensor_shards, hardware.devices)
    # Each expert is gathered whole on one device of a tensor group, so experts start from the widest group in a host.
    tensors = [n for n in range(widest if model.experts else 1, shards + 1) if shards % n == 0]
    most_rows = max(1, MICROBATCH_TOKENS // row)
    options = [
        (tensor, rows, remat)
        for tensor in ([mesh.tensor] if mesh.tensor else tensors)
        for rows in ([grpo.rows_per_device] if grpo.rows_per_device else range(most_rows, 0, -1))
        for remat in (("never", "always") if grpo.remat == "auto" else (grpo.remat,))
    ]
    least = sampler.pages_per_sequence
    needs = {option: sum(plan(*option, least).phases["update"].values()) for option in options}
    option = next((option for option in options if needs[option] <= FILL * memory), min(options, key=needs.__getitem__))
    smallest = plan(*option, least)
    spare = (int(FILL * memory) - sum(smallest.phases["sampling"].values())) // page_bytes(smallest.settings, model)
    return plan(*option, sampler.num_pages or min(sampler.pool_pages, least + max(0, spare)))


def _widest_copy(model: ModelConfig, hardware: Hardware, tensor: int) -> int:
    """A run waits for its slowest episode, which ends sooner the more devices share the reading of the weights.

    Only a TPU's links between hosts are as fast as those within one. Simulated CPU devices share their cores.
    """
    near = hardware.devices_per_host if hardware.memory else math.gcd(tensor, hardware.devices_per_host)
    near = hardware.devices if hardware.platform == "tpu" else near
    widths = model.most_tensor_shards, EXPERT_SHARDS if model.experts and model.samples_on(EXPERT_SHARDS) else 1
    return max(math.gcd(near, width) for width in widths)


def smallest_slice(
    settings: Settings,
    model: ModelConfig,
    generation: str,
    outside_models: tuple[ModelConfig, ...] = (),
    extras: Extras = NO_EXTRAS,
) -> Slice | None:
    """That fits with room to spare."""
    for size in Slice.of_generation(generation):
        try:
            if not fit(settings, model, size.hardware, outside_models, extras).tight:
                return size
        except UserError:  # A mesh that the config fixes may need a larger slice.
            continue
    return None


def _check(settings: Settings, model: ModelConfig, hardware: Hardware) -> None:
    model.check_context(settings.sampler.max_context)
    model.check_tensor_shards(settings.mesh.tensor or 1)
    if not model.samples_on(shards := settings.mesh.sampler_tensor or 1):
        parts = f"{model.heads} heads, with {model.kv_heads} for keys" + f", and {model.experts} experts" * bool(
            model.experts
        )
        raise UserError(
            f"mesh.sampler_tensor={shards} does not split the model's {parts}. Try {model.most_tensor_shards}."
        )
    for key in ("tensor", "sampler_tensor"):
        if hardware.devices % (shards := getattr(settings.mesh, key) or 1):
            raise UserError(f"mesh.{key}={shards} does not divide the {hardware.devices} devices. Choose a divisor.")
