"""Generated conversations that teach a tiny model the three roles, but not what the colours mean to a player."""

import random

from jaxplay.demo import corridors as games
from jaxplay.demo.world import CLOSE, DESIGNS, HUNCH, OPEN, PLAYS, Course, Dialogue, Lesson
from jaxplay.methods.spade.briefs import brief
from jaxplay.methods.spade.settings import SpadeConfig


def symbols() -> list[str]:
    """Each part of a program is one token, so that a program of 30 lines takes a dozen."""
    parts = dict.fromkeys(part for corridor in games.corridors().values() for part in corridor.parts)
    words = [
        *games.RULES,
        *games.COLOURS,
        *games.SKILLS,
        games.WRONG,
        OPEN,
        CLOSE,
        *games.documents(),
    ]
    numbers = [text for key in range(games.KEYS) for text in (f" {key}", _action(key))]
    return [
        *parts,
        *map(games.header, games.PLACES),
        *words,
        *numbers,
        *(rule.hint for rule in games.RULES.values()),
    ]


def designing(rng: random.Random, config: SpadeConfig) -> list[Dialogue]:
    """A program for a brief, and a hint for that program."""
    skill = rng.choice(games.SKILLS)
    place, document = rng.choice([*zip(games.PLACES, games.documents(), strict=True)])
    corridor = games.demonstrated(skill, rng)
    program = corridor.program(place)
    return [
        [(brief(document, skill, [], rng, config), OPEN + program + CLOSE)],
        [(config.prompts.hint.format(code=program), games.RULES[corridor.rule].hint)],
    ]


def playing(rng: random.Random, config: SpadeConfig) -> Dialogue:
    """A player who follows a hint or a plain sign, and otherwise guesses a rule.

    The colour is drawn apart from the rule, so no demonstration of play says what a colour stands for.
    """
    name, kind = rng.choice(list(games.RULES)), rng.choices(("hinted", "plain", "guessing"), (3, 2, 4))[0]
    rule, turns, wrong = games.RULES[name], [], False
    sign = name if kind == "plain" or (kind == "hinted" and rng.random() < 0.2) else rng.choice(games.COLOURS)
    for turn in range(rng.randint(1, 7)):
        if not wrong or rng.random() < 2 / 3:
            a, b = rng.randrange(games.KEYS), rng.randrange(games.KEYS)
        text = f"{games.WRONG * wrong}{sign} {a} {b}"
        if not turn:
            text = config.prompts.hinted.format(observation=text, hint=rule.hint) if kind == "hinted" else text
            text = config.prompts.agent.format(observation=text)
        key = (_guess(sign, rng) if kind == "guessing" else rule).key(a, b)
        turns.append((text, _action(key)))
        wrong = key != rule.key(a, b)
    return turns


def _guess(colour: str, rng: random.Random) -> games.Rule:
    """Each colour has a hunch of its own, always a wrong one.

    A model that was taught to ignore colours does not learn to tell them apart in a short run. It settles on one
    rule for all of them instead, and stops exploring.
    """
    rules = list(games.RULES.values())
    right = next(i for i, rule in enumerate(rules) if colour in rule.colours)
    hunch = rules[(right + 2 + rules[right].colours.index(colour)) % len(rules)]
    return hunch if rng.random() < HUNCH else rng.choice(rules)


def _action(key: int) -> str:
    return f"\\boxed{{{key}}}"


def course(config: SpadeConfig) -> Course:
    def batch(rng: random.Random) -> list[Lesson]:
        designs: list[Lesson] = [(dialogue, ()) for _ in range(DESIGNS) for dialogue in designing(rng, config)]
        return designs + [(playing(rng, config), ()) for _ in range(PLAYS)]

    return Course(symbols(), batch, row_tokens=64)
