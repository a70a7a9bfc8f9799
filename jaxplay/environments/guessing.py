"""Makes up actions that a program may accept, from what its first observation, its solution and its source mention."""

import itertools
import random
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from jaxplay.environments.probing import Action, Probe
from jaxplay.sandbox import Step
from jaxplay.text import ToolCall

NONSENSE = ["".join(letters) for letters in itertools.permutations("qzxj")]

_BOX = re.compile(r"\\boxed\{+([^{}\n]{1,80})\}")
_ANSWER = re.compile(r"<answer>[^<>\n]{1,80}</answer>")
_QUOTED = re.compile(r"""(?<!\w)(["'`])(\w[\w <>()\[\]-]{0,39})\1""")
_WORD = re.compile(r"-?\w{1,24}")
_SLOT = re.compile(r"<[^<>\n]{1,24}>|\[[^][\n]{1,24}\]|\([^()\n]{1,24}\)|\b[A-Z]{1,24}\b")  # "take <item>", "guess N".
_USAGE = re.compile(rf"\b[a-z]{{2,24}}(?: (?:{_SLOT.pattern})){{1,4}}")
_MENU = re.compile(
    r"(?:^|\|)[ \t*-]{0,8}([a-z]{2,24} [\w <>()[\]|]{1,60}?) ?(?=$|\| )", re.MULTILINE
)  # A line, or "a | b".
_PART = re.compile(rf"{_SLOT.pattern}|{_WORD.pattern}")
_LISTED = re.compile(r"(?:^|(?<=\s))(?:step )?\d+[.):]\s|[\n;,]|->|\b(?:and )?then\b", re.IGNORECASE)


def boxed(moves: Iterable[str]) -> list[Action]:
    return [f"\\boxed{{{move}}}" for move in moves]


def idle_actions(start: Step) -> list[Action]:
    """The play of someone who makes no effort."""
    return [(_ANSWER.findall(start.observation) or ["<answer>done</answer>"])[0]] if start.tools else boxed(["test"])


def briefing(idle: Probe) -> Step:
    """The first observation with the reply to an idle move, where a game often lists what it accepts."""
    start, replies = idle.steps[0], idle.steps[1:-1][:1]
    return replace(start, observation="\n".join(step.observation for step in [start, *replies]))


def commands(start: Step) -> list[str]:
    """The forms of move that a first observation offers, with their slots unfilled."""
    text = start.observation
    found = _BOX.findall(text) + [match[2] for match in _QUOTED.finditer(text)]
    found += [form for form in _MENU.findall(text) if _USAGE.search(form) and _SLOT.search(form.lower())]
    return list(dict.fromkeys(found + _USAGE.findall(_BOX.sub("", text))))[:24]


def verbs_with_arguments(start: Step) -> set[str] | None:
    """The verbs of the offered commands that go on. None if a move might begin with anything."""
    forms = [parts for form in commands(start) if (parts := _PART.findall(form))]
    if len(forms) < 2 or any(_SLOT.fullmatch(parts[0]) or not parts[0].isalpha() for parts in forms):
        return None
    return {parts[0].lower() for parts in forms if parts[1:]}


def literals(code: str) -> list[str]:
    """The short strings of a program's source."""
    return [match[2] for match in _QUOTED.finditer(code)][:400]


def spoiled_actions(start: Step, junk: str) -> list[Action]:
    """`junk` alone, and in each offered command as its last argument, as each of them, and as the only one."""
    moves = [junk]
    for command in commands(start)[:8]:
        verb, *rest = _PART.findall(command) or [""]
        if rest:
            moves += [" ".join([verb, *each]) for each in ([*rest[:-1], junk], [junk] * len(rest), [junk])]
    return boxed(dict.fromkeys(moves))


def solution_actions(start: Step, solution: str) -> list[list[Action]]:
    """The ways to read a solution as moves: its boxes, else its items and the offered commands that its prose holds."""
    if start.tools:
        return []
    if boxes := _BOX.findall(solution):
        return [boxed(boxes)]
    solution, forms = solution[:2000], sorted(commands(start), key=len, reverse=True)
    patterns = [r"[\w-]{1,24}+".join(map(re.escape, re.split(rf"{_SLOT.pattern}|\d+", form))) for form in forms]
    readings = [
        [item for part in _LISTED.split(solution) if (item := part.strip(" .'\"`[]"))],
        re.findall(rf"\b(?:{'|'.join(p for p in patterns if p[0].isalpha()) or '(?!)'})\b", solution, re.IGNORECASE),
        [match[2] for match in _QUOTED.finditer(solution)],
    ]
    return [boxed(moves) for moves in dict.fromkeys(map(tuple, readings)) if moves]


class Guesser:
    """Guess number `i` is the same on every seed whose first observation offers the same moves."""

    def __init__(self, code: str, turns: int) -> None:
        self._turns, self._boxes = turns, _BOX.findall(code)
        self._literals = literals(code)
        self._mentions = Counter(_WORD.findall(code))

    def guess(self, start: Step, number: int, avoid: Collection[str] = ()) -> list[Action]:
        """A tool-use sequence ends as the idle one does, or an answer that is accepted regardless would seem earned."""
        rng, shown = random.Random(number), list(dict.fromkeys(_WORD.findall(start.observation)))[:200]
        numbers = [*map(str, range(10)), *(word for word in shown if word.lstrip("-").isdigit())]
        if start.tools:
            values = [*shown, *self._literals, *numbers]
            calls = [_call(start, values, rng) for _ in range(1 + number % self._turns)]
            return [*calls, *idle_actions(start) * self._turns]

        syntax = {part for form in commands(start) if _SLOT.search(form) for part in _PART.findall(form)}
        names = [word for word in shown if word in self._literals and word not in syntax] or shown or numbers
        verbs = [word for word in shown if word.isalpha() and self._mentions[word] > 1]  # In the help and the parser.
        pairs = itertools.pairwise(_WORD.findall(start.observation)[:400])
        phrases = [" ".join(pair) for pair in pairs if set(pair) <= set(verbs)]  # Commands that only prose offers.
        forms = commands(start) or self._boxes + phrases
        offered = [form for form in forms if form.lower() not in avoid] or forms
        pools = [["<value>"], self._literals, [verb + " <value>" * arity for verb in verbs for arity in range(3)]]
        pools = [pool for pool in [offered, *pools, offered + names] if pool]
        pool = pools[number // 2 % len(pools)] if number % 2 else pools[0]
        pool = pool + NONSENSE[:1] * (number % 4 == 2)  # In some games, nonsense is the way to pass.
        pool = [form for form in pool if rng.random() < 0.6] or [rng.choice(pool)]
        loose = rng.choice([0, 0, 0.5])  # The odds that a plain argument is only an example.
        kinds = rng.choice([[names], [numbers], [names, numbers], [names, numbers, shown or numbers, []]])

        def fill(part: re.Match[str]) -> str:
            if _SLOT.fullmatch(part[0]) or (part.start() and rng.random() < loose):
                return rng.choice((numbers if part[0].isdigit() else rng.choice(kinds)) or [part[0]])
            return part[0]

        return boxed(_PART.sub(fill, rng.choice(pool)) for _ in range(self._turns))


def _call(start: Step, values: Sequence[str], rng: random.Random) -> ToolCall:
    function = rng.choice(start.tools)["function"]
    properties = function.get("parameters", {}).get("properties")
    schemas = properties if isinstance(properties, dict) else {}
    return ToolCall(function["name"], {name: _value(schema, values, rng) for name, schema in schemas.items()})


def _value(schema: Any, values: Sequence[str], rng: random.Random) -> Any:
    match schema:
        case {"enum": [_, *_] as choices}:
            return rng.choice(choices)
        case {"type": "integer" | "number"}:
            return rng.randrange(10)
        case {"type": "boolean"}:
            return rng.random() < 0.5
    return rng.choice(values)
