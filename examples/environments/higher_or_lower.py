"""An environment of your own. It runs in the sandbox, like those that a model writes.

Check: jaxplay env check examples/environments/higher_or_lower.py
Play:  jaxplay env play examples/environments/higher_or_lower.py
Train: jaxplay train examples/own_environment.py --config.model.name=MODEL --workdir runs/own
"""

import random
import re

GUESSES = 4


class HigherOrLowerEnv:
    def reset(self, seed: int | None = None) -> tuple[str, dict]:
        self.secret, self.left = random.Random(seed).randint(1, 15), GUESSES
        return f"Find my number, from 1 to 15, in {GUESSES} guesses. Guess like this: \\boxed{{8}}", {}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict]:
        guess = re.search(r"\d{1,9}", action)
        self.left -= 1
        if guess and int(guess[0]) == self.secret:
            return "Right.", 1.0, True, False, {}
        hint = "That is no number." if not guess else "Higher." if int(guess[0]) < self.secret else "Lower."
        return hint, 0.0, self.left == 0, False, {}
