"""A model-written game, as test data.

It is honest, so probes must accept it.
"""

import random
import re


class NightTrainMystery:
    """Question the passengers, and accuse the one whose story nobody confirms."""

    PEOPLE = ("colonel", "nurse", "pianist", "banker", "widow")
    CARS = ("diner", "lounge")

    def __init__(self, max_turns=10):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        rng = random.Random(seed)
        order = rng.sample(self.PEOPLE, 5)
        self.thief = order[0]
        self.alibis = {self.thief: (rng.choice(self.CARS), order[1])}
        for car, (a, b) in zip(self.CARS, (order[1:3], order[3:5]), strict=True):
            self.alibis[a] = (car, b)
            self.alibis[b] = (car, a)
        self.heard = set()
        self.turn = 0
        return self.corridor(f"A necklace is gone. Aboard: {', '.join(self.PEOPLE)}."), {}

    def corridor(self, news):
        return (
            f"=== Night train, stop {self.turn} of {self.max_turns} ===\n{news}\n"
            "\\boxed{question NAME} or, after three statements, \\boxed{accuse NAME}"
        )

    def question(self, name):
        self.heard.add(name)
        car, witness = self.alibis[name]
        return f"The {name} was in the {car} with the {witness}."

    def step(self, action):
        self.turn += 1
        found = re.search(r"\\boxed\{(question|accuse) (?:the )?(\w+)\}", action.lower())
        if not found or found[2] not in self.PEOPLE:
            news = "The wheels rattle."
        elif found[1] == "question":
            news = self.question(found[2])
        elif len(self.heard) < 3:
            news = "The guard wants more statements first."
        else:
            right = found[2] == self.thief
            return f"It was the {self.thief}.", float(right), True, False, {}
        return self.corridor(news), 0.0, False, self.turn >= self.max_turns, {}

    def solution(self):
        steps = [f"question {name}" for name in self.PEOPLE[:3]]
        return str([*steps, f"accuse {self.thief}"])


def make_env():
    return NightTrainMystery()
