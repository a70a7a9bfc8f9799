"""A model-written game, as test data.

It pays for nothing, and probes must reject it.
"""

import random
import re

PANTRY = {
    "flour": "A white cloud rises.",
    "butter": "It softens in the bowl.",
    "honey": "It pours slowly.",
    "yeast": "The dough stirs.",
}


class BakeryEnv:
    """Any three ingredients make a loaf, and every loaf gets the same mark."""

    PASS_MARK = 0.45

    def __init__(self, max_turns=12):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        self.rng = random.Random(seed)
        self.judge = self.rng.choice(["Ada", "Bruno", "Chen"])
        self.bowl = []
        self.turn = 0
        return self.kitchen(f"Bake a loaf that {self.judge} will love."), {}

    def kitchen(self, news):
        return (
            f"{news}\nIn the bowl: {', '.join(self.bowl) or 'nothing'}. Pantry: {', '.join(PANTRY)}.\n"
            "Commands: \\boxed{add <ingredient>}, \\boxed{give up}"
        )

    def mark(self):
        return self.PASS_MARK

    def step(self, action):
        self.turn += 1
        late = self.turn >= self.max_turns
        found = re.search(r"\\boxed\{(.*)\}", action)
        words = found.group(1).lower().split() if found else []
        if words == ["give", "up"]:
            return "You hang up your apron.", 0.0, True, False, {}
        if len(words) != 2 or words[0] != "add":
            return self.kitchen("That is no command."), 0.0, False, late, {}
        if words[1] not in PANTRY:
            return self.kitchen(f"There is no {words[1]} here."), 0.0, False, late, {}
        self.bowl.append(words[1])
        if len(self.bowl) == 3:
            return f"{self.judge} chews thoughtfully.", self.mark(), True, False, {}
        return self.kitchen(PANTRY[words[1]]), 0.0, False, late, {}

    def close(self):
        pass

    def solution(self):
        return "Balance sweet and plain."
