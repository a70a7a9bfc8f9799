"""This host's engines, and the weights that they hold."""

import contextlib
import gc
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, cast

import jax

from jaxplay.devices import hosts
from jaxplay.devices.mesh import make_mesh
from jaxplay.devices.platforms import peak_flops, uncached
from jaxplay.models import Transformer
from jaxplay.runtime.planning import Plan
from jaxplay.runtime.settings import Source
from jaxplay.runtime.weights import WeightStore
from jaxplay.sampling import Completion, Engine, Sampling
from jaxplay.sampling.engine import warm_up
from jaxplay.sampling.transfer import Transfer
from jaxplay.sampling.usage import Usage
from jaxplay.text import Conversation, Tokenizer


class Replicas(Protocol):
    """The copies of one shape of model."""

    plan: Plan
    tokenizer: Tokenizer
    owners: Sequence[int]  # The host that plans for each replica of the slice.
    engines: Sequence[Engine]  # This host's: one for all its replicas, or one for each.

    def load(self, model: Callable[[], Transformer], source: Source) -> None: ...

    def conversation(self, **options: Any) -> Conversation: ...


class DeviceReplicas:
    def __init__(self, plan: Plan, tokenizer: Tokenizer) -> None:
        settings, backend = plan.settings, plan.backend
        self.plan, self.tokenizer, self.mesh = plan, tokenizer, make_mesh(settings.mesh.tensor)
        self._transfer = Transfer(plan.model, backend.dtype, self.mesh, settings.mesh.sampler_tensor)
        self._meshes = [self._transfer.replicas] if plan.is_joint else self._transfer.meshes(jax.process_index())
        self.owners: Sequence[int] = [first.process_index for first in self._transfer.replicas.devices[:, 0, 0]]
        self.engines: Sequence[Engine] = [
            Engine(plan.model, tokenizer, settings.sampler, own, backend) for own in self._meshes
        ]

    def load(self, model: Callable[[], Transformer], source: Source) -> None:
        for engine, copy in zip(self.engines, self._transfer(model(), self._meshes), strict=True):
            engine.adopt(copy, source)

    def conversation(self, **options: Any) -> Conversation:
        return Conversation(self.tokenizer, **options)


class SamplerPool:
    """Holds one set of weights at a time. Every host makes the same calls in the same order."""

    def __init__(self, weights: WeightStore, replicas: Mapping[str, Replicas]) -> None:
        """`replicas` are by the name of their outside checkpoint, and the run's own are under ""."""
        self._weights, self._replicas = weights, replicas
        self.plan, self.tokenizer = replicas[""].plan, replicas[""].tokenizer
        self.is_joint = self.plan.is_joint
        self._held: Source | None = None
        self._cold = set(replicas) if weights.learners else set()  # Other engines compile a shape when it first comes.
        self._seconds, self._load_seconds, self._usage = 0.0, 0.0, Usage()

    @property
    def slots(self) -> int:
        return self.plan.settings.sampler.max_sequences * len(self.owners(Source()))

    def owners(self, source: Source) -> Sequence[int]:
        """The host of each replica. Where a replica spans hosts, some have none."""
        return self._replicas[source.checkpoint].owners

    def engine(self, source: Source, replica: int) -> tuple[Engine, int]:
        """Of one of this host's replicas, counted from 0, with its number in that engine."""
        engines = self._replicas[source.checkpoint].engines
        return engines[replica % len(engines)], replica // len(engines)

    def conversation(self, source: Source, **options: Any) -> Conversation:
        return self._replicas[source.checkpoint].conversation(**options)

    def version(self, source: Source) -> int:
        """How many updates the weights have had."""
        return self._weights.version(source.weights)

    def load(self, source: Source, counted: bool = False) -> Sequence[Engine]:
        replicas, started = self._replicas[source.checkpoint], time.perf_counter()
        if source != self._held:
            self.unload()
            with self.compiling(source):
                replicas.load(partial(self._weights.lend, *source), source)
            self._held = source
        self._load_seconds += counted * (time.perf_counter() - started)
        if source.checkpoint in self._cold:
            with self.compiling(source):
                warm_up(replicas.engines)
            self._cold.remove(source.checkpoint)
            gc.freeze()  # Or each full collection would stall the engine on what importing and tracing left.
        return replicas.engines

    def compiling(self, source: Source) -> contextlib.AbstractContextManager[None]:
        """Engines run within it. A cached program on some of a slice's chips is said to halt a TPU (jax#38004)."""
        plan = self._replicas[source.checkpoint].plan
        is_partial = not plan.is_joint and plan.settings.mesh.sampler_tensor < plan.hardware.devices
        risky = is_partial and plan.hardware.platform == "tpu" and not plan.hardware.emulated
        return uncached() if risky and not plan.settings.cache_engines else contextlib.nullcontext()

    @contextlib.asynccontextmanager
    async def running(self, source: Source, counted: bool = True) -> AsyncIterator[None]:
        """What is `counted` goes into `take_metrics`, unless its FLOPs are another model's."""
        counted = counted and not source.checkpoint
        engines, started = self.load(source, counted), time.perf_counter()
        try:
            async with contextlib.AsyncExitStack() as stack:
                stack.enter_context(self.compiling(source))
                for engine in engines:
                    engine.usage = self._usage if counted else Usage()
                    await stack.enter_async_context(engine.running())
                yield
        finally:
            self._seconds += counted * (time.perf_counter() - started)

    async def complete(self, source: Source, prompt: list[int], sampling: Sampling, seed: int) -> Completion:
        """One reply, from the first replica, for every host."""
        owner, reply = self.owners(source)[0], None
        async with self.running(source):
            if owner == jax.process_index():
                reply = await self.engine(source, 0)[0].generate(prompt, sampling, seed)
        return cast(Completion, hosts.gather(reply)[owner])

    def flush(self) -> None:
        """Empties the prefix caches."""
        for engine in self._replicas[self._held.checkpoint].engines if self._held else ():
            engine.flush()

    def unload(self) -> None:
        """Frees the weights and the KV pools, and the prefix caches with them. An update needs the room."""
        for engine in self._replicas[self._held.checkpoint].engines if self._held else ():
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
        busy = usage.busy_seconds / len(self.owners(Source()))
        return usage.metrics() | {
            "time/weight_transfer": loading,
            "time/sampling": busy,
            "time/sandbox_wait": max(0.0, seconds - busy),
            "time/sampled_tokens_per_s": usage.sampled_tokens / seconds,
            "time/sampling_mfu": flops / seconds / (peak_flops() * jax.device_count()),
        }
