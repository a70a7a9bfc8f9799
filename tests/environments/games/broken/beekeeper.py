"""A model-written game, as test data.

It fails on legal moves, and probes must reject it.
"""

import random
import re


class BeekeeperEnv:
    """One of the offered moves raises once the smoker has been used."""

    def __init__(self, max_turns=12):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        rng = random.Random(seed)
        self.temper = rng.randint(1, 2)
        self.frames = [rng.randint(1, 4) for _ in range(3)]
        self.honey = 0
        self.stings = 0
        self.turn = 0
        return self.hive("Take all the honey without three stings."), {}

    def hive(self, news):
        return (
            f"{news}\nHoney: {self.honey}. Stings: {self.stings}.\n"
            "Commands: \\boxed{smoke}, \\boxed{listen}, \\boxed{harvest}"
        )

    def harvest(self):
        if self.temper > 0:
            self.stings += 1
            return "The bees boil out."
        jars = self.frames.pop()
        self.honey += jars
        return "You fill " + jars + " jars."

    def step(self, action):
        self.turn += 1
        found = re.search(r"\\boxed\{(\w+)\}", action)
        move = found.group(1).lower() if found else ""
        if move == "smoke":
            self.temper -= 1
            news = "Smoke drifts in."
        elif move == "listen":
            news = "An angry whine." if self.temper > 0 else "A low hum."
        elif move == "harvest":
            news = self.harvest()
        else:
            news = "The bees ignore that."
        if self.stings >= 3:
            return "You run for the pond.", 0.0, True, False, {}
        if not self.frames:
            return "The jars are full.", 1.0, True, False, {}
        return self.hive(news), 0.0, False, self.turn >= self.max_turns, {}

    def solution(self):
        return "Calm them first."
