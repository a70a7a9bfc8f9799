"""For methods whose roles train in turn: which stage a round plays, and the pool of tasks that one stage gathers."""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from jaxplay.errors import PassingError, UserError, require_at_least
from jaxplay.parts.proposals import listed, tally
from jaxplay.runtime.run import Run
from jaxplay.runtime.settings import Settings

Schedule = Mapping[str, tuple[Callable[[Run, Any, Any], Awaitable[Any]], int]]  # By stage: its round, and its length.

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingStage:
    steps: int = 20
    prompts: int = 64  # In a step.
    samples: int = 8  # Of each.

    def __post_init__(self) -> None:
        require_at_least(0, self, "steps")
        require_at_least(1, self, "prompts")
        require_at_least(2, self, "samples")


@dataclass
class StagedState:
    """A method's state extends this with its own fields, which start over in each iteration."""

    iteration: int = 1
    stage: str = ""  # Empty for the first.
    done: int = 0  # Updates of the stage, or kept rounds.
    outcomes: dict[str, int] = field(default_factory=dict)  # Of the pool's candidates.
    empty_pools: int = 0  # In a row.

    async def play(self, run: Run, config: Any, schedule: Callable[[Any, Self], Schedule]) -> Self:
        """Plays one round of the first stage that is not over. `schedule` gives an iteration's stages, in order."""
        state, step = self._due(config, schedule), run.step
        run.log({"iteration": state.iteration})
        play_round, _ = schedule(config, state)[state.stage]
        state = await play_round(run, config, state) or state
        return replace(state, done=state.done + (run.step - step or run.kept))

    def _due(self, config: Any, schedule: Callable[[Any, Self], Schedule]) -> Self:
        for state in (self, self.next_iteration()):
            names = list(schedule(config, state))
            for name in names[names.index(state.stage) if state.stage else 0 :]:
                state = replace(state, stage=name, done=state.done if name == state.stage else 0)
                if state.done < schedule(config, state)[name][1]:
                    return state
        raise UserError(f"Every stage of iteration {state.iteration} has a length of 0, so there is nothing to play.")

    def next_iteration(self) -> Self:
        return type(self)(self.iteration + 1, empty_pools=self.empty_pools)

    def gathered(self, run: Run, kept: Iterable[Any], rejections: Iterable[str]) -> Self:
        """After a round that adds to the pool: archives the `kept` tasks, keeps the round and counts its outcomes."""
        folder = f"task_pools/iteration_{self.iteration:03d}"
        if not self.done:
            run.workdir.remove(folder)  # A stage that is played again after a restart may come out differently.
        run.workdir.write_records(f"{folder}/round_{self.done:03d}.jsonl", kept)
        run.keep_round()
        return replace(self, outcomes=dict(Counter(self.outcomes) + tally(rejections)))

    def pool_closed(self, run: Run, size: int, max_empty: int, section: str, wanted: int = 1) -> Self:
        """After the last such round: warns of a pool with fewer than `wanted`, and raises at `max_empty` empty ones."""
        seen, in_a_row = listed(self.outcomes), 0 if size else self.empty_pools + 1
        empty = f"Round {run.round}: the task pool is empty (candidates: {seen})"
        if in_a_row >= max_empty:
            raise PassingError(  # A server may be down.
                f"{empty}. That makes {in_a_row} empty pool(s) in a row. See what the model wrote under "
                f"{run.workdir.path / 'proposals'}, then raise {section}.max_empty_stages, or change the model, the "
                f"prompts or {section}.band in a new workdir."
            )
        if not size:
            _logger.warning("%s, so training on it is skipped.", empty)
            run.count("pool/empty", 1)
        elif size < wanted:
            _logger.warning("Round %d: the pool has only %d tasks (candidates: %s).", run.round, size, seen)
        return replace(self, empty_pools=in_a_row)


def ending_after(settings: Settings, planned_steps: int) -> Settings:
    """With none planned, `steps` alone counts."""
    return replace(settings, steps=min(settings.steps, planned_steps or settings.steps))
