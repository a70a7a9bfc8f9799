"""The roles' weights with their two faces: the engines that sample from them and the learners that train them."""

import contextlib
import gc
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime

import jax

from jaxplay.devices import hosts
from jaxplay.devices.emulation import require_memory
from jaxplay.devices.mesh import make_mesh
from jaxplay.devices.platforms import peak_flops
from jaxplay.devices.tpus import Hardware
from jaxplay.episodes import Group
from jaxplay.errors import UserError
from jaxplay.grpo.loss import TokenLoss
from jaxplay.models import Transformer, find_model, load_model, read_config
from jaxplay.runtime.planning import Extras, Plan, fit, this_hardware
from jaxplay.runtime.run_weights import RunWeights
from jaxplay.runtime.settings import Settings
from jaxplay.runtime.weights import WeightStore
from jaxplay.sampling import Engine
from jaxplay.sampling.transfer import Transfer
from jaxplay.sampling.usage import Usage
from jaxplay.text import Tokenizer

_logger = logging.getLogger(__name__)


class _Samplers:
    """This host's engines for one shape of model."""

    def __init__(self, plan: Plan, tokenizer: Tokenizer) -> None:
        settings, backend = plan.settings, plan.backend
        self.mesh = make_mesh(settings.mesh.tensor)
        self._transfer = Transfer(plan.model, backend.dtype, self.mesh, settings.mesh.sampler_tensor)
        self._meshes = self._transfer.meshes(jax.process_index())
        self.engines = [Engine(plan.model, tokenizer, settings.sampler, own, backend) for own in self._meshes]
        self._warm = False

    def load(self, model: Transformer) -> None:
        for engine, copy in zip(self.engines, self._transfer(model, self._meshes), strict=True):
            engine.adopt(copy)

    def warm_up(self) -> None:
        if not self._warm:
            with ThreadPoolExecutor(len(self.engines)) as pool:
                list(pool.map(Engine.warm_up, self.engines))
            self._warm = True
            gc.freeze()  # Or each full collection would stall the engine on what importing and tracing left.


class Policy:
    """Sampling and updating take turns on the same devices, so only one of them holds its buffers at a time.

    Every host makes the same calls in the same order. `engines` are this host's, and `roles` spans all hosts.
    """

    def __init__(
        self,
        settings: Settings,
        trained: RunWeights | None = None,
        hardware: Hardware | None = None,
        held: Iterable[str] = (),
        now: datetime | None = None,
    ) -> None:
        """`trained` takes the place of the starting model, where nothing is to be trained further.

        `hardware` is what the devices stand for, where they are simulated. `held` is from `Method.held_models`.
        """
        self.folder = trained.workdir.model if trained else find_model(settings.model.name)
        self._shape, self.tokenizer = read_config(self.folder), Tokenizer.load(self.folder, now)
        folders = {name: find_model(name) for name in settings.outside_checkpoints}
        shapes = {name: read_config(folder) for name, folder in folders.items()}
        self.plan = plan = fit(
            settings, self._shape, hardware or this_hardware(), tuple(shapes.values()), Extras.of(held)
        )
        if not plan.fits:
            raise UserError(f"This run does not fit on these devices. {plan.shortfall()} See `jaxplay plan`.")
        if plan.hardware.memory:
            _logger.info("Using %s.", ", ".join(f"{key}={value}" for key, value in plan.choices.items()))
        if settings.trained_weights or plan.hardware.platform != "cpu":
            kernels = ", ".join(f"{use}: {kernel}" for use, kernel in plan.kernels.items())
            _logger.info("Computing in %s. Kernels: %s.", plan.backend.dtype, kernels)
        if plan.hardware.emulated:
            require_memory(plan.peak, plan.hardware)
        own, dtype = _Samplers(plan, self.tokenizer), plan.backend.dtype
        self._samplers, self._guests, self.engines = {"": own}, {}, own.engines
        for name, folder in folders.items():
            self._samplers[name] = _Samplers(plan.for_checkpoint(shapes[name]), Tokenizer.load(folder, now))
            self._guests[name] = load_model(folder, self._samplers[name].mesh, dtype)
        self.roles = WeightStore(plan.settings, self.folder, own.mesh, plan.backend, own.engines[0].vocab_size)
        if trained:
            self.roles.base = jax.tree.map(lambda array: array.astype(dtype), trained.model(own.mesh))
        self._resident: tuple[str, str] | None = None
        self._rollout_seconds, self._load_seconds, self._usage = 0.0, 0.0, Usage()

    @contextlib.contextmanager
    def sampling(self, weights: str, counted: bool = True, checkpoint: str = "") -> Iterator[None]:
        """Has `engines` ready with the named weights, or else with the checkpoint `guest`.

        What is `counted` goes into the figures of the next update. A guest never is: its FLOPs are another's.
        """
        samplers, counted = self._samplers[checkpoint], counted and not checkpoint
        if (weights, checkpoint) != self._resident:
            started = time.perf_counter()
            self.unload()
            samplers.load(self._guests[checkpoint] if checkpoint else self.roles.model(weights))
            self._resident, self.engines = (weights, checkpoint), samplers.engines
            self._load_seconds += counted * (time.perf_counter() - started)
        samplers.warm_up()
        started = time.perf_counter()
        for engine in self.engines:
            engine.usage = self._usage if counted else Usage()
        try:
            yield
        finally:
            self._rollout_seconds += counted * (time.perf_counter() - started)

    def unload(self) -> None:
        """Frees the engines' weights and KV pools, and the prefix caches with them."""
        for engine in self.engines:
            engine.unload()
        self._resident, self.engines = None, self._samplers[""].engines

    def update(self, groups: Sequence[Group], loss: TokenLoss | None = None) -> dict[str, float]:
        """Returns the figures of this update, and of the sampling since the last."""
        self.unload()
        if any(group.kl_weight for group in groups):
            self._count_reference()
        sampler_metrics, started = self._take_sampler_metrics(), time.perf_counter()
        figures = self.roles.update(groups, loss)
        seconds = time.perf_counter() - started
        rates = {
            "time/update": seconds,
            "time/trained_tokens_per_s": figures["learner/tokens"] / seconds,
            "time/update_mfu": figures["learner/flops"] / seconds / (peak_flops() * jax.device_count()),
        }
        return figures | sampler_metrics | rates

    def _count_reference(self) -> None:
        """A KL term that the method did not announce must fit in the room that the plan left spare."""
        self.plan = replace(self.plan, extras=replace(self.plan.extras, reference=True))
        if not self.plan.fits:
            raise UserError(
                "A group has a kl_weight, but the memory plan has no room for the starting model. Tell it with "
                'Method(..., holds=lambda settings, config: ["base"]).'
            )

    def _take_sampler_metrics(self) -> dict[str, float]:
        usage, seconds, loading = Usage.total(hosts.gather(self._usage)), self._rollout_seconds, self._load_seconds
        self._usage, self._rollout_seconds, self._load_seconds = Usage(), 0.0, 0.0
        if not seconds:
            return {}
        computed = usage.prefilled_tokens + usage.sampled_tokens
        flops = self._shape.flops(computed, usage.keys_seen, usage.sampled_tokens)
        busy = usage.busy_seconds / (len(self.engines) * jax.process_count())
        return usage.metrics() | {
            "time/weight_transfer": loading,
            "time/sampling": busy,
            "time/sandbox_wait": max(0.0, seconds - busy),
            "time/sampled_tokens_per_s": usage.sampled_tokens / seconds,
            "time/sampling_mfu": flops / seconds / (peak_flops() * jax.device_count()),
        }
