"""The evidence on a task: trajectories, verifiers, damaged copies, and the verdicts between them."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jaxplay import Job, Run
from jaxplay.methods.unified_players.corruptor import Corruptor
from jaxplay.methods.unified_players.rewards import executor_rewards
from jaxplay.methods.unified_players.roles import (
    Attempt,
    Verifier,
    attempt_with_python,
    evaluator_prompt,
    execute,
    python_of,
    write_verifier,
)
from jaxplay.methods.unified_players.settings import PlayersConfig
from jaxplay.methods.unified_players.verdicts import MASKED, Matrix, verdict_matrix
from jaxplay.parts import mean, play_and_judge

STRANGERS = 16  # Trajectories of other tasks that a transplant chooses from.


@dataclass
class Evidence:
    task: str
    attempts: list[Attempt]
    verifiers: list[Verifier]
    matrix: Matrix

    @cached_property
    def rewards(self) -> list[float | None]:
        """The executor's."""
        return executor_rewards(self.matrix, [bool(each.trajectory.final_answer) for each in self.attempts])

    @property
    def p(self) -> float:
        return mean(reward for reward in self.rewards if reward is not None)

    @property
    def lost(self) -> bool:
        """Whether the sandbox failed to give any verdict on the originals."""
        return bool((self.matrix.cells[:, :, 0] == MASKED).all())

    def record(self) -> dict[str, Any]:
        return {
            "task": self.task,
            "trajectories": [each.trajectory for each in self.attempts],
            "verifiers": [each.code for each in self.verifiers],
            "operators": self.matrix.operators.tolist(),
            "verdicts": self.matrix.cells.tolist(),
        }


async def gather(run: Run, config: PlayersConfig, tasks: Sequence[str], verifiers: int, copies: int) -> list[Evidence]:
    """From the executor and the evaluator as they are now."""
    extra = int(config.evaluator_sees == "task+sample")
    attempts = await execute(run, config, tasks, config.trajectories + extra)
    samples = [group.pop().trajectory if extra else None for group in attempts]
    prompts = [
        evaluator_prompt(*pair, run.settings.sandbox.call_cpu_seconds, config)
        for pair in zip(tasks, samples, strict=True)
    ]

    async def write(job: Job, i: int) -> Verifier:
        return await write_verifier(config, job, prompts[i])

    async def fill(job: Job, case: tuple[int, list[Verifier]]) -> tuple[list[Verifier], Matrix]:
        i, written = case
        others = [own for task, own in zip(tasks, attempts, strict=True) if task != tasks[i]]
        return written, await _verdicts(job, config, tasks[i], attempts[i], written, others, copies)

    async def judge(places: Sequence[int], written: list[list[Verifier]]) -> list[tuple[list[Verifier], Matrix]]:
        return await run.map(None, fill, list(zip(places, written, strict=True)))

    found = await play_and_judge(run, "evaluator", write, range(len(tasks)), verifiers, None, judge)
    return [Evidence(task, own, *rest) for task, own, rest in zip(tasks, attempts, found, strict=True)]


async def verify(
    run: Run, config: PlayersConfig, tasks: Sequence[tuple[str, list[Verifier]]], n: int
) -> list[Evidence]:
    """`n` attempts at each task, before the verifiers that it comes with."""

    async def attempt(job: Job, task: tuple[str, list[Verifier]]) -> Attempt:
        return await attempt_with_python(config, job, task[0])

    async def fill(job: Job, case: tuple[tuple[str, list[Verifier]], list[Attempt]]) -> Evidence:
        (task, verifiers), attempts = case
        return Evidence(task, attempts, verifiers, await _verdicts(job, config, task, attempts, verifiers))

    async def judge(own: Sequence[tuple[str, list[Verifier]]], attempts: list[list[Attempt]]) -> list[Evidence]:
        return await run.map(None, fill, list(zip(own, attempts, strict=True)))

    return await play_and_judge(run, "executor", attempt, tasks, n, None, judge)


async def _verdicts(
    job: Job,
    config: PlayersConfig,
    task: str,
    attempts: Sequence[Attempt],
    verifiers: Sequence[Verifier],
    others: Sequence[list[Attempt]] = (),
    copies: int = 0,
) -> Matrix:
    """`others` are the attempts at other tasks."""
    python, rng, group = python_of(job, config), random.Random(job.seed), [each.trajectory for each in attempts]
    for attempt in attempts:  # Or an output that varies would match in the copies, and not in the originals.
        python.runs |= attempt.runs
    strangers = [rng.choice(own).trajectory for own in rng.choices(others, k=STRANGERS * bool(others))]
    corruptor = Corruptor(python, rng, [each for each in strangers if each.final_answer])
    damaged = [await corruptor.copies(each, group, copies, config.operators) for each in group]
    return await verdict_matrix(python, task, [each.code for each in verifiers], group, damaged, rng)
