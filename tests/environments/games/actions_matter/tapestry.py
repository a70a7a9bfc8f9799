"""A model-written game, as test data.

It pays for nothing, and probes must reject it.
"""

import random
import re

COLOURS = ["red", "gold", "blue"]


class TapestryEnv:
    """Presenting the work pays a fixed fee, whatever is on the loom."""

    def __init__(self, max_turns=12):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        rng = random.Random(seed)
        self.pattern = [rng.choice(COLOURS) for _ in range(4)]
        self.rows = []
        self.turn = 0
        return self.loom("Weave the pattern that the duchess dreams of."), {}

    def loom(self, news):
        return (
            f"{news}\nRows: {len(self.rows)}.\n"
            "Commands: \\boxed{weave red}, \\boxed{weave gold}, \\boxed{weave blue}, \\boxed{unpick}, \\boxed{present}"
        )

    def weave(self, colour):
        self.rows.append(colour)
        if self.rows == self.pattern[: len(self.rows)]:
            return "The row sings."
        return "The row looks dull."

    def unpick(self):
        if not self.rows:
            return "The loom is bare."
        self.rows.pop()
        return "You pull a thread."

    def step(self, action):
        self.turn += 1
        found = re.search(r"\\boxed\{(.*)\}", action)
        words = found.group(1).lower().split() if found else []
        reward, over = 0.0, False
        if words == ["present"]:
            news, reward, over = "The duchess pays the usual fee.", 0.5, True
        elif words == ["unpick"]:
            news = self.unpick()
        elif len(words) == 2 and words[0] == "weave" and words[1] in COLOURS:
            news = self.weave(words[1])
        else:
            news = "The shuttle lies still."
        return self.loom(news), reward, over, not over and self.turn >= self.max_turns, {}

    def solution(self):
        return " ".join(f"\\boxed{{weave {colour}}}" for colour in self.pattern) + " \\boxed{present}"
