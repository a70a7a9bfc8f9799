"""The machine of stages, on a run that only counts."""

import asyncio
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest

from jaxplay import UserError
from jaxplay.parts import StagedState


@dataclass
class State(StagedState):
    tasks: list[int] = field(default_factory=list)


async def write(run, config, state):
    state.tasks.append(state.done)
    run.kept = True


async def train(run, config, state):
    run.step += run.round != 2


def rounds(schedule, count):
    run, state, seen = SimpleNamespace(step=0, log=lambda metrics: None), State(), []
    for run.round in range(count):
        run.kept = False
        state = asyncio.run(state.play(run, None, lambda config, state: schedule))
        seen.append((state.iteration, state.stage, state.done, len(state.tasks)))
    return seen


def test_stages_count_updates_and_kept_rounds_and_start_over_in_each_iteration():
    assert rounds({"write": (write, 2), "skipped": (train, 0), "train": (train, 1)}, 5) == [
        (1, "write", 1, 1),
        (1, "write", 2, 2),
        (1, "train", 0, 2),  # An idle round does not count.
        (1, "train", 1, 2),
        (2, "write", 1, 1),
    ]


def test_a_schedule_with_nothing_to_play_is_named():
    with pytest.raises(UserError, match="nothing to play"):
        rounds({"train": (train, 0)}, 1)
