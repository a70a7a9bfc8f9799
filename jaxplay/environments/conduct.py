"""What a program shows its player and how it answers nonsense, which together tell its legal moves from the others."""

from collections.abc import Iterable, Sequence

from jaxplay.environments.guessing import literals, verbs_with_arguments
from jaxplay.environments.probing import Action, Probe, gist, spoken, words
from jaxplay.sandbox import Fault, Step


class Conduct:
    """Learns from every play of one program."""

    def __init__(self, code: str) -> None:
        self._source = words(code)
        self._shown: set[str] = set()  # Words that a player saw in time to use them.
        self._phrases = {each.lower() for each in literals(code) if " " in each.strip() or each[1:].isdigit()}
        self._openings: set[str] = set()
        self._refusals: set[frozenset[str]] = set()
        self._excused: set[str] = set()  # The places at which nonsense makes it fail.

    def watch(self, play: Probe) -> None:
        """A word that the program only quotes back to the player has not been shown."""
        start, said = play.steps[0], set[str]()
        if (opening := start.observation.lower()) not in self._openings:
            self._openings.add(opening)
            verbs = None if start.tools else verbs_with_arguments(start)
            self._phrases = {each for each in self._phrases if verbs is not None and each.split()[0] not in verbs}
            self._phrases = {each for each in self._phrases if each not in opening}
        self._shown |= words(f"{start.observation} {start.tools}")
        for turn, (move, step) in enumerate(play.turns[:-1], 1):
            reply = step.observation.lower()
            self._phrases -= {each for each in self._phrases if each in reply and each not in play.moves[:turn]}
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

    def secrets(self, moves: Sequence[str]) -> set[str]:
        """What the source has and no observation has shown: words of `moves`, or whole moves that fit no command."""
        return set().union(*map(words, moves)) & self._source - self._shown or self._phrases.intersection(moves)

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
