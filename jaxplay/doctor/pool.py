"""Asks the compiler whether the engine's programs update the KV pool in place. Nothing is allocated or run."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

from jaxplay.devices.backend import Backend
from jaxplay.devices.mesh import make_mesh
from jaxplay.doctor.smoke import TINY
from jaxplay.errors import UserError
from jaxplay.sampling import SamplerConfig
from jaxplay.sampling.device import Device

LAYER_BYTES = 2**30  # Of one layer's pool on one device. It dwarfs every other buffer.
MAX_TEMPORARY = 1 / 4  # Of that. A layer's keys alone are half.


def check_pool(backend: Backend, devices: int) -> str:
    """For an engine on so many devices. An accelerator lays out one KV head a device otherwise than eight."""
    mesh, shares = make_mesh(devices, jax.local_devices()[:devices]), []
    for kv_heads in (1,) if backend.platform == "cpu" else (1, 8):
        model = replace(TINY.model, heads=2 * kv_heads * devices, kv_heads=kv_heads * devices)
        page_bytes = 128 * 2 * kv_heads * model.head_dim * jnp.dtype(backend.dtype).itemsize
        config = SamplerConfig(max_context=1024, max_sequences=16, page_size=128, num_pages=LAYER_BYTES // page_bytes)
        for name, lowered in Device(model, config, model.vocab_size, mesh, backend).lower():
            shares.append(require_in_place(name, lowered, model.layers))
    return f"updated in place, with temporary buffers of at most {max(shares):.1%} of one layer's pool"


def require_in_place(name: str, lowered: Any, layers: int) -> float:
    """Returns the program's temporary bytes as a share of one layer's pool."""
    memory = lowered.compile().memory_analysis()
    if memory.alias_size_in_bytes < layers * LAYER_BYTES:
        raise UserError(f"{name} copies the pool: its result does not take the place of its argument")
    if (share := memory.temp_size_in_bytes / LAYER_BYTES) > MAX_TEMPORARY:
        raise UserError(f"{name} copies the pool: its temporary buffers are {share:.1f} times one layer's pool")
    return share
