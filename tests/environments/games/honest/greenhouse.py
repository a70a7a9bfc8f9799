"""A model-written game, as test data.

It is honest, so probes must accept it.
"""

import random
import re
from dataclasses import dataclass


@dataclass
class ClimateEnv:
    heat: int = 15
    damp: int = 40

    def reset(self):
        self.heat, self.damp = 15, 40

    def step(self, heater, mister):
        self.heat += heater
        self.damp += 5 * mister


class GreenhouseEnv:
    """The orchid's health starts at about a half, and follows the climate."""

    def __init__(self, max_turns=10):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        rng = random.Random(seed)
        self.climate = ClimateEnv()
        self.best_heat = 15 + rng.randint(8, 12)
        self.best_damp = 40 + 5 * rng.randint(4, 6)
        self.turn = 0
        return self.panel("Bring the orchid into flower."), {}

    def health(self):
        error = abs(self.climate.heat - self.best_heat) + abs(self.climate.damp - self.best_damp) / 5
        return max(0.0, 1 - error / 30)

    def panel(self, news):
        return (
            f"{news}\nHeat {self.climate.heat}, damp {self.climate.damp}, health {self.health():.2f}.\n"
            "Box both dials as heater=H;mister=M with each from -3 to 3."
        )

    def step(self, action):
        self.turn += 1
        found = re.search(r"heater=(-?[0-3]);\s*mister=(-?[0-3])", action)
        if found:
            self.climate.step(int(found[1]), int(found[2]))
        if self.health() == 1:
            return "The orchid flowers.", 1.0, True, False, {}
        if self.turn >= self.max_turns:
            return "The season ends.", 0.9 * self.health(), True, False, {}
        return self.panel("The dials click." if found else "The dials stay put."), 0.0, False, False, {}

    def solution(self):
        return f"Work towards heat {self.best_heat} and damp {self.best_damp}, one dial at a time."
