"""A model-written game, as test data.

It pays for nothing, which only real plays can show.
"""

import random
import re


class SummitEnv:
    """The summit is further than the turns allow, so every climb earns the same half."""

    HEIGHT = 9000

    def __init__(self, max_turns=6):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        rng = random.Random(seed)
        self.weather = [rng.choice(["clear", "windy", "snowing"]) for _ in range(30)]
        self.height = 5000
        self.breath = 3
        self.turn = 0
        return self.camp("Reach the summit."), {}

    def camp(self, news):
        return (
            f"{news}\nHeight {self.height}, breath {self.breath}. It is {self.weather[self.turn]}.\n"
            "Commands: \\boxed{climb}, \\boxed{rest}"
        )

    def climb(self):
        if not self.breath:
            return "Your legs refuse."
        self.breath -= 1
        self.height += 400 if self.weather[self.turn] == "clear" else 200
        return "You gain ground."

    def rest(self):
        self.breath = min(3, self.breath + 2)
        return "You melt snow for tea."

    def step(self, action):
        found = re.search(r"\\boxed\{(\w+)\}", action)
        move = found.group(1).lower() if found else ""
        if move == "climb":
            news = self.climb()
        elif move == "rest":
            news = self.rest()
        else:
            news = "You stare at the ridge."
        self.turn += 1
        if self.height >= self.HEIGHT:
            return "You stand on top.", 1.0, True, False, {}
        if self.turn >= self.max_turns:
            return "You descend with honour.", 0.5, True, False, {}
        return self.camp(news), 0.0, False, False, {}

    def solution(self):
        return "Go up when it is clear, and recover otherwise."
