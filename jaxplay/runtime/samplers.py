"""This host's engines, and the weights that they hold."""

import contextlib
import gc
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

import jax

from jaxplay.devices import hosts
from jaxplay.devices.mesh import make_mesh
from jaxplay.devices.platforms import peak_flops
from jaxplay.models import Transformer
from jaxplay.runtime.planning import Plan
from jaxplay.runtime.settings import Source
from jaxplay.runtime.weights import WeightStore
from jaxplay.sampling import Engine
from jaxplay.sampling.transfer import Transfer
from jaxplay.sampling.usage import Usage
from jaxplay.text import Tokenizer


class Engines:
    """For one shape of model."""

    def __init__(self, plan: Plan, tokenizer: Tokenizer) -> None:
        settings, backend = plan.settings, plan.backend
        self.plan, self.tokenizer, self.mesh = plan, tokenizer, make_mesh(settings.mesh.tensor)
        self._transfer = Transfer(plan.model, backend.dtype, self.mesh, settings.mesh.sampler_tensor)
        self._meshes = self._transfer.meshes(jax.process_index())
        self.all = [Engine(plan.model, tokenizer, settings.sampler, own, backend) for own in self._meshes]
        self._warm = False

    def load(self, model: Transformer) -> None:
        for engine, copy in zip(self.all, self._transfer(model, self._meshes), strict=True):
            engine.adopt(copy)

    def warm_up(self) -> None:
        if not self._warm:
            with ThreadPoolExecutor(len(self.all)) as pool:
                list(pool.map(Engine.warm_up, self.all))
            self._warm = True
            gc.freeze()  # Or each full collection would stall the engine on what importing and tracing left.


class SamplerPool:
    """Holds one set of weights at a time. Every host makes the same calls in the same order.

    Attributes:
        version: How many updates the weights that it holds have had.
    """

    def __init__(self, weights: WeightStore, engines: Mapping[str, Engines]) -> None:
        """`engines` are by the name of their outside checkpoint, and the run's own are under ""."""
        self._weights, self._engines = weights, engines
        self.plan, self.tokenizer, self.version = engines[""].plan, engines[""].tokenizer, 0
        self._held: Source | None = None
        self._seconds, self._load_seconds, self._usage = 0.0, 0.0, Usage()

    def engines(self, source: Source) -> list[Engine]:
        return self._engines[source.checkpoint].all

    def load(self, source: Source) -> list[Engine]:
        if source != self._held:
            self.unload()
            self._engines[source.checkpoint].load(self._weights.model(*source))
            self._held, self.version = source, self._weights.version(source.weights)
        return self.engines(source)

    @contextlib.contextmanager
    def holding(self, source: Source, counted: bool = True) -> Iterator[list[Engine]]:
        """Loaded and compiled. What is `counted` goes into `take_metrics`, unless its FLOPs are another model's."""
        counted, started = counted and not source.checkpoint, time.perf_counter()
        engines = self.load(source)
        self._load_seconds += counted * (time.perf_counter() - started)
        self._engines[source.checkpoint].warm_up()
        for engine in engines:
            engine.usage = self._usage if counted else Usage()
        started = time.perf_counter()
        try:
            yield engines
        finally:
            self._seconds += counted * (time.perf_counter() - started)

    def unload(self) -> None:
        """Frees the weights and the KV pools, and the prefix caches with them. An update needs the room."""
        for engine in self.engines(self._held) if self._held else ():
            engine.unload()
        self._held = None

    def take_metrics(self) -> dict[str, float]:
        """Of the sampling on all hosts since the last call."""
        usage, seconds, loading = Usage.total(hosts.gather(self._usage)), self._seconds, self._load_seconds
        self._usage, self._seconds, self._load_seconds = Usage(), 0.0, 0.0
        if not seconds:
            return {}
        computed = usage.prefilled_tokens + usage.sampled_tokens
        flops = self.plan.model.flops(computed, usage.keys_seen, usage.sampled_tokens)
        busy = usage.busy_seconds / (len(self.engines(Source())) * jax.process_count())
        return usage.metrics() | {
            "time/weight_transfer": loading,
            "time/sampling": busy,
            "time/sandbox_wait": max(0.0, seconds - busy),
            "time/sampled_tokens_per_s": usage.sampled_tokens / seconds,
            "time/sampling_mfu": flops / seconds / (peak_flops() * jax.device_count()),
        }
