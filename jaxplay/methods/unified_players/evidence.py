"""The evidence on a task: trajectories, verifiers, damaged copies, and the verdicts between them."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jaxplay import Job, Run
from jaxplay.methods.unified_players.corruptor import Corruptor
from jaxplay.methods.unified_players.rewards import executor_rewards
from jaxplay.methods.unified_players.roles import Attempt, Verifier, execute, python_of, write_verifiers
from jaxplay.methods.unified_players.settings import PlayersConfig
from jaxplay.methods.unified_players.verdicts import MASKED, Matrix, verdict_matrix
from jaxplay.parts import mean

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
    written = await write_verifiers(run, config, tasks, samples, verifiers)
    return await judge(run, config, tasks, attempts, written, copies)


async def judge(
    run: Run,
    config: PlayersConfig,
    tasks: Sequence[str],
    attempts: Sequence[list[Attempt]],
    verifiers: Sequence[list[Verifier]],
    copies: int,
) -> list[Evidence]:
    async def fill(job: Job, i: int) -> Matrix:
        python, rng, group = python_of(job, config), random.Random(job.seed), [a.trajectory for a in attempts[i]]
        for attempt in attempts[i]:  # Or an output that varies would match in the copies, and not in the originals.
            python.runs |= attempt.runs
        others = [own for task, own in zip(tasks, attempts, strict=True) if task != tasks[i]]
        strangers = [rng.choice(own).trajectory for own in rng.choices(others, k=STRANGERS * bool(others))]
        corruptor = Corruptor(python, rng, [each for each in strangers if each.final_answer])
        damaged = [await corruptor.copies(each, group, copies, config.operators) for each in group]
        return await verdict_matrix(python, tasks[i], [each.code for each in verifiers[i]], group, damaged, rng)

    matrices = await run.map(None, fill, range(len(tasks)))
    return list(map(Evidence, tasks, attempts, verifiers, matrices))
