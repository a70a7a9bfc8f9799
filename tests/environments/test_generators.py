import asyncio

import pytest

from jaxplay.environments import read_programs
from jaxplay.environments.generators import Generator, read_generators, reasoning_gym, with_reasoning_gym
from jaxplay.errors import UserError
from jaxplay.sandbox import Sandbox, SandboxConfig

ENVIRONMENT = """
import random
from Gym.environment import VerifiableEnvironment

class Echo_Environment(VerifiableEnvironment):
    def _generate(self):
        self.parameter["number"] = random.randrange(self.parameter["N"], 2 * self.parameter["N"])

    def _prompt_generate(self):
        return f"Say {self.parameter['number']}"

    def _process(self, answer):
        return int(answer)

    def scorer(self, output):
        return 1.0 if self.processor(output) == self.parameter["number"] else -0.5
"""
CONTROLLER = """
from Gym.parameter_controller import ParameterController

class Echo_ParameterController(ParameterController):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.N = 100

    def update(self):
        self.N *= 10

    def get_parameter_list(self):
        return [dict(N=self.N)]
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return str(folder)


async def ask(sandbox, code, seed, answer=lambda question: ""):
    async with sandbox.open(code) as env:
        question = await env.reset(seed)
        step = await env.step(answer(question.observation))
    assert not question.fault
    assert step.terminated
    return question.observation, step.reward


@pytest.fixture(scope="module")
def gym():
    with Sandbox(with_reasoning_gym(SandboxConfig("warn", call_cpu_seconds=30))) as sandbox:
        yield sandbox


def test_every_reasoning_gym_task_runs_in_the_sandbox(gym):
    async def check():
        tasks = await reasoning_gym(gym, ["all"])
        assert len(tasks) >= 100
        fooled = []
        for task in tasks:
            question, reward = await ask(gym, task.program(0), 2, lambda _: "<answer>?!</answer>")
            assert question.strip() and 0 <= reward <= 1, task.name
            fooled += [task.name] * (reward == 1)
        assert set(fooled) <= {"game_of_life_halting"}  # Its own scorer takes any text for True.

    asyncio.run(check())


def test_a_reasoning_gym_answer_is_read_from_the_last_tags_or_else_the_whole_reply(gym):
    def reward(form):
        def answer(question):
            return form.format(
                sum(map(int, question.split(":")[1].strip(" =").replace("- ", "-").replace("+", "").split()))
            )

        return asyncio.run(ask(gym, Generator("chain_sum").program(1), 3, answer))[1]

    forms = ("<answer>x</answer> No: <answer> {} </answer>", " {}\n", "<answer>1{}1</answer>")
    assert [reward(form) == 1 for form in forms] == [True, True, False]
    with pytest.raises(UserError, match=r"no task 'chain_sums'\. Did you mean chain_sum"):
        asyncio.run(reasoning_gym(gym, ["chain_sums"]))


@pytest.mark.parametrize(
    "files",
    [
        {"echo.py": ENVIRONMENT + CONTROLLER},
        {
            "environment.py": "import torch",
            "environments/echo/environment.py": ENVIRONMENT,
            "environments/echo/__init__.py": "",
            "parameter_controllers/echo/parameter_controller.py": CONTROLLER,
        },
    ],
)
def test_a_users_generator_has_levels_and_keeps_held_out_questions_from_training(sandbox, tmp_path, files):
    (echo,) = read_generators(write(tmp_path, files), "generators")

    def run(level, seed, held_out=False, answer=lambda question: f"<answer>{question[4:]}</answer>"):
        return asyncio.run(ask(sandbox, echo.program(level, held_out), seed, answer))

    assert echo.name == "echo"
    assert [(len(question), reward) for question, reward in (run(0, 0), run(2, 0))] == [(7, 1), (9, 1)]
    assert [run(0, 0, answer=lambda _, text=text: text)[1] for text in ("<answer>1</answer>", "1")] == [-0.5, -1]
    trained, held = ({run(0, seed, held_out)[0] for seed in range(40)} for held_out in (False, True))
    assert min(len(trained), len(held)) > 10
    assert not trained & held


def test_a_generator_without_its_controller_is_named(tmp_path):
    with pytest.raises(UserError, match=r"not parameter_controllers/echo/parameter_controller\.py"):
        read_generators(write(tmp_path, {"environments/echo/environment.py": ""}), "generators")


def test_a_pool_is_any_tree_of_programs_or_a_runs_archive(tmp_path):
    files = {"programs/round_0/a.py": "a", "programs/round_0/a_hint.txt": "", "rejected/b.py": "b", ".git/c.py": "c"}
    assert read_programs(write(tmp_path, files), "pool") == {"programs/round_0/a.py": "a", "rejected/b.py": "b"}
    assert read_programs(write(tmp_path, {"config.json": "{}"}), "pool") == {"round_0/a.py": "a"}
    with pytest.raises(UserError, match=r"pool names .*absent, which is not a folder with \.py files"):
        read_programs(str(tmp_path / "absent"), "pool")
