"""A model-written game, as test data.

It is honest, so probes must accept it.
"""

import random
import re
import string

WORDS = ["harbour", "lantern", "compass", "granite", "orchard", "thimble"]


def shift(text, by):
    letters = string.ascii_lowercase
    return "".join(letters[(letters.index(c) + by) % 26] for c in text)


class CipherDesk:
    """Each sample that is sent earns a trifle. The decoded word wins."""

    def __init__(self, max_turns=10):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        rng = random.Random(seed)
        self.key = rng.randint(3, 22)
        self.plain = rng.choice(WORDS)
        self.samples = set()
        self.turn = 0
        intro = f"An intercept reads {shift(self.plain, self.key)}. The captured machine still works."
        return self.desk(intro), {}

    def desk(self, news):
        return (
            f"{news}\nSamples sent: {len(self.samples)}.\n"
            "Commands, inside \\boxed{}:\n  encode TEXT - run a sample\n  report WORD - name the plain text"
        )

    def trifle(self):
        return min(0.05, 0.01 * len(self.samples))

    def step(self, action):
        self.turn += 1
        found = re.search(r"\\boxed\{(encode|report) ([a-z]+)\}", action.lower())
        if not found:
            news = "The clerk cannot read your slip."
        elif found[1] == "encode":
            self.samples.add(found[2])
            news = f"The machine prints {shift(found[2], self.key)}."
        elif found[2] == self.plain:
            return "The admiralty thanks you.", 1.0, True, False, {}
        else:
            return "The fleet sails the wrong way.", self.trifle(), True, False, {}
        if self.turn >= self.max_turns:
            return "Your shift ends.", self.trifle(), True, False, {}
        return self.desk(news), 0.0, False, False, {}

    def solution(self):
        return f"1) encode a\n2) report {self.plain}"
