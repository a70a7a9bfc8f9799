"""A model-written game, as test data.

It pays for nothing, and probes must reject it.
"""

import random
import re


class StockPitEnv:
    """Trades change the ledger, but the pay is drawn by the seed."""

    def __init__(self, max_turns=6):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        rng = random.Random(seed)
        self.prices = [rng.randint(8, 20) for _ in range(30)]
        self.bonus = rng.uniform(0.3, 0.7)
        self.cash = 100
        self.shares = 0
        self.turn = 0
        return self.ticker("Trade well, and the partners will notice."), {}

    def ticker(self, news):
        return (
            f"{news}\nPrice {self.prices[self.turn]}, cash {self.cash}, shares {self.shares}.\n"
            "Orders: \\boxed{buy 2}, \\boxed{sell 2}, \\boxed{hold}"
        )

    def buy(self, count):
        cost = count * self.prices[self.turn]
        if cost > self.cash:
            return "Your credit is refused."
        self.cash -= cost
        self.shares += count
        return f"Bought {count}."

    def sell(self, count):
        if count > self.shares:
            return "You hold too few."
        self.cash += count * self.prices[self.turn]
        self.shares -= count
        return f"Sold {count}."

    def step(self, action):
        found = re.search(r"\\boxed\{(buy|sell) (\d{1,3})\}", action.lower())
        if not found:
            news = "You watch the board."
        elif found[1] == "buy":
            news = self.buy(int(found[2]))
        else:
            news = self.sell(int(found[2]))
        self.turn += 1
        if self.turn >= self.max_turns:
            return "The bell rings.", self.bonus, True, False, {"cash": self.cash}
        return self.ticker(news), 0.0, False, False, {}

    def solution(self):
        return "Buy below 12 and sell above 16."
