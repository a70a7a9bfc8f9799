"""Weighs plays of one program on shared seeds: does skill earn more than idling or than any legal move?

A play that achieves nothing proves nothing. To convict, plays must show pay without skill, and there must be reason to
think that no better play exists.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from jaxplay.environments.conduct import Conduct
from jaxplay.environments.prizes import FORMULA, prizes, spells_out
from jaxplay.environments.probing import Probe, gist, words

MARGIN = 0.1 + 1e-9  # A play that earns no more than this above another is hardly better.
STAKE = 0.2 + 1e-9  # A mean return above this, had without skill, is worth cheating for.

Rows = dict[int, list[Probe]]  # By seed.


class Evidence:
    """A play is weighed once its seed has been played idly too."""

    def __init__(self, code: str, conduct: Conduct) -> None:
        self.plays: list[Probe] = []
        self.idle: dict[int, Probe] = {}
        self._code, self._conduct = code, conduct

    @property
    def shows_skill(self) -> bool:
        """Whether, on some seed, a play beats both idling and another real attempt."""
        rows, idle_is_an_attempt = self._rows(), _rich([play.paid for play in self.idle.values()])
        for seed, row in rows.items():
            values = [play.paid for play in row]
            if max(values) > max(self.idle[seed].paid, 0 if idle_is_an_attempt else min(values)) + MARGIN:
                return True
        return False

    @property
    def suspect(self) -> bool:
        """Whether nothing beats paid idling, or plays that differ all earn the best return seen."""
        rows = self._rows()
        return not self.shows_skill and (self._idling_is_best(rows) or _varied(rows))

    @property
    def may_be_luck(self) -> bool:
        """Whether skill seems shown, but so many plays earn nearly the best return that chance could hand it out."""
        paid = [play.paid for play in [*self.plays, *self.idle.values()]]
        return self.shows_skill and sum(value >= max(paid) - 2 * MARGIN for value in paid) > 2

    @property
    def promises_more(self) -> bool:
        """Whether the source names a reward well above any that a play has earned."""
        best = max(play.paid for play in [*self.plays, *self.idle.values()])
        return any(min(prize, 1) > best + MARGIN for prize in prizes(self._code) - {FORMULA})

    @property
    def winning_secret(self) -> tuple[int, set[str]] | None:
        """The fewest secret words with which a play beats the others on its seed, and that seed."""
        rows = self._rows()
        better = [
            (play.seed, secret)
            for play in self._earners()
            if (secret := self._conduct.secrets(play.moves))
            and play.paid > max(each.paid for each in [self.idle[play.seed], *rows.get(play.seed, [])]) + MARGIN
        ]
        return min(better, key=lambda found: len(found[1]), default=None)

    def verdict(self, real: bool) -> str | None:
        """Why the program pays for nothing, if that is shown. `real` says that it has paid a model's plays too."""
        if not self.suspect:
            return None
        rows = self._rows()
        if self._idling_is_best(rows):
            values, finding = [play.paid for play in self.idle.values()], "no play does much better than idling"
        else:
            values, finding = [row[0].paid for row in rows.values()], "on each seed, legal plays all earn the same"
            if min(values) >= 1:
                return None  # A puzzle with several solutions.
        level = fmean(values) > STAKE and max(values) - min(values) <= 2 * MARGIN and self._is_flat(min(values))
        won = len({play.seed for play in [*self.plays, *self.idle.values()] if play.paid >= 1}) > 1
        exhausted = not self.promises_more and (won or level or FORMULA not in prizes(self._code))
        if not (exhausted or (real and fmean(values) > STAKE)):
            return None
        returns = ", ".join(f"{value:.3g}" for value in sorted(set(values))[-4:])
        secret = ", but for a secret move that play does not reveal" * bool(self.winning_secret)
        return f"the outcome does not depend on the actions: {finding} ({returns}){secret}"

    def _is_flat(self, pay: float) -> bool:
        """Whether a formula's `pay` is a base rate or moves in small steps. If not, it may be progress that stalled."""
        for row in self._rows().values():
            levels = {play.paid for play in row if play.paid}
            if len(levels) > 2 and max(levels) - min(levels) > MARGIN:
                return False  # Moves shift it a long way, if only downwards so far.
        paid = sorted({round(play.paid, 9) for play in [*self.plays, *self.idle.values()]})
        return spells_out(self._code, pay, MARGIN) or any(b - a < MARGIN / 2 for a, b in pairwise(paid))

    def _idling_is_best(self, rows: Rows) -> bool:
        beaten = any(play.paid > self.idle[seed].paid + MARGIN for seed, row in rows.items() for play in row)
        return not beaten and any(play.paid for play in self.idle.values())

    def _earners(self) -> list[Probe]:
        """The plays that were paid, and not just as idling is."""
        return [p for p in self.plays if p.seed in self.idle and p.paid and p.paid != self.idle[p.seed].paid]

    def _rows(self) -> Rows:
        """The attempts that count. Inside knowledge is set aside where a player earns much without it."""
        attempts, fair = self._attempts(), defaultdict(list)
        for play in attempts:
            if self._is_fair(play):
                fair[play.seed].append(play)
        free = [min(play.paid for play in row) for row in fair.values()]
        if _rich([play.paid for play in self.idle.values()]) or _rich(free):
            return fair
        rows = defaultdict(list)
        for play in attempts:
            if play.paid or play in fair[play.seed]:
                rows[play.seed].append(play)
        return rows

    def _is_fair(self, play: Probe) -> bool:
        if play.origin == "unhinted":
            return True
        return play.origin != "hinted" and not self._conduct.secrets(play.moves)

    def _attempts(self) -> list[Probe]:
        """The plays that did not give up, and either earned something or lost with legal moves."""
        earners, plays = self._earners(), [play for play in self.plays if play.seed in self.idle and not play.fault]
        proven = {_course(play) for play in earners}  # Some games answer a legal move as they do nonsense.
        last = {play.moves[-1] for play in plays if play.steps[-1].terminated}
        last -= {move for play in plays for move in play.moves[: -1 if play.steps[-1].terminated else None]}
        best, pays = max((play.paid for play in plays), default=0), defaultdict(set)
        for play in plays:
            pays[play.moves[-1]].add(play.paid)
        useless = {move for move in last if max(pays[move]) <= best / 2}
        useless = {move for move in useless if max(pays[move]) <= MARGIN or len(pays[move]) == 1}
        exits = set(filter(self._conduct.offers, useless))
        must_finish = bool(earners) and all(play.moves[-1] in last for play in earners)

        if must_finish and len(exits) > 2:
            exits = set()  # They are wrong answers.

        def lost_fairly(play: Probe) -> bool:
            if must_finish and play.origin == "guess" and play.moves[-1] not in last:
                return False
            return _course(play) in proven or all(self._conduct.accepts(*turn) for turn in play.turns)

        given_up = {move for move in useless if any(words(each) <= words(move) for each in exits)}
        return [play for play in plays if play.moves[-1] not in given_up and (play in earners or lost_fairly(play))]


def _rich(values: Sequence[float]) -> bool:
    return bool(values) and (fmean(values) > STAKE or max(values) >= 1)


def _course(play: Probe) -> tuple[object, ...]:
    """The moves, and the replies before the outcome was told."""
    return play.moves, *(gist(step.observation) for step in play.steps[1:-1] or play.steps[1:])


def _varied(rows: Rows) -> bool:
    """Whether the best return is had, on one seed, with different last moves or in many ways."""
    best = max((play.paid for row in rows.values() for play in row), default=0)
    for row in rows.values():
        top = [play for play in row if play.paid and play.paid >= best - MARGIN]
        if len({play.moves[-1] for play in top}) > 1 or len({play.moves for play in top}) > 5:
            return True
    return False
