"""The table from roles to weights: shared, separate, an adapter on the starting model, or that model itself."""

import statistics
import zlib
from collections.abc import Sequence
from functools import cached_property, partial

from etils import epath
from jax.sharding import Mesh

from jaxplay.devices.backend import Backend
from jaxplay.episodes import Group
from jaxplay.grpo import Learner
from jaxplay.grpo.loss import TokenLoss
from jaxplay.grpo.step_functions import Weights
from jaxplay.models import Transformer, load_model, read_config
from jaxplay.models.lora import abstract_adapter, initialize_adapter
from jaxplay.runtime.settings import FROZEN, Settings

SUMMED = ("skipped_steps", "learner/tokens", "learner/flops")  # Over the sets of weights. Other metrics are averaged.
UNTRAINED = dict.fromkeys(("loss", "kl", "logprob_gap", *SUMMED), 0.0)


class WeightStore:
    """Attributes:
    learners: One for each trained set of weights, by its name.
    step: Updates so far. A learner counts only those in which it had episodes.
    origin: The step at which the weights last started over, and the schedule of rates with them.
    """

    def __init__(self, settings: Settings, folder: epath.Path, mesh: Mesh, backend: Backend, vocab_size: int) -> None:
        self._settings, self._folder, self._mesh, self._dtype = settings, folder, mesh, backend.dtype
        self.step = self.origin = 0
        self.learners = {
            name: Learner(
                self._start(name),
                settings.grpo,
                mesh,
                backend,
                vocab_size=vocab_size,
                total_updates=settings.steps,
                base=self.base if settings.is_adapter(name) else None,
                load_reference=lambda: self.base,
            )
            for name in settings.trained_weights
        }

    def _start(self, name: str) -> Weights:
        if not self._settings.is_adapter(name):
            return load_model(self._folder, self._mesh)
        abstract = abstract_adapter(read_config(self._folder), self._settings.lora.rank, self._settings.lora.alpha)
        return initialize_adapter(abstract, self._settings.seed << 32 | zlib.crc32(name.encode()), self._mesh)

    def restart(self) -> None:
        self.origin = self.step
        for name, learner in self.learners.items():
            learner.restart(partial(self._start, name))

    @cached_property
    def base(self) -> Transformer:
        """The starting model. One copy serves every adapter, frozen role and KL term, and other runs hold none."""
        return load_model(self._folder, self._mesh, self._dtype)

    def model(self, name: str) -> Transformer:
        return self.base if name == FROZEN else self.learners[name].model

    def version(self, name: str) -> int:
        return 0 if name == FROZEN else self.learners[name].updates

    def update(self, groups: Sequence[Group], loss: TokenLoss | None = None) -> dict[str, float]:
        """Trains each set of weights on the groups of its roles. Those of a frozen role train nothing."""
        scored, metrics = [group for group in groups if any(e.reward is not None for e in group.episodes)], {}
        for name, learner in self.learners.items():
            if own := [group for group in scored if self._settings.weights_of(group.role) == name]:
                learner.total_updates = self._settings.steps - self.origin
                metrics[name] = learner.update(own, self.step - self.origin, loss)
        self.step += 1
        overall = dict(UNTRAINED)
        for key in next(iter(metrics.values()), ()):
            overall[key] = (sum if key in SUMMED else statistics.fmean)([own[key] for own in metrics.values()])
        if len(self.learners) > 1:
            overall |= {f"weights/{name}/{key}": value for name, own in metrics.items() for key, value in own.items()}
        return overall
