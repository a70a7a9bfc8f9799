"""The executor's suite of problems, and the audit of the evaluator on the attempts that are known to be right."""

import random
from collections import Counter
from dataclasses import replace

from jaxplay import ChatConfig, Episode, Job, Run
from jaxplay.evaluation import Attempt, Item, MathsWithPython, Suite
from jaxplay.methods.unified_players import evidence, metrics
from jaxplay.methods.unified_players.judges import grade
from jaxplay.methods.unified_players.roles import attempt_with_python
from jaxplay.methods.unified_players.settings import SECTION, Players, PlayersConfig
from jaxplay.parts import Question, gold_answer, read_questions


def read_problems(config: PlayersConfig) -> list[Question]:
    questions = read_questions(config.eval.questions, f"{SECTION}.eval.questions")
    return [replace(q, answers=tuple(map(gold_answer, q.answers))) for q in questions]


def kinds(config: PlayersConfig) -> list[MathsWithPython]:
    async def solve(job: Job, problem: str, chat: ChatConfig) -> tuple[Episode, str | None]:
        made = await attempt_with_python(replace(config, executor=chat), job, problem)
        return made.episode, made.trajectory.final_answer

    return [MathsWithPython(solve=solve)]


def held_out(players: Players, state: object) -> list[Suite]:
    """One greedy attempt at each problem, or several samples in a small set."""
    config, questions = players
    sizes = Counter(question.source for question in questions)
    small = {source: config.eval.samples for source, size in sizes.items() if size < config.eval.small_set}

    async def attempt(job: Job, question: Question) -> Attempt:
        chat = config.executor if question.source in small else replace(config.executor, temperature=0.0)
        return await replace(kinds(config)[0], chat=chat).attempt(job, Item.of(question))

    return [Suite("held_out", questions, attempt, small, metric="accuracy")]


async def audit(run: Run, players: Players, state: object) -> dict[str, float]:
    """With copies even in a run that trains without them."""
    config, questions = players
    questions = random.Random(0).sample(questions, min(config.eval.audited, len(questions)))
    if config.judge != "verifiers" or not questions:
        return {}
    found = await evidence.gather(run, config, [q.text for q in questions], config.verifiers, config.copies)
    right = await grade(run, [each.attempts for each in found], [question.answers for question in questions])
    valid = [each.matrix.of(list(map(bool, own))) for each, own in zip(found, right, strict=True)]
    measured = metrics.detection(valid) | metrics.spreads(found) | metrics.gold_agreement(found, right)
    return {f"eval/{name}": value for name, value in measured.items()}
