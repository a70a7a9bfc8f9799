"""A model-written game, as test data.

It fails on legal moves, and probes must reject it.
"""

import random
import re


class Gear:
    def __init__(self, name, teeth):
        self.name = name
        self.teeth = teeth


class ClockmakerEnv:
    """Fitting any real gear reads an attribute that gears do not have."""

    NAMES = ("brass", "steel", "ivory", "copper")

    def __init__(self, max_turns=12):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        rng = random.Random(seed)
        sizes = rng.sample(range(8, 40), 4)
        self.gears = {name: Gear(name, teeth) for name, teeth in zip(self.NAMES, sizes, strict=True)}
        self.train = []
        self.turn = 0
        return self.bench("Fit the gears from the smallest to the largest."), {}

    def bench(self, news):
        return (
            f"{news}\nGears: {', '.join(self.gears)}. Fitted: {len(self.train)}.\n"
            "Commands: \\boxed{count <gear>}, \\boxed{fit <gear>}"
        )

    def fit(self, gear):
        self.train.append(gear.size)
        if self.train != sorted(self.train):
            self.train = []
            return "The train jams, and you start again."
        return "It meshes."

    def step(self, action):
        self.turn += 1
        found = re.search(r"\\boxed\{(count|fit) (\w+)\}", action.lower())
        gear = self.gears.get(found[2]) if found else None
        if gear is None:
            news = "You find no such part."
        elif found[1] == "count":
            news = f"It has {gear.teeth} teeth."
        else:
            news = self.fit(gear)
        if len(set(self.train)) == 4:
            return "The clock ticks.", 1.0, True, False, {}
        return self.bench(news), 0.0, False, self.turn >= self.max_turns, {}

    def solution(self):
        return "Learn every size, then work upward."
