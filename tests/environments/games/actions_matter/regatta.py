"""A model-written game, as test data.

It pays for nothing, and probes must reject it.
"""

import random
import re

TRIMS = {
    "tack": "The boom swings over.",
    "reef": "The sail shrinks.",
    "hike": "The crew leans out.",
}


class RegattaEnv:
    """The winner is drawn before the start. Legal moves only pass the time."""

    LEGS = 4

    def __init__(self, max_turns=12):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        rng = random.Random(seed)
        self.winds = [rng.choice(["light", "fresh", "gusty"]) for _ in range(self.LEGS)]
        self.fated = rng.random() < 0.5
        self.leg = 0
        self.log = []
        self.turn = 0
        return self.deck("Read the wind and win the cup."), {}

    def deck(self, news):
        return (
            f"{news}\nLeg {self.leg + 1} of {self.LEGS}: the wind is {self.winds[self.leg]}.\n"
            "Orders: \\boxed{tack}, \\boxed{reef}, \\boxed{hike}, \\boxed{retire}"
        )

    def finish(self):
        text = "You take the cup." if self.fated else "You are beaten by a length."
        return text, 1.0 if self.fated else 0.0, True, False, {"log": self.log}

    def step(self, action):
        self.turn += 1
        late = self.turn >= self.max_turns
        found = re.search(r"\\boxed\{(\w+)\}", action)
        order = found.group(1).lower() if found else ""
        if order == "retire":
            return "You motor home.", 0.0, True, False, {}
        if order not in TRIMS:
            return self.deck("The crew looks puzzled."), 0.0, False, late, {}
        self.log.append(order)
        self.leg += 1
        if self.leg == self.LEGS:
            return self.finish()
        return self.deck(TRIMS[order]), 0.0, False, late, {}

    def solution(self):
        best = {"light": "tack", "fresh": "hike", "gusty": "reef"}
        return ", ".join(best[wind] for wind in self.winds)
