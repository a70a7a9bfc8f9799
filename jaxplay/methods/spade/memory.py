"""The environment memory: earlier games, shown to the designer as examples to follow or avoid."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field

from jaxplay.methods.spade.settings import SpadeConfig

CODE_CHARS = 2000
BEST = 10  # Good examples are drawn from this many of the highest regrets.


@dataclass
class Record:
    name: str
    skill: str
    code: str  # Its first CODE_CHARS characters.
    wins: float  # The share of the first step's plays with a positive return.
    regret: float
    round: int
    sketch: list[int] = field(default_factory=list)  # Of the whole program's logic, to know a near copy by.


def examples(memory: Sequence[Record], skill: str, rng: random.Random, config: SpadeConfig) -> str:
    """The text that ends a designer's prompt."""
    own, prompts = [record for record in memory if record.skill == skill], config.prompts
    good = sorted((r for r in own if 0.15 <= r.wins <= 0.85), key=lambda r: -r.regret)[:BEST]
    bad = [r for r in own if not 0.1 <= r.wins <= 0.9]
    parts = [
        prompts.good_example.format(code=r.code, wins=r.wins, regret=r.regret)
        for r in rng.sample(good, min(len(good), config.memory.good_examples))
    ] + [
        prompts.bad_example.format(name=r.name, wins=r.wins, verdict="too easy" if r.wins > 0.9 else "too hard")
        for r in rng.sample(bad, min(len(bad), config.memory.bad_examples))
    ]
    return "".join(parts)
