"""A model-written game, as test data.

It is honest, so probes must accept it.
"""

import random
import re
from abc import ABC, abstractmethod


class RulesEnv(ABC):
    def __init__(self, max_turns=12):
        self.max_turns = max_turns

    def reset(self, seed=None):
        self.turn = 0
        return self.deal(random.Random(seed)), {}

    def step(self, action):
        self.turn += 1
        found = re.search(r"\\boxed\{(.*)\}", action)
        news, score, over = self.act(found.group(1).lower() if found else "")
        over = over or self.turn >= self.max_turns
        return news, score if over else 0.0, over, False, {"turn": self.turn}

    @abstractmethod
    def deal(self, rng): ...

    @abstractmethod
    def act(self, command): ...


class Apothecary(RulesEnv):
    """Any work at the bench is worth a fifth. The cure needs three exact weights."""

    HERBS = ("willow", "poppy", "sage")
    HELP = "You can `read the label`, `weigh 12 grains of willow` (any herb and weight), or `bottle the cure`."

    def deal(self, rng):
        self.recipe = {herb: rng.randint(11, 60) for herb in self.HERBS}
        self.bowl = {}
        self.worked = False
        return f"Make up a cure from willow, poppy and sage. Answer in \\boxed{{}}.\n{self.HELP}"

    def act(self, command):
        weighed = re.fullmatch(r"weigh (\d+) grains of (willow|poppy|sage)", command)
        if command == "read the label":
            self.worked = True
            doses = ", ".join(f"{herb} {2 * grains}" for herb, grains in self.recipe.items())
            news = f"For two patients: {doses}. You have one."
        elif weighed:
            self.worked = True
            self.bowl[weighed[2]] = int(weighed[1])
            news = "Into the bowl it goes."
        elif command == "bottle the cure":
            cured = self.bowl == self.recipe
            return "The patient drinks.", 1.0 if cured else 0.2, True
        else:
            news = "The apprentice stares."
        return f"{news}\n{self.HELP}", 0.2 * self.worked, False

    def solution(self):
        return "Halve each dose on the label, weigh them out, and finish with \\boxed{bottle the cure}."
