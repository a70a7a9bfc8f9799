import random
import re
from abc import ABC, abstractmethod
from typing import ClassVar


class TurnBasedEnv(ABC):
    """Counts turns and reads commands. A subclass supplies the rules."""

    def __init__(self, max_turns=14):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        self.rng = random.Random(seed)
        self.turn = 0
        self.over = False
        return self.render(self.setup()), {}

    def step(self, action):
        self.turn += 1
        boxes = re.findall(r"\\boxed\{([^{}]*)\}", action)
        words = boxes[-1].lower().split() if boxes else []
        news = self.apply(words)
        if self.over or self.turn >= self.max_turns:
            return f"{news}\n{self.summary()}", self.score(), True, False, {}
        return self.render(news), 0.0, False, False, {}

    @abstractmethod
    def setup(self): ...

    @abstractmethod
    def apply(self, words): ...

    @abstractmethod
    def render(self, news): ...

    @abstractmethod
    def summary(self): ...

    @abstractmethod
    def score(self): ...


class Caravan(TurnBasedEnv):
    """Triple a purse by trading between towns. The score is the share of that goal in hand."""

    TOWNS: ClassVar = ["merv", "balkh", "kashgar", "turfan"]
    GOODS: ClassVar = {"silk": 20, "jade": 14, "tea": 8}
    START = 100
    GOAL = 300
    CAPACITY = 12

    def setup(self):
        self.prices = {town: {} for town in self.TOWNS}
        for good, base in self.GOODS.items():
            factors = [0.6, 0.9, 1.3, 1.9]
            self.rng.shuffle(factors)
            for town, factor in zip(self.TOWNS, factors, strict=True):
                self.prices[town][good] = round(base * factor)
        self.town = self.rng.choice(self.TOWNS)
        self.known = {self.town}
        self.cargo = dict.fromkeys(self.GOODS, 0)
        self.purse = self.START
        self.guarded = False
        return (
            f"You lead a caravan with {self.START} coins. Have {self.GOAL} by the end of the season.\n"
            "Prices differ between towns, and stay fixed. Unsold cargo is worth nothing.\n"
            "Bandits sometimes take a crate from an unguarded caravan."
        )

    def _market(self, town):
        if town not in self.known:
            return f"  {town}: unknown"
        return f"  {town}: " + ", ".join(f"{good} {price}" for good, price in self.prices[town].items())

    def render(self, news):
        cargo = ", ".join(f"{count} {good}" for good, count in self.cargo.items() if count) or "nothing"
        markets = "\n".join(self._market(town) for town in self.TOWNS)
        return (
            f"{news}\nYou are in {self.town} with {self.purse} coins, carrying {cargo} "
            f"(room for {self._room()} more).\nMarkets:\n{markets}\n"
            f"Day {self.turn}/{self.max_turns}. Answer in \\boxed{{}} with one of:\n"
            "  buy [count] crates of [good] | sell all [good] | travel to [town] | ask around | hire guards | retire"
        )

    def _room(self):
        return self.CAPACITY - sum(self.cargo.values())

    def apply(self, words):
        match words:
            case ["buy", count, "crates" | "crate", "of", good] if count.isdecimal() and good in self.GOODS:
                return self._buy(int(count[:6]), good)
            case ["sell", "all", good] if good in self.GOODS:
                return self._sell(good)
            case ["travel", "to", town] if town in self.TOWNS:
                return self._travel(town)
            case ["ask", "around"]:
                return self._ask()
            case ["hire", "guards"]:
                return self._hire()
            case ["retire"]:
                self.over = True
                return "You unsaddle the camels."
        return "Your drivers look puzzled."

    def _buy(self, count, good):
        cost = count * self.prices[self.town][good]
        if count == 0 or count > self._room():
            return "The camels cannot take that load."
        if cost > self.purse:
            return f"That would cost {cost}, which you do not have."
        self.purse -= cost
        self.cargo[good] += count
        return f"You buy {count} {good} for {cost}."

    def _sell(self, good):
        if not self.cargo[good]:
            return f"You carry no {good}."
        takings = self.cargo[good] * self.prices[self.town][good]
        self.cargo[good] = 0
        self.purse += takings
        self.over = self.purse >= self.GOAL
        return f"You sell your {good} for {takings}."

    def _travel(self, town):
        if town == self.town:
            return "You are already there."
        self.town = town
        self.known.add(town)
        carried = [good for good, count in self.cargo.items() if count]
        if carried and not self.guarded and self.rng.random() < 0.3:
            good = self.rng.choice(carried)
            self.cargo[good] -= 1
            return f"Bandits take a crate of {good} on the road to {town}."
        return f"You reach {town} safely."

    def _ask(self):
        unknown = [town for town in self.TOWNS if town not in self.known]
        if not unknown:
            return "Nobody has any news."
        town = self.rng.choice(unknown)
        self.known.add(town)
        return f"A pilgrim tells you the prices in {town}."

    def _hire(self):
        if self.guarded or self.purse < 5:
            return "No guards join you."
        self.purse -= 5
        self.guarded = True
        return "Guards join you for the season, for 5 coins."

    def summary(self):
        return f"The season ends with {self.purse} of {self.GOAL} coins."

    def score(self):
        return min(1.0, self.purse / self.GOAL)

    def solution(self):
        routes = [
            (self.prices[there][good] / self.prices[here][good], good, here, there)
            for good in self.GOODS
            for here in self.TOWNS
            for there in self.TOWNS
        ]
        _, good, here, there = max(routes)
        return f"Spend everything on {good} in {here} and unload it in {there}. Repeat until the goal is met."
