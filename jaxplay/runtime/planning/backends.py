"""Chooses a run's backend: on a TPU, every kernel that takes the model's shapes, and XLA for the rest."""

from jaxplay.devices.backend import MEGABLOX, RAGGED, SPLASH, XLA, Backend
from jaxplay.devices.tpus import Hardware, chip_of
from jaxplay.models import ModelConfig, grouped_matmul, splash
from jaxplay.runtime.settings import Settings
from jaxplay.sampling import ragged_pool


def choose_backend(settings: Settings, model: ModelConfig, hardware: Hardware) -> Backend:
    """`settings` must leave nothing open."""
    dtype = settings.model.dtype
    if hardware.platform != "tpu":
        return Backend(hardware.platform, dtype)
    chip, kv_heads = chip_of(hardware.kind), model.kv_heads // settings.mesh.sampler_tensor
    return Backend(
        hardware.platform,
        dtype,
        training_attention=SPLASH if splash.takes(settings.grpo.row_tokens, model.head_dim) else XLA,
        paged_attention=RAGGED if ragged_pool.takes(settings.sampler, kv_heads, model.head_dim, dtype) else XLA,
        experts=MEGABLOX if grouped_matmul.kernel_takes(model.width, model.mlp_width) else XLA,
        cores=chip.cores if chip else 1,
        vmem_mib=chip.vmem_mib if chip else Backend.vmem_mib,
        interpreted=hardware.emulated,
    )
