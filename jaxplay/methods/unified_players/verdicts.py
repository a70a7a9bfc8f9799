"""The verdict matrix: every verifier on every version of every trajectory, each in a process of its own."""

import asyncio
import dataclasses
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jaxplay.methods.unified_players.corruptor import Copy
from jaxplay.methods.unified_players.trajectories import Python, Trajectory
from jaxplay.sandbox import SandboxError

MAX_RERUNS = 8  # Calls of run_python with code that is not the trajectory's own.
REJECTED, ACCEPTED, CRASHED, MASKED = range(4)

_NUMPY = re.compile(r"\b(?:np|numpy)\b")  # The sandbox binds `np` only for code that names it.
_HARNESS = Path(__file__).with_name("harness.py").read_text()


@dataclass(frozen=True)
class Matrix:
    cells: np.ndarray  # [M verifiers, N trajectories, 1 + K versions]. Version 0 is the original.
    operators: np.ndarray  # [N, K], by name.

    @property
    def accepted(self) -> np.ma.MaskedArray:
        """A crash rejects an original, but does not catch a copy."""
        is_copy = np.arange(self.cells.shape[2]) > 0
        return np.ma.array(
            (self.cells == ACCEPTED) | (self.cells == CRASHED) & is_copy, float, mask=self.cells == MASKED
        )

    @property
    def valid(self) -> np.ndarray:
        """[M]: whether the verifier gave a verdict on some original."""
        return (self.cells[:, :, 0] <= ACCEPTED).any(1)

    def of(self, trajectories: Sequence[bool]) -> "Matrix":
        kept = np.asarray(trajectories, bool)
        return Matrix(self.cells[:, kept], self.operators[kept])


async def verdict(python: Python, verifier: str | None, task: str, trajectory: Trajectory) -> int:
    """Only a literal True accepts. It travels apart from whatever is printed."""
    if not verifier:
        return CRASHED
    harness = _HARNESS + "# numpy" * bool(_NUMPY.search(verifier))
    try:
        own = [step.code for step in trajectory.steps if step.code] if "run_python" in verifier else []
        outputs = {code: await python.output(code) for code in own}
        for _ in range(1 + MAX_RERUNS):
            args = verifier, task, dataclasses.asdict(trajectory), outputs
            value = (await python.sandbox.run(harness, call="verdict", args=args)).value
            if not isinstance(value, str):
                return ACCEPTED if value is True else REJECTED if value is False else CRASHED
            outputs[value] = await python.output(value.encode(errors="replace").decode())
    except SandboxError:
        return MASKED
    return CRASHED


async def verdict_matrix(
    python: Python,
    task: str,
    verifiers: Sequence[str | None],
    originals: Sequence[Trajectory],
    copies: Sequence[Sequence[Copy | None]],
    rng: random.Random,
) -> Matrix:
    """Equal cells are run once. All are run in a shuffled order, so that clock and process id tell nothing."""
    rows = [[first, *(copy and copy.trajectory for copy in own)] for first, own in zip(originals, copies, strict=True)]
    distinct = list(dict.fromkeys((code, each) for code in verifiers for row in rows for each in row if each))
    rng.shuffle(distinct)
    results = await asyncio.gather(*(verdict(python, code, task, each) for code, each in distinct))
    found = dict(zip(distinct, results, strict=True))
    cells = [[[found[code, each] if each else MASKED for each in row] for row in rows] for code in verifiers]
    return Matrix(np.array(cells), np.array([[copy.operator if copy else "" for copy in own] for own in copies], str))
