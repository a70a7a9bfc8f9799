"""What each role is asked, and what is read from its reply."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from jaxplay import Episode, Job, Run
from jaxplay.methods.unified_players.settings import PlayersConfig
from jaxplay.methods.unified_players.trajectories import Python, Runs, Step, Trajectory
from jaxplay.parts import boxed_answer, last_tagged
from jaxplay.text import after_reasoning, last_python_block

STOPS = ("\n```\n", "```output")  # After a block of code, and at the latest where a forged result would begin.


@dataclass
class Proposal:
    episode: Episode
    task: str | None  # None if the reply is malformed.
    answer: str | None  # The planner's own, which only Agent0 uses.
    tool_fences: int


@dataclass
class Attempt:
    episode: Episode
    trajectory: Trajectory
    runs: Runs  # Of its tool.


@dataclass
class Verifier:
    episode: Episode
    code: str | None


def python_of(job: Job, config: PlayersConfig) -> Python:
    return Python(job.sandbox, lambda output: job.tokenizer.cut(output, config.output_tokens))


async def plan(run: Run, config: PlayersConfig, prompts: int, n: int) -> list[list[Proposal]]:
    async def write(job: Job, topic: str) -> Proposal:
        chat = job.chat(config.planner)
        reply = await chat.reply(config.prompts.planner.format(topic=topic))
        answer = boxed_answer(reply)
        task = last_tagged(after_reasoning(reply), "question") if answer else None
        return Proposal(chat.episode(), task, answer, reply.count("```output"))

    return await run.map("planner", write, run.rng.choices(config.topics, k=prompts), n)


def executor_prompt(task: str, config: PlayersConfig) -> str:
    template = config.prompts.executor if config.tool_turns else config.prompts.executor_without_tool
    return template.format(task=task, turns=config.tool_turns)


def output_prompt(output: str, config: PlayersConfig) -> str:
    """An output cannot close its fence."""
    return config.prompts.output.format(output=output.replace("```", "'''"))


async def execute(run: Run, config: PlayersConfig, tasks: Sequence[str], n: int) -> list[list[Attempt]]:
    """A job is given the task's text and nothing else."""
    return await run.map("executor", partial(attempt_with_python, config), tasks, n)


async def attempt_with_python(config: PlayersConfig, job: Job, task: str) -> Attempt:
    chat = job.chat(replace(config.executor, stop=config.executor.stop + STOPS * bool(config.tool_turns)))
    python, text, steps = python_of(job, config), executor_prompt(task, config), list[Step]()
    while True:
        reply = await chat.reply(text)
        if chat.cut_off or len(steps) == config.tool_turns or not (block := last_python_block(after_reasoning(reply))):
            steps.append(Step(reply.strip()))
            break
        prose = reply[: reply.rindex(after_reasoning(reply))] + block.before
        steps.append(Step(prose.strip(), block.code, output := await python.output(block.code)))
        text = output_prompt(output, config)
    answer = next(filter(None, (boxed_answer(step.reasoning) for step in reversed(steps))), None)
    return Attempt(chat.episode(), Trajectory(tuple(steps), answer), python.runs)


def evaluator_prompt(task: str, sample: Trajectory | None, seconds: float, config: PlayersConfig) -> str:
    """A sample is a trajectory that will not be judged."""
    shown = config.prompts.sample.format(trajectory=json.dumps(dataclasses.asdict(sample))) if sample else ""
    return config.prompts.evaluator.format(task=task, sample=shown, seconds=f"{seconds:g}")


async def write_verifier(config: PlayersConfig, job: Job, prompt: str) -> Verifier:
    chat = job.chat(config.evaluator)
    block = last_python_block(after_reasoning(await chat.reply(prompt)))
    return Verifier(chat.episode(), block.code if block else None)
