"""The kinds that are played in the sandbox: a folder of environments, and Reasoning Gym."""

import asyncio
import re
from dataclasses import replace

from jaxplay.environments import read_programs
from jaxplay.environments.generators import Generator, found_no_question, reasoning_gym, with_reasoning_gym
from jaxplay.episodes import Episode
from jaxplay.evaluation.kinds import Attempt, Item, Kind
from jaxplay.methods.fixed.settings import FixedConfig
from jaxplay.methods.spade.held_out import held_out_seed
from jaxplay.parts.agent import AgentConfig, play
from jaxplay.runtime.jobs import Job, derive_seed
from jaxplay.runtime.run import Run
from jaxplay.sandbox import Sandbox, SandboxConfig

GYM_LEVEL, GYM_QUESTIONS = 2, 8


def _success(episode: Episode) -> Attempt:
    """Only the full reward counts. A program that hangs or cannot start gives none."""
    score = None if found_no_question(episode.end) else float((episode.reward or 0) >= 1)
    return Attempt.of(episode, score, note=f"{episode.end}, with the reward {episode.reward}")


class Environments(Kind):
    """A subfolder is a set."""

    def read(self, source: str, setting: str) -> list[Item]:
        return [Item(name, code, name.rpartition("/")[0]) for name, code in read_programs(source, setting).items()]

    async def attempt(self, run: Run, job: Job, item: Item) -> Attempt:
        config = replace(self.own(AgentConfig), agent=self.chat)
        return _success((await play(job, item.answer, held_out_seed(item.text, job.copy), config)).episode)


class ReasoningGym(Kind):
    """The source names its tasks. A category is a set, and the questions are among those that training never meets."""

    def limits(self) -> SandboxConfig:
        return with_reasoning_gym(self.sandbox)

    def read(self, source: str, setting: str) -> list[Item]:
        with Sandbox(self.limits()) as sandbox:
            tasks = asyncio.run(reasoning_gym(sandbox, re.split(r"[,+]", source)))
        return [
            Item(task.name, (min(GYM_LEVEL, task.top_level or 0), i), task.category)
            for i in range(GYM_QUESTIONS)
            for task in tasks
        ]

    async def attempt(self, run: Run, job: Job, item: Item) -> Attempt:
        (level, number), config = item.answer, replace(self.own(FixedConfig), agent=self.chat)
        code, seed = Generator(item.text).program(level, held_out=True), derive_seed("held out", item.text, number)
        return _success((await play(job, code, seed, config, prompt=config.prompts.question, read_action=str)).episode)
