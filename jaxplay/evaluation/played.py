"""The kinds that are played in the sandbox: a folder of environments, and Reasoning Gym."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from jaxplay.environments import read_programs
from jaxplay.environments.generators import Generator, found_no_question, reasoning_gym, with_reasoning_gym
from jaxplay.episodes import Episode
from jaxplay.evaluation.suites import Attempt, Item, Kind, Suite
from jaxplay.parts.agent import AgentConfig, play
from jaxplay.runtime.jobs import Job, derive_seed
from jaxplay.sampling import ChatConfig
from jaxplay.sandbox import Sandbox, SandboxConfig

GYM_LEVEL, GYM_QUESTIONS = 2, 8


def _success(episode: Episode) -> Attempt:
    """Only the full reward counts. A program that hangs or cannot start gives none."""
    score = None if found_no_question(episode.end) else float((episode.reward or 0) >= 1)
    return Attempt.of(episode, score, note=f"{episode.end}, with the reward {episode.reward}")


@dataclass(frozen=True, kw_only=True)
class Environments(Kind):
    """A subfolder is a set."""

    NAME = "environments"

    agent: AgentConfig | None = None  # The run's.

    def read(self, source: str, setting: str) -> list[Item]:
        programs = read_programs(source, setting)
        return [Item(name, code, name.rpartition("/")[0], tasks=(code,)) for name, code in programs.items()]

    async def attempt(self, job: Job, item: Item) -> Attempt:
        """An instance depends on the file's name alone, so every run and every step meets the same ones."""
        config = replace(self.agent or AgentConfig(), agent=self.chat)
        seed = derive_seed(derive_seed("held out", item.text), 0, job.copy)
        return _success((await play(job, item.answer, seed, config)).episode)


def program_suites(config: AgentConfig, setting: str = "eval.programs") -> list[Suite]:
    """The folder `config.eval.programs` as one set, if one is named. `setting` names it in messages."""
    if not config.eval.programs:
        return []
    kind = Environments(agent=config, chat=config.agent)
    items = [replace(item, source="") for item in kind.read(config.eval.programs, setting)]
    return [kind.suite("held_out", items, config.eval.plays)]


@dataclass(frozen=True, kw_only=True)
class ReasoningGym(Kind):
    """The source names its tasks. A category is a set, and the questions are among those that training never meets."""

    NAME = "reasoning_gym"

    answer: Callable[[Job, str, int, ChatConfig], Awaitable[Episode]]  # Is given a generator's program, and a seed.

    def limits(self, sandbox: SandboxConfig) -> SandboxConfig:
        return with_reasoning_gym(sandbox)

    def read(self, source: str, setting: str) -> list[Item]:
        with Sandbox(self.limits(self.sandbox)) as sandbox:
            tasks = asyncio.run(reasoning_gym(sandbox, re.split(r"[,+]", source)))
        return [
            Item(task.name, (min(GYM_LEVEL, task.top_level or 0), i), task.category, tasks=())
            for i in range(GYM_QUESTIONS)
            for task in tasks
        ]

    async def attempt(self, job: Job, item: Item, generator: Generator | None = None) -> Attempt:
        """An item is a generator's name, with a level and the question's number."""
        level, number = item.answer
        code = (generator or Generator(item.text)).program(level, held_out=True)
        return _success(await self.answer(job, code, derive_seed("held out", item.text, number), self.chat))
