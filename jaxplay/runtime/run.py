"""What a method sees: `run.map` plays episodes and `run.update` trains on them."""

import itertools
import logging
import math
import random
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar, overload

from etils import epath

from jaxplay.devices import hosts
from jaxplay.episodes import Group
from jaxplay.errors import UserError
from jaxplay.grpo.loss import TokenLoss
from jaxplay.progress import advance
from jaxplay.runtime.advantage_watch import AdvantageWatch
from jaxplay.runtime.dispatcher import Dispatcher
from jaxplay.runtime.job_runner import current_job
from jaxplay.runtime.jobs import Job
from jaxplay.runtime.maps import Map, Started
from jaxplay.runtime.metrics import Metrics, as_number, role_metrics
from jaxplay.runtime.samplers import SamplerPool
from jaxplay.runtime.settings import Settings
from jaxplay.runtime.weights import WeightStore
from jaxplay.sandbox import Sandbox
from jaxplay.text.answers import task_key
from jaxplay.workdir import Workdir
from jaxplay.workdir.batches import encode_batch, read_batch

Item = TypeVar("Item")
Result = TypeVar("Result")
Play = Callable[[Job, Item], Awaitable[Result]]

_logger = logging.getLogger(__name__)


class OutOfSteps(BaseException):
    """Ends a round that goes on past the last update. It is no Exception, so that a method cannot swallow it."""


class Run:
    """What a method is given. `weights`, `samplers` and `dispatcher` are for the loop around it.

    Attributes:
        corpus: The documents of `data.corpus`, if there is one.
        tokenizer: The model's, for limits that are given in tokens.
    """

    def __init__(
        self,
        settings: Settings,
        weights: WeightStore,
        samplers: SamplerPool,
        sandbox: Sandbox,
        workdir: Workdir,
        metrics: Metrics,
        corpus: Sequence[str] = (),
        held_out: Iterable[str] = (),
    ) -> None:
        self.settings, self.workdir, self.corpus, self.tokenizer = settings, workdir, corpus, samplers.tokenizer
        self.weights, self.samplers, self._metrics = weights, samplers, metrics
        self.dispatcher = Dispatcher(settings, samplers, sandbox, metrics.add)
        self.held_out_keys, self.kept = frozenset(map(task_key, held_out)), False
        self._skipped_in_a_row, self._advantages = 0, AdvantageWatch()

    @property
    def round(self) -> int:
        """Counted from 0."""
        return self.dispatcher.round

    @property
    def rng(self) -> random.Random:
        """The round's random generator. Draw from it outside jobs only, where the order of draws is fixed."""
        return self.dispatcher.rng

    @property
    def step(self) -> int:
        """Updates so far."""
        return self.weights.step

    @property
    def steps_left(self) -> int:
        return self.settings.steps - self.step

    @overload
    async def map(self, role: str | None, play: Play[Item, Result], items: Sequence[Item]) -> list[Result]: ...

    @overload
    async def map(
        self, role: str | None, play: Play[Item, Result], items: Sequence[Item], n: int
    ) -> list[list[Result]]: ...

    async def map(self, role: str | None, play: Play[Any, Any], items: Sequence[Any], n: int | None = None) -> Any:
        """Awaits `play(job, item)` for all items at once, and returns the results in their order.

        With `n`, each item is attempted `n` times and its result is a list. The jobs are spread over the hosts, so a
        result must be picklable. An exception cancels the map's other jobs, and is raised on every host.

        Maps may overlap. Without a `role`, jobs have no model, and may start maps of their own.
        """
        return await self._start(role, play, items, n)

    def start(
        self, role: str | None, play: Play[Any, Any], items: Sequence[Any] | Started, n: int | None = None
    ) -> Started:
        """A `map` that runs beside the others until it is awaited. Another such map's results may be its `items`.

        Each is then played soon after it is known.
        """
        if current_job.get():
            raise UserError("A job cannot call run.start. Await run.map there.")
        return self._start(role, play, items.map if isinstance(items, Started) else items, n)

    def _start(self, role: str | None, play: Play[Any, Any], items: Sequence[Any] | Map, n: int | None) -> Started:
        if self.steps_left <= 0 and not self.dispatcher.evaluating:
            raise OutOfSteps
        return Started(self.dispatcher.start(role, play, items, n), self.dispatcher.finish)

    def maps(
        self, role: str | None, play: Play[Item, Any], batches: Iterable[Sequence[Item]], n: int | None = None
    ) -> AsyncIterator[list[tuple[Item, Any]]]:
        """A `map` over each batch, for one update each. It yields the batch's items, each paired with its result.

        With `max_staleness`, so many of the next batches run meanwhile, from this call on. A batch is taken only when
        it is to start, and none is taken for which the run has no step left.
        """
        waiting, started = iter(batches), deque[Started]()

        def start_up_to(count: int) -> bool:
            room = max(0, min(count, self.steps_left) - len(started))
            started.extend(self.start(role, play, items, n) for items in itertools.islice(waiting, room))
            return bool(started) and self.steps_left > 0

        async def results() -> AsyncIterator[list[tuple[Item, Any]]]:
            while start_up_to(1 + self.settings.max_staleness):
                yield list(zip(started[0].map.items, await started.popleft(), strict=True))

        start_up_to(self.settings.max_staleness)
        return results()

    def count(self, name: str, amount: int) -> None:
        """Adds to a metric of the next update or, under `eval/`, of this evaluation. A job may count too."""
        self.dispatcher.count(name, amount)

    def is_held_out(self, task: str) -> bool:
        """Whether an evaluation suite has this question, task or program."""
        return bool(self.held_out_keys) and task_key(task) in self.held_out_keys

    def log(self, figures: Mapping[str, float | None]) -> None:
        """Adds to `metrics.jsonl`. It counts as progress."""
        self._metrics.log(figures)
        advance()

    def keep_round(self) -> None:
        """Has the state of this round saved, and the round not counted as idle, although it makes no update."""
        self.kept = True

    def restart_weights(self) -> None:
        """Puts every trained role back to the starting model, with a new optimiser. The count of steps goes on."""
        self.dispatcher.require_idle("The weights cannot start over")
        self.samplers.unload()
        self.weights.restart()

    def load_batch(self, path: epath.PathLike) -> list[Group]:
        """The groups of an update that a run kept under `batches/`."""
        return read_batch(path, self.tokenizer.vocab_size)

    def update(self, groups: Sequence[Group], loss: TokenLoss | None = None) -> None:
        """One GRPO update. If no episode has a reward there is nothing to train on, and no step is counted.

        `loss` takes the place of the clipped term.
        """
        if self.steps_left <= 0:
            raise OutOfSteps
        self.dispatcher.allow_update()
        self._settle_rewards(groups)
        if not any(episode.reward is not None for group in groups for episode in group.episodes):
            return
        self._advantages.check(self.step + 1, groups)
        self.dispatcher.activity = "update"
        outline = [
            (g.role, g.weight, [(e.reward, [len(s.tokens) for s in e.segments]) for e in g.episodes]) for g in groups
        ]
        hosts.require_agreement(f"the episodes of update {self.step + 1}", repr(outline))
        self.samplers.unload()
        by_role = role_metrics(groups, lambda role: self.weights.version(self.settings.weights_of(role)))
        metrics = self.samplers.take_metrics() | self.weights.update(groups, loss)
        self._skipped_in_a_row = (self._skipped_in_a_row + 1) * bool(metrics["skipped_steps"])
        if metrics["skipped_steps"]:
            _logger.warning("Step %d: the gradient was not finite, so the weights were left as they were.", self.step)
        self.log(metrics | by_role)
        self._metrics.open_row(self.step)
        self.workdir.write_episodes(self.step, groups, self.settings.log.episodes)
        if self.workdir.writes and (every := self.settings.log.batches) and (self.step - 1) % every == 0:
            self.workdir.write(f"batches/step_{self.step:05d}.json", encode_batch(groups, self.tokenizer.vocab_size))
        if self._skipped_in_a_row == self.settings.max_idle_rounds:
            raise UserError(
                f"{self._skipped_in_a_row} updates in a row had a gradient that was not finite, so the run has stopped "
                "learning. Its checkpoints are unharmed. Try model.dtype=float32 or a lower grpo.learning_rate."
            )

    def _settle_rewards(self, groups: Sequence[Group]) -> None:
        """Makes each a plain float, or None if it is no finite number."""
        bad = {}
        for group in groups:
            for episode in group.episodes:
                given, number = episode.reward, as_number(episode.reward)
                episode.reward = number if number is not None and math.isfinite(number) else None
                if episode.reward is None and given is not None:
                    bad[group.role] = given
        for role, given in bad.items():
            message = "Step %d: episodes of the role %r are left out, since a reward is no finite number: %.100r"
            _logger.warning(message, self.step + 1, role, given)
