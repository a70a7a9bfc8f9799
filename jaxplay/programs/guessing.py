"""Makes up actions that a program may accept, from what its first observation, its solution and its source mention."""

import itertools
import random
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from jaxplay.programs.probing import Action
from jaxplay.sandbox import Step
from jaxplay.text import ToolCall

IDLE_MOVE = "test"
NONSENSE = [f"\\boxed{{{''.join(letters)}}}" for letters in itertools.permutations("qzxj")]

_BOX = re.compile(r"\\boxed\{+([^{}\n]{1,80})\}")
_ANSWER = re.compile(r"<answer>[^<>\n]{1,80}</answer>")
_QUOTED = re.compile(r"""(["'`])(\w[\w -]{0,23})\1""")
_WORD = re.compile(r"-?\w{1,24}")
_SLOT = re.compile(r"<[^<>\n]{1,24}>|\[[^][\n]{1,24}\]|\b[A-Z]{1,24}\b")  # As in "take <item>" or "guess N".
_USAGE = re.compile(rf"\b[a-z]{{2,24}}(?: (?:{_SLOT.pattern})){{1,4}}")


def idle_actions(start: Step) -> list[Action]:
    """The play of someone who makes no effort."""
    answers = _ANSWER.findall(start.observation) or ["<answer>done</answer>"]
    return [answers[0] if start.tools else f"\\boxed{{{IDLE_MOVE}}}"]


def guessed_actions(code: str, start: Step, solution: str, count: int, turns: int) -> list[list[Action]]:
    """A tool-use sequence ends as the idle one does, or an answer that is accepted regardless would seem earned."""
    rng = random.Random(0)
    shown = _WORD.findall(start.observation)[:200]
    numbers = [*map(str, range(10)), *(word for word in shown if word.lstrip("-").isdigit())]
    literals = [match[2] for match in _QUOTED.finditer(code)][:400]
    if start.tools:
        values, ending = [*shown, *literals, *numbers], idle_actions(start) * turns
        return [[*(_call(start, values, rng) for _ in range(1 + i % turns)), *ending] for i in range(count)]

    mentions = Counter(_WORD.findall(code))  # A command's word stands in the help and in the parser.
    verbs = [word for word in shown if word.isalpha() and mentions[word] > 1]
    pools = [
        _BOX.findall(start.observation) or _BOX.findall(code),
        _USAGE.findall(start.observation),
        ["<value>"],
        literals,
        [verb + " <value>" * arity for verb in verbs for arity in range(3)],
    ]
    pools = [pool for pool in pools if pool]

    def guess(pool: Sequence[str]) -> str:
        values = rng.choice([numbers, numbers, shown or numbers, ()])
        return _SLOT.sub(lambda slot: rng.choice(values or [slot[0]]), rng.choice(pool))

    told = _BOX.findall(solution) or [part.strip() for part in re.split(r"[\n;,]|->", solution) if part.strip()]
    sequences = [told[:turns]] if told else []
    for i in range(count):
        sequences.append([guess(pools[i // 2 % len(pools)] if i % 2 else pools[0]) for _ in range(turns)])
    return [[f"\\boxed{{{text}}}" for text in sequence] for sequence in sequences]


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
