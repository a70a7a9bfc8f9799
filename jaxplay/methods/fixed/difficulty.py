"""The adaptive difficulty window of RLVE (arXiv:2511.07317)."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from jaxplay.methods.fixed.settings import WindowConfig


@dataclass(frozen=True)
class Window:
    top: int = 0
    plays: int = 0  # At the top level, since the last look.
    wins: int = 0

    def draw(self, rng: random.Random, config: WindowConfig) -> int:
        return rng.randint(max(0, self.top - config.width + 1), self.top)

    def after(self, returns: Sequence[float], config: WindowConfig, last_level: int | None) -> "Window":
        """`returns` are those of one update's plays at the top level."""
        plays, wins = self.plays + len(returns), self.wins + sum(value >= 1 for value in returns)
        if plays < config.plays:
            return Window(self.top, plays, wins)
        return Window(self.top + (wins / plays >= config.success and self.top != last_level))
