"""What a method sees: `run.map` plays episodes and `run.update` trains on them."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence

from etils import epath

from jaxplay.devices import hosts
from jaxplay.episodes import Group
from jaxplay.errors import UserError
from jaxplay.grpo.advantages import advantages
from jaxplay.grpo.loss import TokenLoss
from jaxplay.runtime.dispatcher import Dispatcher
from jaxplay.runtime.metrics import Metrics, as_number, role_metrics
from jaxplay.runtime.samplers import Policy
from jaxplay.runtime.settings import Settings
from jaxplay.sandbox import Sandbox
from jaxplay.text.answers import task_key
from jaxplay.workdir import Workdir
from jaxplay.workdir.batches import encode_batch, read_batch

FLAT_UPDATES = 5  # In a row, before a warning.

_logger = logging.getLogger(__name__)


class OutOfSteps(BaseException):
    """Ends a round that goes on past the last update. It is no Exception, so that a method cannot swallow it."""


class Run(Dispatcher):
    """`corpus` has the documents of `data.corpus`, and is empty without one."""

    def __init__(
        self,
        settings: Settings,
        policy: Policy,
        sandbox: Sandbox,
        corpus: Sequence[str],
        workdir: Workdir,
        metrics: Metrics,
        held_out: Iterable[str] = (),
    ) -> None:
        super().__init__(settings, policy, sandbox, metrics.add)
        self.corpus, self.workdir, self._metrics = corpus, workdir, metrics
        self._held_out = frozenset(map(task_key, held_out))
        self._skipped_in_a_row, self._flat_in_a_row, self._warned = 0, 0, set[str]()

    @property
    def step(self) -> int:
        """Updates so far."""
        return self._policy.roles.step

    @property
    def steps_left(self) -> int:
        return self.settings.steps - self.step

    def begin(self, round: int, evaluation: bool = False) -> None:
        super().begin(round, evaluation)
        self.kept = False

    def is_held_out(self, task: str) -> bool:
        """Whether an evaluation suite has this question, task or program."""
        return bool(self._held_out) and task_key(task) in self._held_out

    def log(self, figures: Mapping[str, float | None]) -> None:
        """Adds figures to `metrics.jsonl`."""
        self._metrics.log(figures)

    def keep_round(self) -> None:
        """Has the state of this round saved, and the round not counted as idle, although it makes no update."""
        self.kept = True

    def restart_weights(self) -> None:
        """Puts every trained role back to the starting model, with a new optimiser. The count of steps goes on."""
        self._policy.unload()
        self._policy.roles.restart()

    def _check_may_sample(self) -> None:
        if self.steps_left <= 0 and not self._evaluation:
            raise OutOfSteps

    def load_batch(self, path: epath.PathLike) -> list[Group]:
        """The groups of an update that a run kept under `batches/`."""
        return read_batch(path, self.tokenizer.vocab_size)

    def update(self, groups: Sequence[Group], loss: TokenLoss | None = None) -> None:
        """One GRPO update. If no episode has a reward there is nothing to train on, and no step is counted.

        `loss` takes the place of the clipped term.
        """
        if self.steps_left <= 0:
            raise OutOfSteps
        self._settle_rewards(groups)
        if not any(episode.reward is not None for group in groups for episode in group.episodes):
            return
        self._warn_of_lone_episodes(groups)
        self._warn_of_flat_updates(groups)
        self.activity = "update"
        outline = [
            (g.role, g.weight, [(e.reward, [len(s.tokens) for s in e.segments]) for e in g.episodes]) for g in groups
        ]
        hosts.require_agreement(f"the episodes of update {self.step + 1}", repr(outline))
        figures = self._policy.update(groups, loss)
        self._skipped_in_a_row = (self._skipped_in_a_row + 1) * bool(figures["skipped_steps"])
        if figures["skipped_steps"]:
            _logger.warning("Step %d: the gradient was not finite, so the weights were left as they were.", self.step)
        self.log(figures | role_metrics(groups))
        self._metrics.open_row(self.step)
        self.workdir.write_episodes(self.step, groups, self.settings.log.episodes)
        if self.workdir.writes and (every := self.settings.log.batches) and (self.step - 1) % every == 0:
            self.workdir.write(f"batches/step_{self.step:05d}.json", encode_batch(groups, self.tokenizer.vocab_size))
        if self._skipped_in_a_row == self.settings.max_idle_rounds:
            raise UserError(
                f"{self._skipped_in_a_row} updates in a row had a gradient that was not finite, so the run has stopped "
                "learning. Its checkpoints are sound. Try model.dtype=float32 or a lower grpo.learning_rate."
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

    def _warn_of_flat_updates(self, groups: Sequence[Group]) -> None:
        flat = not any(group.weight * advantage for group in groups for _, advantage in advantages(group))
        self._flat_in_a_row = (self._flat_in_a_row + 1) * flat
        if self._flat_in_a_row == FLAT_UPDATES:
            _logger.warning(
                "Step %d: nothing is being learned. In %d updates in a row, all episodes of a group had the same "
                "reward, so every advantage was 0. Read some under episodes/, then change the tasks or the reward.",
                *(self.step + 1, FLAT_UPDATES),
            )

    def _warn_of_lone_episodes(self, groups: Sequence[Group]) -> None:
        """Once for each role that has no group to learn from."""
        able = {group.role for group in groups if group.baseline == "none" or len(group.episodes) > 1}
        for group in groups:
            if group.episodes and group.role not in able | self._warned:
                self._warned.add(group.role)
                _logger.warning(
                    "Step %d: every group of the role %r has one episode, so every advantage is 0. The baseline %r "
                    "needs two episodes or more in a group. Play each item several times, or use the baseline 'none'.",
                    *(self.step + 1, group.role, group.baseline),
                )
