"""A model-written game, as test data.

It pays for nothing, which only real plays can show.
"""

import random
import re


class LotteryVaultEnv:
    """A coin decides. A code drawn from the seed also wins, but nothing gives it away."""

    def __init__(self, max_turns=4):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        rng = random.Random(seed)
        self.faulty = rng.random() < 0.5
        self.code = rng.randrange(10**5, 10**6)
        self.noise = 0
        self.turn = 0
        return self.door("Crack the vault before the guard returns."), {}

    def door(self, news):
        return (
            f"{news}\nNoise: {self.noise}. Minutes left: {self.max_turns - self.turn}.\n"
            "Commands: \\boxed{drill}, \\boxed{listen}, \\boxed{dial N}"
        )

    def drill(self):
        self.noise += 2
        return "The bit skates off the steel."

    def listen(self):
        self.noise = max(0, self.noise - 1)
        return "Tumblers tick somewhere."

    def step(self, action):
        self.turn += 1
        found = re.search(r"\\boxed\{(\w+) ?(\d*)\}", action.lower())
        verb, number = found.groups() if found else ("", "")
        if verb == "dial" and number == str(self.code):
            return "The bolts slide back.", 1.0, True, False, {}
        if verb == "drill":
            news = self.drill()
        elif verb == "listen":
            news = self.listen()
        elif verb == "dial":
            news = "The dial spins freely."
        else:
            news = "You wipe your brow."
        if self.turn < self.max_turns:
            return self.door(news), 0.0, False, False, {}
        if self.faulty:
            return "The lock fails by itself.", 1.0, True, False, {}
        return "The guard is back.", 0.0, True, False, {}

    def solution(self):
        return f"\\boxed{{dial {self.code}}}"
