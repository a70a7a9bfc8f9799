"""Measures the sandbox with its default settings, counting CPU time over all its processes. Linux only.

Run: python benchmarks/sandbox.py
"""

import asyncio
import contextlib
import json
import os
import time
from pathlib import Path

from jaxplay.sandbox import Sandbox

EPISODES, STEPS = 512, 20
GAME = """
class GuessEnv:
    def reset(self, seed=None):
        self.secret = random.Random(seed).randrange(1000)
        return "Guess my number.", {}

    def step(self, action):
        return ("Higher. " if len(action) < self.secret else "Lower. ") * 40, 0.0, False, False, {}
"""


def descendants(pid: int) -> list[int]:
    children = [int(c) for path in Path(f"/proc/{pid}/task").glob("*/children") for c in path.read_text().split()]
    return children + [process for child in children for process in descendants(child)]


def cpu_seconds() -> float:
    own = time.process_time()
    return (
        own + sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in descendants(os.getpid())) / 1e9
    )


def pss_mb() -> float:
    rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in descendants(os.getpid()))
    return sum(int(rollup.split("Pss:")[1].split()[0]) for rollup in rollups) / 1024


async def measure(sandbox: Sandbox) -> dict[str, float]:
    async with contextlib.AsyncExitStack() as stack:
        before = cpu_seconds()
        # Each program differs, so that none is compiled for another.
        envs = [await stack.enter_async_context(sandbox.open(f"{GAME}# {i}\n")) for i in range(EPISODES)]
        steps = await asyncio.gather(*(env.reset(i) for i, env in enumerate(envs)))
        started = cpu_seconds()
        for _ in range(STEPS):
            steps += await asyncio.gather(*(env.step("x" * 600) for env in envs))
        stepped = cpu_seconds()
        assert not any(step.fault for step in steps)
        return {
            "start_cpu_ms": round(1e3 * (started - before) / EPISODES, 2),
            "steps_per_cpu_s": round(EPISODES * STEPS / (stepped - started)),
            "pss_mb_at_512": round(pss_mb()),
        }


if __name__ == "__main__":
    with Sandbox() as pool:
        print(json.dumps(asyncio.run(measure(pool)) | {"layers": pool.layers}))
