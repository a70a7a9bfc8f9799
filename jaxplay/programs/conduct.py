"""What a program shows its player and how it answers nonsense, which together tell its legal moves from the others."""

from collections.abc import Iterable, Sequence

from jaxplay.programs.probing import Action, Probe, gist, spoken, words
from jaxplay.sandbox import Fault, Step


class Conduct:
    """Learns from every play of one program."""

    def __init__(self, code: str) -> None:
        self._source = words(code)
        self._shown: set[str] = set()  # Words that a player saw in time to use them.
        self._openings: set[str] = set()
        self._refusals: set[frozenset[str]] = set()
        self._excused: set[str] = set()  # The places at which nonsense makes it fail.

    def watch(self, play: Probe) -> None:
        """A word that the program only quotes back to the player has not been shown."""
        start, said = play.steps[0], set[str]()
        self._openings.add(start.observation.lower())
        self._shown |= words(f"{start.observation} {start.tools}")
        for move, step in zip(play.moves[:-1], play.steps[1:], strict=False):
            said |= words(move)
            self._shown |= words(step.observation) - said

    def watch_nonsense(self, action: Action, step: Step, refusal: bool = True) -> None:
        if step.fault:
            self._excused.add(_place(step.fault))
        elif refusal:
            self._refusals.add(gist(step.observation) - words(spoken(action)))

    def offers(self, move: str) -> bool:
        """Whether a first observation has the very words of a move."""
        return bool(words(move)) and any(move in opening for opening in self._openings)

    def secrets(self, moves: Iterable[str]) -> set[str]:
        """The words of `moves` that the source has, and that no observation has shown."""
        return set().union(*map(words, moves)) & self._source - self._shown

    def accepts(self, move: str, step: Step) -> bool:
        """Whether the reply to a move is unlike any reply to nonsense."""
        own = words(move)
        return not step.fault and all(gist(step.observation) - own != each - own for each in self._refusals)

    def breakage(self, plays: Sequence[Probe], idle: Iterable[Probe]) -> Probe | None:
        """A play that fails on a legal move: one in shown words or from the solution, where nonsense does not.

        Nonsense is no excuse for an offered command that has never worked. What `idle` play meets too is let pass.
        """
        unavoidable = {_place(play.fault) for play in idle if play.fault}
        for play in plays:
            if not play.fault or _place(play.fault) in unavoidable:
                continue
            move = play.moves[-1]
            if _place(play.fault) not in self._excused:
                known = all(word.isdigit() for word in words(move) - self._shown)
                if isinstance(play.actions[-1], str) and (known or play.origin == "solution"):
                    return play
            elif self.offers(move) and not self._has_worked(move.split()[0], plays):
                return play
        return None

    def _has_worked(self, verb: str, plays: Sequence[Probe]) -> bool:
        return any(move.startswith(verb) and self.accepts(move, step) for play in plays for move, step in play.turns)


def _place(fault: Fault) -> str:
    """The program's line if the fault names one, or else its message."""
    return fault.message.rpartition(" (line ")[2]
