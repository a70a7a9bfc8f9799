"""The roles' weights with their two faces: the engine that samples from them and the learners that train them."""

import contextlib
import gc
import time
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.typing import DTypeLike

from jaxplay.episodes import Group
from jaxplay.mesh import make_mesh
from jaxplay.models import find_model, read_config
from jaxplay.platforms import peak_flops
from jaxplay.roles import Roles
from jaxplay.sampling import Engine
from jaxplay.sampling.usage import Usage
from jaxplay.settings import Settings
from jaxplay.text import Tokenizer


def compute_dtype(setting: str, mesh: Mesh) -> DTypeLike:
    if setting == "auto":
        return jnp.float32 if mesh.devices.flat[0].platform == "cpu" else jnp.bfloat16
    return jnp.dtype(setting)


class Policy:
    """Sampling and updating take turns on the same devices, so only one of them holds its buffers at a time."""

    def __init__(self, settings: Settings) -> None:
        self.folder, tensor = find_model(settings.model.name), settings.mesh.tensor
        mesh = make_mesh(tensor)
        self._shape = read_config(self.folder)
        self.tokenizer = Tokenizer.load(self.folder)
        dtype = compute_dtype(settings.model.dtype, mesh)
        sampler_mesh = make_mesh(tensor, jax.local_devices()[:tensor])
        self.engine = Engine(self._shape, self.tokenizer, settings.sampler, sampler_mesh, dtype)
        self.roles, self._resident = Roles(settings, self.folder, mesh, dtype, self.engine.vocab_size), ""
        self._warm, self._rollout_seconds, self._load_seconds = False, 0.0, 0.0
        self._devices = mesh.size

    @contextlib.contextmanager
    def sampling(self, weights: str, counted: bool = True) -> Iterator[None]:
        """Has the engine ready with the named weights. What is `counted` goes into the figures of the next update."""
        if not self.engine.loaded or weights != self._resident:
            started = time.perf_counter()
            self.engine.load(self.roles.model(weights))
            self._resident = weights
            self._load_seconds += counted * (time.perf_counter() - started)
        if not self._warm:
            self.engine.warm_up()
            self._warm = True
            gc.freeze()  # Or each full collection would stall the engine on what importing and tracing left.
        usage, started = self.engine.usage, time.perf_counter()
        self.engine.usage = usage if counted else Usage()
        try:
            yield
        finally:
            self.engine.usage = usage
            self._rollout_seconds += counted * (time.perf_counter() - started)

    def update(self, groups: Sequence[Group]) -> dict[str, float]:
        """Returns the figures of this update, and of the sampling since the last."""
        self.engine.unload()
        started = time.perf_counter()
        figures = self.roles.update(groups)
        seconds = time.perf_counter() - started
        return (
            figures
            | self._take_sampler_figures()
            | {
                "time/update": seconds,
                "time/trained_tokens_per_s": figures["learner/tokens"] / seconds,
                "time/update_mfu": figures["learner/flops"] / seconds / (peak_flops() * self._devices),
            }
        )

    def _take_sampler_figures(self) -> dict[str, float]:
        usage, seconds, loading = self.engine.usage, self._rollout_seconds, self._load_seconds
        self.engine.usage, self._rollout_seconds, self._load_seconds = Usage(), 0.0, 0.0
        if not seconds:
            return {}
        computed = usage.prefilled_tokens + usage.sampled_tokens
        flops = self._shape.flops(computed, usage.keys_seen, usage.sampled_tokens)
        return usage.metrics() | {
            "time/weight_transfer": loading,
            "time/sampling": usage.busy_seconds,
            "time/sandbox_wait": max(0.0, seconds - usage.busy_seconds),
            "time/sampled_tokens_per_s": usage.sampled_tokens / seconds,
            "time/sampling_mfu": flops / seconds / (peak_flops() * self._devices),
        }
