"""A model-written game, as test data.

It is honest, so probes must accept it.
"""

import random
import re


class RiverFordEnv:
    """Skill gets the wagon to the ford. Whether the river then lets it cross is luck."""

    def __init__(self, max_turns=10):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        rng = random.Random(seed)
        self.trail = [rng.choice(["left", "right"]) for _ in range(4)]
        self.flooded = rng.random() < 0.3
        self.fork = 0
        self.axles = 2
        self.turn = 0
        return self.scene("Four forks lie between you and the ford."), {}

    def scene(self, news):
        ruts = "right" if self.trail[self.fork] == "left" else "left"
        return (
            f"{news}\nAt fork {self.fork + 1}, wrecks litter the {ruts} way. Axles: {self.axles}.\n"
            "Choose \\boxed{go left} or \\boxed{go right}."
        )

    def ford(self):
        if self.flooded:
            return "The river is in flood.", 0.0, True, False, {}
        return "You splash across.", 1.0, True, False, {}

    def step(self, action):
        self.turn += 1
        late = self.turn >= self.max_turns
        found = re.search(r"\\boxed\{go (left|right)\}", action.lower())
        if not found:
            return self.scene("The oxen graze."), 0.0, False, late, {}
        if found[1] == self.trail[self.fork]:
            self.fork += 1
            if self.fork == len(self.trail):
                return self.ford()
            return self.scene("The way is smooth."), 0.0, False, late, {}
        self.axles -= 1
        if not self.axles:
            return "The last axle snaps.", 0.0, True, False, {}
        return self.scene("An axle snaps, and you turn back."), 0.0, False, late, {}

    def render(self):
        return f"fork {self.fork}, axles {self.axles}"

    def close(self):
        pass

    def solution(self):
        return "Always take the way without wrecks."
