"""The method of docs/tutorial.md: a proposer writes Python expressions, and a solver predicts their values.

Run: jaxplay train examples/tutorial.py --config.model.name=MODEL --workdir runs/tutorial
"""

import asyncio
from dataclasses import dataclass, field

from ml_collections import ConfigDict

from jaxplay import ChatConfig, Episode, Group, Job, Method, Run, default_config
from jaxplay.evaluation import Suite
from jaxplay.parts import last_boxed, last_tagged


async def value_of(job: Job, task: str) -> int | None:
    """None unless the expression gives a whole number."""
    result = await job.sandbox.run("def value(text): return eval(text, {})", call="value", args=[task])
    return result.value if type(result.value) is int else None


async def solve(job: Job, task: str) -> Episode:
    chat = job.chat(ChatConfig(max_tokens=256))
    reply = await chat.reply(f"What is the value of `{task}` in Python? Put it in \\boxed{{}}.")
    value = await value_of(job, task)
    return chat.episode(None if value is None else float(last_boxed(reply) == str(value)))


async def propose(job: Job, example: str) -> tuple[Episode, str | None]:
    chat = job.chat(ChatConfig(max_tokens=64))
    reply = await chat.reply(f"Write a new Python expression for a whole number, in tags: <task>{example}</task>")
    task = last_tagged(reply, "task")
    valid = task and await value_of(job, task) is not None
    return chat.episode(-0.1), task if valid else None


@dataclass
class Config:
    proposals: int = 8
    attempts: int = 4
    reviews: int = 2


@dataclass
class State:
    tasks: list[str] = field(default_factory=lambda: ["3 + 4 * 2"])


async def self_play(run: Run, config: Config, state: State) -> tuple[list[Group], list[str]]:
    [proposals] = await run.map("proposer", propose, [state.tasks[-1]], n=config.proposals)
    authors: dict[str, Episode] = {}
    for episode, task in proposals:
        if task and task not in state.tasks and not run.is_held_out(task):
            authors.setdefault(task, episode)

    attempts = await run.map("solver", solve, list(authors), n=config.attempts)
    for author, episodes in zip(authors.values(), attempts, strict=True):
        solved = sum(episode.reward == 1 for episode in episodes) / len(episodes)
        author.reward = 4 * solved * (1 - solved)

    run.log({"proposer/valid": len(authors) / config.proposals})
    groups = [Group("solver", episodes) for episodes in attempts]
    return [*groups, Group("proposer", [episode for episode, _ in proposals])], list(authors)


def held_out(config: Config, state: State) -> list[Suite]:
    tasks = [f"{a} * {b} - {a + b}" for a in (3, 7, 12, 25) for b in (4, 6, 11, 18)]
    return [Suite("held_out", tasks, solve, samples=1)]


async def play_round(run: Run, config: Config, state: State) -> State:
    old = run.rng.sample(state.tasks, min(config.reviews, len(state.tasks)))
    (groups, new), reviews = await asyncio.gather(
        self_play(run, config, state),
        run.map("solver", solve, old, n=config.attempts),
    )
    run.update(groups + [Group("solver", episodes) for episodes in reviews])
    return State((state.tasks + new)[-200:])


METHOD = Method("puzzles", play_round, config=Config, state=State, held_out=held_out)


def get_config() -> ConfigDict:
    config = default_config(__file__)
    config.update(steps=20, eval={"every": 10}, sampler={"max_context": 512, "max_sequences": 32})
    return config
