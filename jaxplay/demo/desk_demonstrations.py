"""Generated conversations that teach a tiny model to write desks and to call tools, but not what the slang means."""

import json
import random

from jaxplay.demo import desks
from jaxplay.demo.world import CLOSE, DESIGNS, HUNCH, OPEN, PLAYS, Course, Dialogue, Lesson
from jaxplay.methods.spade.briefs import brief
from jaxplay.methods.spade.settings import SpadeConfig

SCHEMAS = [{"type": "function", "function": {"name": name, **tool}} for name, tool in desks.TOOLS.items()]
DONE = "<answer>done</answer>"
END_OF_CALL = "}}</tool_call>"


def symbols() -> list[str]:
    parts = dict.fromkeys(part for desk in desks.desks() for part in desk.parts)
    words = dict.fromkeys(desk.word for desk in desks.desks())
    values = [*(f" {n}" for n in range(6)), *(text for g in desks.GOODS for text in (f" {g}", f' "{g}"'))]
    fixed = [desks.REFUSED, desks.CLOSED, desks.FINISHED, DONE, END_OF_CALL, OPEN, CLOSE, *desks.SKILLS]
    tools = [json.dumps(SCHEMAS), *map(_call_opening, desks.TOOLS), *map(_hint, desks.SLANG)]
    return [*parts, *words, *values, *fixed, *tools, *map(desks.header, desks.PLACES), *desks.documents()]


def designing(rng: random.Random, config: SpadeConfig) -> list[Dialogue]:
    skill = rng.choice(desks.SKILLS)
    place, document = rng.choice([*zip(desks.PLACES, desks.documents(), strict=True)])
    desk = desks.demonstrated(skill, rng)
    program = desk.program(place)
    return [
        [(brief(document, skill, [], rng, config), OPEN + program + CLOSE)],
        [(config.prompts.tool_hint.format(code=program), _hint(desk.tool))],
    ]


def playing(rng: random.Random, config: SpadeConfig) -> Dialogue:
    """An assistant that follows a hint or a plain word, and otherwise guesses. Slang is drawn apart from the tool."""
    tools, kind = list(desks.SLANG), rng.choices(("hinted", "plain", "guessing"), (3, 2, 4))[0]
    tool, word = rng.choice(tools), rng.choice([word for slang in desks.SLANG.values() for word in slang])
    word, by_goods, spare = tool if kind == "plain" else word, rng.random() < 0.5, rng.randrange(2)
    meant = next(i for i, name in enumerate(tools) if word in (name, *desks.SLANG[name]))
    hunch = tools[(meant + 1 + len(word) % 3) % len(tools)]
    left, news = rng.sample(desks.GOODS, rng.randint(1, 3)), ""
    turns: list[tuple[str, str]] = []
    numbers = dict(zip(desks.GOODS, rng.sample(range(6), 6), strict=True))
    while left and spare >= 0:
        text = f"{news}{word} {left[0] if by_goods else numbers[left[0]]}"
        if kind == "hinted" and not turns:
            text = config.prompts.hinted.format(observation=text, hint=_hint(tool))
        if by_goods and not news:
            turns.append((text, _call("find", left[0])))
            text = f" {numbers[left[0]]}"
        called = tool if kind != "guessing" else hunch if rng.random() < HUNCH else rng.choice(tools)
        turns.append((text, _call(called, numbers[left[0]])))
        left, spare, news = (left[1:], spare, "") if called == tool else (left, spare - 1, desks.REFUSED)
    return [*turns, (desks.CLOSED if left else desks.FINISHED, DONE)]


def _hint(tool: str) -> str:
    return f"The tool is {tool}."


def _call_opening(tool: str) -> str:
    return f'<tool_call>{{"name": "{tool}", "arguments": {{"{"goods" if tool == "find" else "order"}":'


def _call(tool: str, value: str | int) -> str:
    return f"{_call_opening(tool)} {json.dumps(value)}{END_OF_CALL}"


def course(config: SpadeConfig) -> Course:
    def batch(rng: random.Random) -> list[Lesson]:
        designs: list[Lesson] = [(dialogue, ()) for _ in range(DESIGNS) for dialogue in designing(rng, config)]
        return designs + [(playing(rng, config), SCHEMAS) for _ in range(PLAYS)]

    return Course(symbols(), batch, row_tokens=96)
