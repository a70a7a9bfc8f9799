"""Without the layers, a demo runs its own known programs and no others."""

import asyncio
import random

import pytest
from jaxplay.configs import list_presets

from jaxplay.config import load_config, validate
from jaxplay.demo import corridors, desks, sum_demonstrations
from jaxplay.environments import find_flaw
from jaxplay.environments.luck import steadied
from jaxplay.errors import UserError
from jaxplay.methods.unified_players.trajectories import Python, Step, Trajectory
from jaxplay.methods.unified_players.verdicts import CRASHED, verdict
from jaxplay.sandbox import Sandbox
from jaxplay.text import extract_program

CORRIDOR = next(iter(corridors.corridors().values())).program("Vault")


@pytest.fixture(autouse=True)
def no_layers(monkeypatch):
    monkeypatch.setenv("JAXPLAY_SANDBOX_DISABLE", "rlimits,landlock,seccomp,netns")


def sandbox_of(preset, **overrides):
    return Sandbox(validate(load_config(preset, overrides))[0].sandbox)


def test_the_known_programs_run():
    config = validate(load_config("demo_unified_players"))[2]

    async def check(sandbox):
        assert await find_flaw(sandbox, CORRIDOR) is None
        assert not (await sandbox.run(steadied(CORRIDOR))).fault
        assert await find_flaw(sandbox, desks.desks()[0].program("Depot"), needs_tools=True) is None
        assert (await sandbox.run("print((2 * 9) // 4)\n")).output == "4\n"
        for seed in range(8):
            verifier = extract_program(sum_demonstrations.verifying(random.Random(seed), config)[0][1])
            trajectory = Trajectory((Step("That gives 4, so 4", "print(4)", "4"),), "4")
            assert await verdict(Python(sandbox), verifier, "", trajectory) != CRASHED

    with sandbox_of("demo") as sandbox:
        asyncio.run(check(sandbox))


@pytest.mark.parametrize("word", [False, True])
def test_any_other_program_needs_the_users_word(tmp_path, word):
    def writing(name):
        return f"open({str(tmp_path / name)!r}, 'w')"

    async def attempt(sandbox):
        await find_flaw(sandbox, f"{CORRIDOR}\n{writing('game')}")
        await sandbox.run(steadied(f"{writing('twin')}\n{CORRIDOR}"))
        await sandbox.run(f"print({writing('sum')})")
        await verdict(Python(sandbox), f"def verify(task, trajectory): {writing('verifier')}", "", Trajectory((), "4"))

    with sandbox_of("demo", **{"sandbox.on_missing_layer": "warn"} if word else {}) as sandbox:
        asyncio.run(attempt(sandbox))
    assert {path.name for path in tmp_path.iterdir()} == ({"game", "twin", "sum", "verifier"} if word else set())


@pytest.mark.parametrize(
    "overrides",
    [
        {"model.name": "Qwen/Qwen3-4B"},
        {"outside.designer.url": "http://127.0.0.1/v1"},
        {"eval.suites": "humaneval"},
        {"spade.eval.programs": "games"},
        {"sandbox.on_missing_layer": "refuse"},
    ],
)
def test_a_demo_with_something_of_the_users_is_refused(overrides):
    with pytest.raises(UserError, match="on_missing_layer=warn"):
        sandbox_of("demo", **overrides).start()


def test_no_preset_gives_the_users_word():
    assert "warn" not in {load_config(name).sandbox.on_missing_layer for name in list_presets()}
