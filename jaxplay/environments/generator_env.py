"""The environment around a procedural generator. This file's text is sent to the sandbox, followed by its `TASK`."""

import abc
import contextlib
import copy
import random
import re
import sys
import types
import zlib
from collections.abc import Callable
from typing import Any

Problem = tuple[str, Callable[[str], float]]  # The question, and what scores a reply.

TASK: dict[str, Any] = {}
HELD_OUT_ONE_IN = 5
DRAWS = 40


class TooFewQuestions(Exception):
    """A level may have none of the right kind."""


class GeneratorEnv:
    """One question and one reply. A question's hash decides whether it is for training or held out."""

    def reset(self, seed: int | None = None) -> str:
        seeds, draw = random.Random(seed), _rlve if TASK["sources"] else _reasoning_gym
        for _ in range(DRAWS):
            question, self._score = draw(seeds.randrange(2**31))
            if (zlib.crc32(question.encode()) % HELD_OUT_ONE_IN == 0) == TASK["held_out"]:
                return question
        raise TooFewQuestions(f"{DRAWS} draws found none {'held out' if TASK['held_out'] else 'to train on'}")

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        return "", self._score(action), True, False, {}


def _last_answer(reply: str, opening: str = "<answer>", closing: str = "</answer>") -> str | None:
    answers = re.findall(f"{re.escape(opening)}(.*?){re.escape(closing)}", reply, re.DOTALL)
    return answers[-1] if answers else None


def _dataset(seed: int) -> Any:
    """A few curricula have levels that their own task refuses. The next lower one stands in, or the task's defaults."""
    from reasoning_gym import factory

    name, sizes = TASK["name"], {"seed": seed, "size": 1}
    for level in range(TASK["level"], -1, -1) if factory.has_curriculum(name) else ():
        curriculum = factory.create_curriculum(name)
        curriculum.set_global_level(level)
        with contextlib.suppress(AssertionError):
            return factory.DATASETS[name][0](config=curriculum.generate_configuration(sizes))
    return factory.create_dataset(name, **sizes)


def _reasoning_gym(seed: int) -> Problem:
    dataset = _dataset(seed)
    entry = dataset[0]

    def score(reply: str) -> float:
        try:
            return float(dataset.score_answer((_last_answer(reply) or reply).strip(), entry))
        except Exception:  # Some of the scorers raise on an answer that they cannot parse.
            return 0.0

    return entry["question"], score


class VerifiableEnvironment(abc.ABC):
    """The base class that RLVE's generators expect. Its own imports torch."""

    def __init__(self, answer_markers: tuple[str, str] | None = None) -> None:
        self.seed: int | None = None
        self.parameter: Any = None
        self.answer_markers = answer_markers or ("<answer>", "</answer>")
        self.passing_reward_threshold = 1.0

    @abc.abstractmethod
    def _generate(self) -> None: ...

    @abc.abstractmethod
    def _prompt_generate(self) -> str: ...

    @abc.abstractmethod
    def scorer(self, output: str) -> float: ...

    def _process(self, answer: str | None) -> Any:
        return answer

    def processor(self, output: str) -> Any:
        return self._process(_last_answer(output, *self.answer_markers))


class ParameterController:
    """A subclass has `update`, which goes up a level, and `get_parameter_list`."""


class TimeoutException(Exception):
    pass


def timeout(seconds: float) -> Callable[[Any], Any]:
    """A decorator that RLVE's generators import. Here the sandbox keeps the time."""
    return lambda function: function


def _rlve(seed: int) -> Problem:
    build, controller = _subclass(VerifiableEnvironment), _subclass(ParameterController)()
    for _ in range(TASK["level"]):
        controller.update()
    random.seed(seed)
    generator = build()
    generator.seed, generator.parameter = seed, copy.deepcopy(random.choice(controller.get_parameter_list()))
    generator._generate()

    def score(reply: str) -> float:
        try:
            value = float(generator.scorer(reply))
        except Exception:
            return -1.0
        return 1.0 if value >= generator.passing_reward_threshold - 1e-6 else value

    return generator._prompt_generate(), score


_defined: list[Any] = []


def _subclass(base: type) -> Any:
    """The last subclass of `base` that the generator's files define."""
    if not _defined:
        for name in ("Gym", "Gym.environment", "Gym.parameter_controller"):
            sys.modules[name] = sys.modules[__name__]
        for filename, source in TASK["sources"].items():
            module = sys.modules[filename] = types.ModuleType(filename)
            module.__package__ = "Gym.environments.generator"  # For imports such as `from ...environment`.
            exec(compile(source, filename, "exec"), vars(module))
            _defined.extend(value for value in vars(module).values() if isinstance(value, type))
    if not (found := [each for each in _defined if issubclass(each, base) and each is not base]):
        raise TypeError(f"the generator defines no subclass of {base.__name__}")
    return found[-1]
