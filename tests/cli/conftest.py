import json
import logging
from types import SimpleNamespace

import pytest

from jaxplay.cli import main
from tests.scripted import restoring_the_compilation_cache

GAME = """\
import random


class DoorEnv:
    def reset(self, seed=None):
        return f"Door {seed}. Café {random.random()}", {}

    def step(self, action):
        print("noise")
        won = action == "\\\\boxed{open}"
        return f"You said {action}", float(won), won, False, {}
"""


@pytest.fixture(scope="session")
def game(tmp_path_factory):
    path = tmp_path_factory.mktemp("games") / "door.py"
    path.write_text(GAME, encoding="utf-8")
    return path


@pytest.fixture
def jaxplay(capfd, monkeypatch):
    """Runs the command in this process. With `--json`, every line of standard output must parse."""
    logger = logging.getLogger("jaxplay")
    for name in ("handlers", "propagate"):
        monkeypatch.setattr(logger, name, getattr(logger, name))

    def run(*words):
        with restoring_the_compilation_cache():
            try:
                status = main(list(map(str, words)))
            except SystemExit as exit:
                status = exit.code
        out, err = capfd.readouterr()
        lines = [json.loads(line) if "--json" in words else line for line in out.splitlines()]
        return SimpleNamespace(status=status, lines=lines, err=err)

    level = logger.level
    yield run
    logger.setLevel(level)
