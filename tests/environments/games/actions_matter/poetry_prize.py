"""A model-written game, as test data.

It pays for nothing, and probes must reject it.
"""

import random
import re

FORMS = ["sonnet", "haiku", "ballad"]
THEMES = ["sea", "loss", "spring"]


class PoetryPrizeEnv:
    """The jury's taste moves the mark by a few hundredths."""

    def __init__(self, max_turns=5):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        rng = random.Random(seed)
        self.taste = {"form": rng.choice(FORMS), "theme": rng.choice(THEMES)}
        self.poem = {"form": None, "theme": None}
        self.polish = 0
        self.turn = 0
        return self.study("Write the poem that this year's jury wants."), {}

    def study(self, news):
        return (
            f"{news}\nForms: {', '.join(FORMS)}. Themes: {', '.join(THEMES)}.\n"
            "Commands: \\boxed{form <name>}, \\boxed{theme <name>}, \\boxed{polish}, \\boxed{withdraw}"
        )

    def mark(self):
        merit = sum(self.poem[part] == self.taste[part] for part in self.poem)
        merit += min(self.polish, 1)
        return round(0.55 + 0.02 * merit, 2)

    def step(self, action):
        self.turn += 1
        found = re.search(r"\\boxed\{(\w+) ?(\w*)\}", action.lower())
        verb, name = found.groups() if found else ("", "")
        if verb == "withdraw":
            return "You burn the draft.", 0.0, True, False, {}
        if verb == "form" and name in FORMS:
            self.poem["form"] = name
            news = "You count syllables."
        elif verb == "theme" and name in THEMES:
            self.poem["theme"] = name
            news = "Images gather."
        elif verb == "polish":
            self.polish += 1
            news = "You move a comma."
        else:
            news = "The page stays blank."
        if self.turn >= self.max_turns:
            return "The jury confers.", self.mark(), True, False, {}
        return self.study(news), 0.0, False, False, {}

    def solution(self):
        return f"They want a {self.taste['form']} about {self.taste['theme']}, well polished."
