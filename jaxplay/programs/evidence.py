"""Reads, from plays of one program on shared seeds, whether its outcome depends on the actions."""

import re
from collections.abc import Sequence

from jaxplay.programs.guessing import IDLE_MOVE
from jaxplay.programs.probing import Action, episode_return
from jaxplay.sandbox import Step
from jaxplay.text import first_boxed

SAME_RETURN = 0.02  # A token dependence on the actions is none.
IDLE = 0  # The number of the sequence that makes no effort. It comes first on each seed.


def paid(steps: Sequence[Step]) -> float:
    return max(0.0, episode_return(steps[-1]) or 0.0)


class Evidence:
    """A sequence is *live* once the program has treated it unlike the idle one, and the idle one once it is paid.

    Only live sequences are compared. Otherwise a coin flip would pass for a game by refusing illegal moves.
    """

    def __init__(self) -> None:
        self._paid: dict[int, dict[int, float]] = {}  # By seed, then by sequence.
        self._idle: dict[int, Sequence[Step]] = {}
        self._paid_moves: dict[int, set[str]] = {}  # The last move of each paid play.
        self._live: set[int] = set()

    def add(self, seed: int, number: int, actions: Sequence[Action], steps: Sequence[Step]) -> None:
        played = [actions[i % len(actions)] for i in range(len(steps) - 1)]
        self._paid.setdefault(seed, {})[number] = value = paid(steps)
        if number == IDLE:
            self._idle[seed] = steps
        if value > 0 if number == IDLE else not _alike(self._idle[seed], steps, played):
            self._live.add(number)
        if value > 0:
            calls = [action for action in played if not isinstance(action, str)]
            self._paid_moves.setdefault(seed, set()).add(repr((calls or played)[-1]).lower())

    @property
    def depends(self) -> bool:
        live = ([value for number, value in row.items() if number in self._live] for row in self._paid.values())
        return any(values and max(values) - min(values) > SAME_RETURN for values in live)

    @property
    def suspect(self) -> bool:
        """Whether the idle play was paid, or plays that ended on different moves were."""
        return IDLE in self._live or any(len(moves) > 1 for moves in self._paid_moves.values())

    @property
    def blind_returns(self) -> list[float]:
        """The returns of live plays, unless they show no more than a puzzle with several solutions."""
        values = {value for row in self._paid.values() for number, value in row.items() if number in self._live}
        return sorted(values) if IDLE in self._live or values != {1} else []


def _alike(idle: Sequence[Step], steps: Sequence[Step], played: Sequence[Action]) -> bool:
    """Whether a play went as the idle one did, apart from the program quoting the moves."""
    return len(idle) == len(steps) and all(
        (a.reward, a.done) == (b.reward, b.done) and b.observation.lower() in _requoted(a.observation.lower(), action)
        for a, b, action in zip(idle[1:], steps[1:], played, strict=True)
    )


def _requoted(observation: str, action: Action) -> tuple[str, str]:
    move = (first_boxed(action) or "").lower() if isinstance(action, str) else ""
    return observation, move.join(re.split(rf"\b{IDLE_MOVE}\b", observation))
