"""One host of a run whose first round tests `run.map`, and whose second goes wrong on host 1 alone."""

import asyncio
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import jax
import pytest

from jaxplay.config import METHODS, default_config
from jaxplay.devices import hosts
from jaxplay.episodes import Episode, Group
from jaxplay.errors import UserError, exit_status
from jaxplay.runtime.method import Method
from jaxplay.training import train_on
from tests.pods.scripted_host import HostPolicy, local_checkpoint
from tests.two_steps import evaluate

workdir, fault = sys.argv[1:]


@dataclass
class State:
    host: int = 0


async def where(job, size):
    return jax.process_index(), bytes([7]) * size


async def fail_on_host_1(job, item):
    await asyncio.sleep({0: 600}[jax.process_index()])  # Host 0 must not wait this out.


async def play_round(run, config, state):
    run.update([Group("role", [Episode([], 0.0)])])
    if run.round and fault == "save":
        if jax.process_index():
            mock.patch("tensorstore.open", side_effect=OSError("No space left")).start()
        return state
    if run.round:
        return State(jax.process_index() if fault == "drift" else 1 // (1 - jax.process_index()))
    assert await run.map("role", where, [0]) == [(0, b"")]
    large = 2 * hosts.CHUNK + 5
    assert await run.map("role", where, [1, 2, large]) == [(1, b"\7"), (0, b"\7\7"), (1, b"\7" * large)]
    with pytest.raises(KeyError):
        await run.map("role", fail_on_host_1, range(4))

    async def design_and_play(job, item):
        run.count("chains", 1)
        return [host for role in ("role", "other")[item:] for host, _ in await run.map(role, where, [0, 0])]

    maps = run.map(None, design_and_play, [0, 1]), run.map("other", where, [1]), run.map("role", where, [0, 0])
    assert await asyncio.gather(*maps) == [[[0] * 4, [1] * 2], [(0, b"\7")], [(0, b""), (1, b"")]]

    async def wait_for_the_other(job, item):
        while item and not Path(workdir, "fed").exists():
            await asyncio.sleep(0.01)
        return item

    async def answer(job, item):
        Path(workdir, "fed").touch()
        return item, jax.process_index()

    first = run.start("role", wait_for_the_other, [0, 1])
    second = run.start("role", answer, first, n=2)
    assert (await first, await second) == ([0, 1], [[(item, 0), (item, 1)] for item in (0, 1)])
    print("The first round went well.", flush=True)
    return state


hosts.join()
METHODS["toy"] = Method("toy", play_round, state=State, evaluate=evaluate, roles={"role": "policy", "other": "base"})
config = default_config("toy")
config.checkpoint.every = 1
config.sandbox.update(on_missing_layer="warn", preload=())
try:
    train_on(HostPolicy(local_checkpoint()).open, config, workdir)
except UserError as error:  # As the command does.
    print(error)
    sys.exit(exit_status(error))
