import pytest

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
