"""Plays a program without a model: sequences of actions, made up or recorded, each in a process of its own."""

import itertools
import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jaxplay.sandbox import Environment, FaultKind, Sandbox, Step
from jaxplay.text import ToolCall, after_reasoning, tool_calls

Action = str | ToolCall

_FINISH = "<answer>done</answer>"
_BOX = re.compile(r"\\boxed\{+([^{}\n]{1,80})\}")
_QUOTED = re.compile(r"""(["'`])(\w[\w -]{0,23})\1""")
_WORD = re.compile(r"-?\w{1,24}")
_SLOT = re.compile(r"<[^<>]+>|\[[^][]+\]|\b[A-Z]+\b")  # As in "take <item>" or "guess N".


@dataclass(frozen=True)
class Moves:
    """What it takes to play an episode again."""

    seed: int
    actions: Sequence[Action]


def episode_return(last: Step) -> float | None:
    """The last reward if the game terminated, else 0. A crash costs -1; a hang is left out, as None."""
    if last.fault:
        return None if last.fault.kind == FaultKind.TIMEOUT else -1.0
    return min(1.0, max(-1.0, last.reward)) if last.terminated else 0.0


def tool_actions(reply: str, tools: Sequence[Mapping[str, Any]]) -> Sequence[Action] | None:
    """A reply's calls, or None if one does not parse. An answer, or a reply that attempts no call, goes to `step`."""
    text, calls = after_reasoning(reply), tool_calls(reply, tools)
    return [text] if calls == [] or "</answer>" in text.partition("<answer>")[2] else calls


async def act(env: Environment, action: Action) -> Step:
    return await (env.step(action) if isinstance(action, str) else env.call(action.name, action.arguments))


async def trace(sandbox: Sandbox, code: str, moves: Moves, max_turns: int) -> list[Step]:
    """The reset and every step to the episode's end. The actions start over if they run out first."""
    async with sandbox.open(code, max_turns=max_turns) as env:
        steps = [await env.reset(moves.seed)]
        for action in itertools.islice(itertools.cycle(moves.actions), max(len(moves.actions), max_turns)):
            if steps[-1].done:
                break
            steps.append(await act(env, action))
    return steps


def idle_actions(start: Step) -> list[Action]:
    """The play of someone who makes no effort."""
    return [_FINISH] if start.tools else ["\\boxed{test}"]


def guessed_actions(code: str, start: Step, solution: str, count: int, turns: int) -> list[list[Action]]:
    """Sequences that may be legal, from what the first observation, the solution and the source mention.

    A tool-use sequence always ends by answering, or an answer that is accepted regardless would seem to be earned.
    """
    rng = random.Random(0)
    shown = _WORD.findall(start.observation)[:200]
    numbers = [*map(str, range(10)), *(word for word in shown if word.lstrip("-").isdigit())]
    literals = [match[2] for match in _QUOTED.finditer(code)][:400]
    if start.tools:
        values = [*shown, *literals, *numbers]
        return [[*(_guess_call(start, values, rng) for _ in range(i % turns)), _FINISH] for i in range(1, count + 1)]
    examples = _BOX.findall(start.observation) or _BOX.findall(code) or ["N"]
    pools = [pool for pool in (examples, numbers, literals, shown) if pool]

    def guess(pool: Sequence[str]) -> str:
        return _SLOT.sub(lambda slot: rng.choice([slot[0], rng.choice(numbers)]), rng.choice(pool))

    told = _BOX.findall(solution) or [part.strip() for part in re.split(r"[\n;,]|->", solution) if part.strip()]
    sequences = [told[:turns]] if told else []
    for i in range(count):
        sequences.append([guess(pools[i % len(pools)] if i < count / 2 else rng.choice(pools)) for _ in range(turns)])
    return [[f"\\boxed{{{text}}}" for text in sequence] for sequence in sequences]


def _guess_call(start: Step, values: Sequence[str], rng: random.Random) -> ToolCall:
    function = rng.choice(start.tools)["function"]
    properties = function.get("parameters", {}).get("properties")
    schemas = properties if isinstance(properties, dict) else {}
    return ToolCall(function["name"], {name: _guess_value(schema, values, rng) for name, schema in schemas.items()})


def _guess_value(schema: Any, values: Sequence[str], rng: random.Random) -> Any:
    match schema:
        case {"enum": [_, *_] as choices}:
            return rng.choice(choices)
        case {"type": "integer" | "number"}:
            return rng.randrange(10)
        case {"type": "boolean"}:
            return rng.random() < 0.5
    return rng.choice(values)
