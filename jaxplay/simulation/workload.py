"""What a round of SPADE's games is modelled to ask for.

Every figure is a guess, but for a program's length (about 320 lines, in others' notes on SPADE) and for drafts.
"""

import hashlib
import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

ALONE, WITH_SIBLINGS = (
    1.70,
    2.32,
)  # Tokens a step with n-gram drafts, and with 5 siblings' too (Seer, arXiv:2511.14617).
VALID = 0.7  # The share of programs that pass validation.
KEPT_OF_THOUGHT = 150  # With thinking, only so many of a reply's last tokens stay in the context.

Slot = tuple[int, int]  # A round, and a game's place in it.


class Turn(NamedTuple):
    known: int  # Of the last turn's context and reply, the start that this prompt keeps. At first, a game's rules.
    added: int  # The rest of the prompt.
    reply: int  # With reasoning and the stop token, before any limit.


def draft_chance(siblings: float) -> float:
    """That a drafted token holds, given the text of so many other plays of the game."""
    return 1 - 1 / (ALONE + (WITH_SIBLINGS - ALONE) * min(siblings, 5) / 5)


@dataclass(frozen=True)
class Workload:
    """Each draw depends on the seed and its own key. Hinted plays have negative numbers."""

    reply: int  # Mean tokens a turn. Thinking makes it three times as long.
    thinking: bool
    seed: int

    def design(self, slot: Slot, attempt: int) -> tuple[Turn, Turn | None]:
        """An attempt at a program, and the writing of its hint if it is valid."""
        key = (*slot, attempt)
        prompt = 1700 + min(8000, int(1500 * self._spread(1.0, "document", *key)))
        program = int(4000 * self._spread(0.4, "program", *key))
        reply = program + self.thinking * int(6000 * self._spread(0.6, "thought", *key))
        hint = Turn(0, program + 100, self._hint(slot)) if self._uniform("valid", *key) < VALID else None
        return Turn(0, prompt, reply), hint

    def play(self, slot: Slot, play: int) -> list[Turn]:
        """Games differ, and so do the plays of a game and the turns of a play."""
        key = (*slot, play)
        most = 12 if self._uniform("limit", *slot) < 0.7 else 25  # The designer's prompt suggests 12.
        count = min(most, math.ceil(10 * self._spread(0.4, "turns", *slot) * self._spread(0.5, "turns", *key)))
        mean = self.reply * (3 if self.thinking else 1) * self._spread(0.5, "reply", *slot)
        mean *= self._spread(0.4, "reply", *key)
        observed, known = 120 * self._spread(0.5, "observation", *slot), int(300 * self._spread(0.4, "rules", *slot))
        turns, carried = [], self._hint(slot) if play < 0 else 0
        for turn in range(count):
            added = carried + math.ceil(observed * self._spread(0.3, "observation", *key, turn))
            turns.append(Turn(known, added, reply := math.ceil(mean * self._spread(0.7, "reply", *key, turn))))
            known += added + (0 if self.thinking else reply)
            carried = min(reply, KEPT_OF_THOUGHT) * self.thinking
        return turns

    def won(self, slot: Slot, play: int) -> bool:
        """A third of the games are won in 20% to 80% of plays, as late in the paper's run. A hint helps a little."""
        odds = 168 * self._spread(3.2, "odds", *slot) * (2 if play < 0 else 1)
        return self._uniform("won", *slot, play) < odds / (1 + odds)

    def _hint(self, slot: Slot) -> int:
        return math.ceil(120 * self._spread(0.3, "hint", *slot))

    def _uniform(self, *key: object) -> float:
        digest = hashlib.blake2b(repr((self.seed, *key)).encode(), digest_size=6).digest()
        return (int.from_bytes(digest, "big") + 0.5) / 2**48

    def _spread(self, sigma: float, *key: object) -> float:
        """Log-normal, with a mean of 1."""
        return math.exp(sigma * NormalDist().inv_cdf(self._uniform(*key)) - sigma**2 / 2)
