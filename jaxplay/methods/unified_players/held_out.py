"""Scores the executor against gold answers, and audits the evaluator on the attempts that are known to be right."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from jaxplay.methods.unified_players import evidence, metrics
from jaxplay.methods.unified_players.judges import grade
from jaxplay.methods.unified_players.roles import execute
from jaxplay.methods.unified_players.settings import SECTION, Players, PlayersConfig
from jaxplay.parts.maths import gold_answer
from jaxplay.parts.questions import Question, by_set, read_questions
from jaxplay.parts.scores import mean
from jaxplay.runtime.run import Run


def read_problems(config: PlayersConfig) -> list[Question]:
    questions = read_questions(config.eval.questions, f"{SECTION}.eval.questions")
    return [replace(q, answers=tuple(map(gold_answer, q.answers))) for q in questions]


async def evaluate(run: Run, players: Players, state: object) -> dict[str, float]:
    config, questions = players
    sizes, scores = Counter(question.source for question in questions), list[tuple[str, float | None]]()
    for greedy in (True, False):
        own = [question for question in questions if (sizes[question.source] >= config.eval.small_set) == greedy]
        attempts = await execute(run, config, [q.text for q in own], 1 if greedy else config.eval.samples, greedy)
        right = await grade(run, attempts, [question.answers for question in own])
        for question, grades in zip(own, right, strict=True):
            known = [each for each in grades if each is not None]
            scores.append((question.source, mean(known) if known else None))
    if not scores:
        return {}
    found = by_set("accuracy", scores)
    if config.judge == "verifiers":
        found |= await _audit(run, config, random.Random(0).sample(questions, min(config.eval.audited, len(questions))))
    found |= {"score": found["accuracy"]} if "accuracy" in found else {}
    return {f"eval/{name}": value for name, value in found.items()}


async def _audit(run: Run, config: PlayersConfig, questions: Sequence[Question]) -> dict[str, float]:
    """With copies even in a run that trains without them."""
    found = await evidence.gather(run, config, [q.text for q in questions], config.verifiers, config.copies)
    right = await grade(run, [each.attempts for each in found], [question.answers for question in questions])
    valid = [each.matrix.of(list(map(bool, own))) for each, own in zip(found, right, strict=True)]
    return metrics.detection(valid) | metrics.spreads(found) | metrics.gold_agreement(found, right)
