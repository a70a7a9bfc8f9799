"""A trajectory as a verifier gets it, and the Python tool whose record it holds."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from jaxplay.parts import canonical
from jaxplay.sandbox import Sandbox

Runs = dict[str, tuple[str, bool]]  # By code: its output, and whether it ended well.


@dataclass(frozen=True)
class Step:
    reasoning: str
    code: str | None = None
    output: str | None = None  # From the sandbox, never from what a model wrote.


@dataclass(frozen=True)
class Trajectory:
    """It has no id or label, so a damaged copy differs from an original in its content alone."""

    steps: tuple[Step, ...]
    final_answer: str | None


def majority(trajectories: Sequence[Trajectory]) -> tuple[str, float]:
    """The commonest answer, the earliest on ties, and its share."""
    answers = [each.final_answer for each in trajectories if each.final_answer]
    votes = Counter(map(canonical, answers))
    label = max(answers, key=lambda answer: votes[canonical(answer)], default="")
    return label, votes[canonical(label)] / len(trajectories)


class Python:
    """The tool. Executor, corruptor and verifiers all get their outputs from it, so that these look alike.

    Each distinct code is run once. `cut` shortens an output.
    """

    def __init__(self, sandbox: Sandbox, cut: Callable[[str], str] = str) -> None:
        self.sandbox, self._cut = sandbox, cut
        self.runs: Runs = {}
        self._locks: dict[str, asyncio.Lock] = {}

    async def output(self, code: str) -> str:
        """What the code prints, and then its error."""
        return (await self.run(code))[0]

    async def run(self, code: str) -> tuple[str, bool]:
        async with self._locks.setdefault(code, asyncio.Lock()):
            if code not in self.runs:
                result = await self.sandbox.run(code)
                error = result.fault.message if result.fault else ""
                self.runs[code] = f"{self._cut(result.output).strip()}\n{error}".strip(), not result.fault
        return self.runs[code]
