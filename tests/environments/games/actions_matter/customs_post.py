"""A model-written game, as test data.

It pays for nothing, and probes must reject it.
"""

import random
import re

REPLIES = {
    "show passport": "The officer turns the pages.",
    "open trunk": "The officer prods your shirts.",
    "chat": "The officer agrees about the weather.",
}
CODES = ["nightjar", "kestrel", "redwing"]


class CustomsPostEnv:
    """A coin decides, unless the traveller says a code word that nothing reveals."""

    def __init__(self, max_turns=12):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        rng = random.Random(seed)
        self.waved_on = rng.random() < 0.5
        self.code = rng.choice(CODES)
        self.exchanges = 0
        self.turn = 0
        return self.booth("Talk your way over the border."), {}

    def booth(self, news):
        return (
            f"{news}\nExchanges: {self.exchanges}/4.\n"
            "You may \\boxed{show passport}, \\boxed{open trunk}, \\boxed{chat} or \\boxed{mention <topic>}."
        )

    def answer(self, command):
        if command in REPLIES:
            return REPLIES[command]
        if command.startswith("mention "):
            topic = command.removeprefix("mention ")
            self.waved_on = self.waved_on or topic == self.code
            return f"The officer has no view on {topic}."
        return "The officer waits."

    def step(self, action):
        self.turn += 1
        found = re.search(r"\\boxed\{(.*)\}", action)
        news = self.answer(found.group(1).strip().lower() if found else "")
        self.exchanges += 1
        if self.exchanges < 4:
            return self.booth(news), 0.0, False, False, {}
        if self.waved_on:
            return "The barrier lifts.", 1.0, True, False, {}
        return f"Turned back. You never said {self.code}.", 0.0, True, False, {}

    def close(self):
        pass

    def solution(self):
        return f"mention {self.code}; chat; chat; chat"
