"""The total of memory: programs are evicted and played again, and no caller can tell."""

import asyncio
import contextlib
import os

import pytest

from jaxplay.sandbox import SandboxError, procfs

pytestmark = pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="This needs /proc.")

GREEDY = """
import os, time
class GreedyEnv:
    def reset(self, seed=None):
        self.hoard, self.count = b"x" * (40 << 20), seed
        return START, {}

    def step(self, action):
        self.count += random.randrange(1000)
        return str(self.count), 0, False, False, {}
"""
REPEATING = GREEDY.replace("START", "'Go.'")


def held_by_children(pool):
    server = pool._server._process.pid
    with open(f"/proc/{server}/task/{server}/children") as file:
        return sum(procfs.held(int(pid), 0) for pid in file.read().split())


async def in_lockstep(pool, code):
    """All stay open, and none takes a turn before the others have had theirs."""
    async with contextlib.AsyncExitStack() as stack:
        envs = [await stack.enter_async_context(pool.open(code)) for _ in range(6)]
        await asyncio.gather(*(env.reset(seed) for seed, env in enumerate(envs)))
        turns = []
        for _ in range(2):
            turns.append(await asyncio.gather(*(env.step("") for env in envs)))
            await asyncio.sleep(0.2)
        return turns, held_by_children(pool)


def test_environments_past_the_total_play_as_they_would_with_room(make_sandbox):
    turns, held = asyncio.run(in_lockstep(make_sandbox(memory_mib=64, total_memory_mib=4096), REPEATING))
    assert held > 240 << 20 and not any(step.fault for steps in turns for step in steps)
    crowded, held = asyncio.run(in_lockstep(make_sandbox(memory_mib=64, total_memory_mib=100), REPEATING))
    assert crowded == turns and held < 200 << 20


def test_an_environment_that_does_not_repeat_is_the_pools_failure_and_gets_no_score(make_sandbox):
    async def play(pool):
        async with pool.open(GREEDY.replace("START", "str(os.getpid())")) as env:
            await env.reset(0)
            await asyncio.sleep(0.5)
            await env.step("")

    with pytest.raises(SandboxError, match="total_memory_mib"):
        asyncio.run(play(make_sandbox(memory_mib=64, total_memory_mib=20)))


def test_runs_past_the_total_take_turns(make_sandbox):
    async def run_all(pool):
        code = "import time; hoard = b'x' * (40 << 20); time.sleep(0.2); print(len(hoard))"
        return await asyncio.gather(*(pool.run(code) for _ in range(3)))

    results = asyncio.run(run_all(make_sandbox(memory_mib=64, total_memory_mib=20)))
    assert [result.output for result in results] == [f"{40 << 20}\n"] * 3


def test_the_default_total_fits_the_host():
    assert 0 < procfs.total_mib(0) << 21 <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
