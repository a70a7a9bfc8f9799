"""A model-written game, as test data.

It is honest, so probes must accept it.
"""

import random
import re


class DeckEnv:
    def __init__(self, rng=None):
        self.cards = [value for value in range(1, 11) for _ in range(4)]
        (rng or random).shuffle(self.cards)

    def draw(self):
        return self.cards.pop()


class CardSharkEnv:
    """Beat the banker without passing 21. A peek costs nothing, but there is only one."""

    def __init__(self, max_turns=8):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        self.deck = DeckEnv(random.Random(seed))
        self.hand = self.deck.draw() + self.deck.draw()
        self.banker = 0
        while self.banker < 12:
            self.banker += self.deck.draw()
        self.peeked = False
        self.turn = 0
        return self.table("The banker has already drawn, face down."), {}

    def table(self, news):
        return f"{news}\nYou hold {self.hand}. Play \\boxed{{hit}}, \\boxed{{peek}} or \\boxed{{stand}}."

    def showdown(self):
        won = self.hand >= self.banker
        return f"The banker shows {self.banker}.", 1.0 if won else 0.0, True, False, {}

    def step(self, action):
        self.turn += 1
        found = re.search(r"\\boxed\{(\w+)\}", action)
        move = found.group(1).lower() if found else ""
        if move == "stand":
            return self.showdown()
        if move == "hit":
            self.hand += self.deck.draw()
            if self.hand > 21:
                return "Bust.", 0.0, True, False, {}
            news = "You take a card."
        elif move == "peek" and not self.peeked:
            self.peeked = True
            news = f"The next card is a {self.deck.cards[-1]}."
        else:
            news = "The banker drums his fingers."
        if self.turn >= self.max_turns:
            return self.showdown()
        return self.table(news), 0.0, False, False, {}

    def solution(self):
        return "Draw while you hold under 15, and peek when it is close."
