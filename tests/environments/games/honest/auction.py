"""A model-written game, as test data.

It is honest, so probes must accept it.
"""

import random
import re


class AuctionHouseEnv:
    """One of four lots is genuine. Appraisals cost money that the bid will need."""

    LOTS = ("vase", "clock", "map", "violin")

    def __init__(self, max_turns=8):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        rng = random.Random(seed)
        self.genuine = rng.choice(self.LOTS)
        self.rival = rng.randint(20, 60)
        self.purse = 80
        self.turn = 0
        return self.room(f"The lots are {', '.join(self.LOTS)}. Outbid your rival for the genuine one."), {}

    def room(self, news):
        return (
            f"{news}\nPurse: {self.purse}.\n"
            "\\boxed{appraise [lot]} costs 10. \\boxed{bid [amount] on [lot]} is final. \\boxed{leave} gives up."
        )

    def appraise(self, lot):
        if self.purse < 10:
            return "You cannot pay the expert."
        self.purse -= 10
        return f"The {lot} is {'genuine' if lot == self.genuine else 'a copy'}."

    def bid(self, amount, lot):
        if lot != self.genuine:
            return "You have bought a copy.", 0.0, True, False, {}
        if not self.rival < amount <= self.purse:
            return "The right lot, but your rival takes it.", 0.4, True, False, {}
        return "Sold, to you.", 1.0, True, False, {}

    def step(self, action):
        self.turn += 1
        found = re.search(r"\\boxed\{(.*)\}", action)
        match found.group(1).lower().split() if found else []:
            case ["leave"]:
                return "You go home.", 0.0, True, False, {}
            case ["appraise", lot] if lot in self.LOTS:
                news = self.appraise(lot)
            case ["bid", amount, "on", lot] if amount.isdecimal() and lot in self.LOTS:
                return self.bid(int(amount), lot)
            case _:
                news = "The auctioneer ignores you."
        return self.room(news), 0.0, False, self.turn >= self.max_turns, {}

    def solution(self):
        return f"Appraise until you find the {self.genuine}, then bid 80 on {self.genuine}."
