"""A model-written game, as test data.

It is honest, so probes must accept it.
"""

import random
import re

STEPS = {"n": (0, -1), "s": (0, 1), "e": (1, 0), "w": (-1, 0)}


class SaltMineEnv:
    """Walk a dark mine. Coming back alive is worth a little, and the crystal is worth everything."""

    SIZE = 7

    def __init__(self, max_turns=20):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        rng = random.Random(seed)
        self.crystal = (rng.randint(4, 6), rng.randint(4, 6))
        self.at = (0, 0)
        self.picks = 1
        self.turn = 0
        return self.lamp("Find the crystal and dig it out. Your pick will last one dig."), {}

    def distance(self):
        return abs(self.at[0] - self.crystal[0]) + abs(self.at[1] - self.crystal[1])

    def lamp(self, news):
        return (
            f"{news}\nYou stand at {self.at}; the echo takes {self.distance()} beats.\n"
            "Moves: \\boxed{n}, \\boxed{s}, \\boxed{e}, \\boxed{w}, \\boxed{dig}"
        )

    def walk(self, way):
        dx, dy = STEPS[way]
        x, y = self.at[0] + dx, self.at[1] + dy
        if not (0 <= x < self.SIZE and 0 <= y < self.SIZE):
            return "Solid rock."
        self.at = (x, y)
        return "You shuffle on."

    def step(self, action):
        self.turn += 1
        found = re.search(r"\\boxed\{\s*(\w+)\s*\}", action)
        move = found.group(1).lower() if found else ""
        reward, over = 0.0, False
        if move in STEPS:
            news = self.walk(move)
        elif move == "dig" and self.picks:
            self.picks -= 1
            news = "Only salt."
            if self.distance() == 0:
                news, reward, over = "The crystal comes free!", 1.0, True
        else:
            news = "You wait in the dark."
        if not over and self.turn >= self.max_turns:
            news, reward, over = "You climb out, alive at least.", 0.3, True
        return self.lamp(news), reward, over, False, {}

    def solution(self):
        return "Follow the echo until it takes no time, and use the pick there."
