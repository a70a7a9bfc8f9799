"""Measures UnifiedPlayers' verdict matrix or its corruptor, and prints one JSON line.

Run: python benchmarks/verdicts.py speed [--preload numpy sympy]
     python benchmarks/verdicts.py corruptor --solutions gsm8k-test.jsonl

`corruptor` reads worked solutions in GSM8K's form, once as prose and once with each calculation as a tool call.
"""

import argparse
import asyncio
import json
import random
import re
import time
from collections import Counter

from jaxplay.data import read_records
from jaxplay.methods.unified_players.corruptor import OPERATORS, Copy, Corruptor
from jaxplay.methods.unified_players.trajectories import Python, Step, Trajectory
from jaxplay.methods.unified_players.verdicts import ACCEPTED, verdict_matrix
from jaxplay.sandbox import Sandbox, SandboxConfig

TASKS, VERIFIERS, ORIGINALS, COPIES = 20, 4, 8, 4
VERIFIER = """
def verify(task, trajectory):  # Number %d.
    step = trajectory["steps"][0]
    return run_python(step["code"]) == step["output"] == trajectory["final_answer"]
"""
CALCULATION = re.compile(r"<<([^<>=]*)=[^<>]*>>")


async def speed(sandbox: Sandbox) -> dict[str, float]:
    """No two cells are equal, and each verifier asks for the trajectory's code to be run again."""

    def trajectory(number: int, output: int) -> Trajectory:
        return Trajectory((Step("", f"print({number})", str(output)),), str(output))

    async def matrix(task: int) -> int:
        originals = [trajectory(i, i) for i in range(ORIGINALS)]
        copies = [[Copy("", trajectory(i, i + k + 1)) for k in range(COPIES)] for i in range(ORIGINALS)]
        verifiers = [VERIFIER % (task * VERIFIERS + j) for j in range(VERIFIERS)]
        cells = (await verdict_matrix(Python(sandbox), "", verifiers, originals, copies, random.Random(task))).cells
        assert (cells == ACCEPTED).sum() == (cells[:, :, 0] == ACCEPTED).sum() == VERIFIERS * ORIGINALS
        return cells.size

    started = time.perf_counter()
    verdicts = sum(await asyncio.gather(*map(matrix, range(TASKS))))
    return {"verdicts": verdicts, "verdicts_per_s": verdicts / (time.perf_counter() - started)}


async def as_trajectory(solution: str, python: Python | None) -> Trajectory:
    work, _, answer = (part.strip() for part in solution.rpartition("####"))
    *parts, last = CALCULATION.split(work) if python else [CALCULATION.sub("", work)]
    calls = [(prose, f"print({formula})") for prose, formula in zip(parts[::2], parts[1::2], strict=True)]
    steps = [Step(prose, code, await python.output(code)) for prose, code in calls if python]
    return Trajectory((*steps, Step(f"{last}\n\\boxed{{{answer}}}")), answer)


def form(trajectory: Trajectory) -> list[str]:
    """What is left without the numbers, and without the operators of the code."""
    texts = [(step.reasoning, re.sub(r"[-+*/]+", "+", step.code or ""), step.output) for step in trajectory.steps]
    return [re.sub(r"-?\d[\d,]*(\.\d+)?", "0", text or "") for own in texts for text in own]


async def corruptor(sandbox: Sandbox, solutions: list[str], tools: bool) -> dict[str, float]:
    """The share of the solutions that get a copy of the same form, from a usual draw and from each operator alone."""
    counts: Counter[str] = Counter()

    async def damage(seed: int, solution: str) -> None:
        python = Python(sandbox)
        original, damager = (
            await as_trajectory(solution, python if tools else None),
            Corruptor(python, random.Random(seed)),
        )
        draws = {name: await damager.copies(original, [original], 1, [name]) for name in OPERATORS}
        for name, copies in (draws | {"any": await damager.copies(original, [original], COPIES, [*OPERATORS])}).items():
            counts[name] += any(copy and form(copy.trajectory) == form(original) for copy in copies)

    await asyncio.gather(*(damage(*each) for each in enumerate(solutions)))
    return {name: round(count / len(solutions), 4) for name, count in counts.items() if count}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("speed", "corruptor"))
    parser.add_argument("--solutions", default="gsm8k-test.jsonl")
    parser.add_argument("--preload", nargs="*", default=())
    args = parser.parse_args()
    with Sandbox(SandboxConfig(preload=args.preload)) as sandbox:
        if args.what == "speed":
            print(json.dumps(asyncio.run(speed(sandbox))))
            return
        solutions = read_records(args.solutions, lambda record: record.text("answer"), "--solutions", ["answer"])
        forms = {"prose": False, "tool_calls": True}
        print(json.dumps({name: asyncio.run(corruptor(sandbox, solutions, tools)) for name, tools in forms.items()}))


if __name__ == "__main__":
    main()
