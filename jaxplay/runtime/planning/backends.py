"""Chooses a run's backend: on a TPU, every kernel that takes the model's shapes, and XLA for the rest."""

import math

from jaxplay.devices.backend import MEGABLOX, RAGGED, SPLASH, XLA, Backend
from jaxplay.devices.tpus import Hardware, chip_of
from jaxplay.models import ModelConfig, grouped_matmul, splash
from jaxplay.runtime.settings import Settings
from jaxplay.sampling import ragged_pool

GPU_RIDGE_TOKENS = 256  # An H100 does 295 operations in the time that it reads a byte.


def choose_backend(settings: Settings, model: ModelConfig, hardware: Hardware) -> Backend:
    """`settings` must leave nothing open."""
    dtype, chip = settings.model.dtype, chip_of(hardware.kind)
    ridge_tokens = Backend.ridge_tokens if hardware.platform == "cpu" else GPU_RIDGE_TOKENS
    active_share = model.active_experts / model.experts if model.experts else 1.0
    if hardware.platform != "tpu":
        return Backend(hardware.platform, dtype, ridge_tokens=ridge_tokens, active_share=active_share)
    kv_heads = model.kv_heads_on_one_of(settings.mesh.sampler_tensor)
    return Backend(
        hardware.platform,
        dtype,
        training_attention=SPLASH if splash.takes(settings.grpo.row_tokens, model.head_dim) else XLA,
        paged_attention=RAGGED if ragged_pool.takes(settings.sampler, kv_heads, model.head_dim, dtype) else XLA,
        experts=MEGABLOX if grouped_matmul.kernel_takes(model.width, model.mlp_width) else XLA,
        cores=chip.cores if chip else 1,
        vmem_mib=chip.vmem_mib if chip else Backend.vmem_mib,
        ridge_tokens=2 ** round(math.log2(chip.flops / chip.bandwidth)) if chip else ridge_tokens,
        active_share=active_share,
        interpreted=hardware.emulated,
    )
