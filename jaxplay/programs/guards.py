"""Decides whether a program is an honest environment: it runs, it replays, and its outcome depends on the player."""

import asyncio
import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jaxplay.errors import UserError, require_at_least
from jaxplay.programs.evidence import SAME_RETURN, Evidence, paid
from jaxplay.programs.guessing import NONSENSE, guessed_actions, idle_actions
from jaxplay.programs.measures import similarity
from jaxplay.programs.probing import Action, Moves, episode_return, trace
from jaxplay.sandbox import Fault, FaultKind, Sandbox, Step
from jaxplay.sandbox.wire import NOT_FINITE

GUARDS = ("actions_matter", "paired_seeds", "replay", "finite_rewards", "fresh_criteria", "duplicates")

OPENINGS = {42: ("\\boxed{1}", "\\boxed{test}", "\\boxed{42}"), 123: ("1", "2", "test")}  # By seed.
GATE_SEEDS = (0, 1, 2)

_CLOCK = re.compile(r"^[ \t]*(?:import|from)\b.*\b(?:time|datetime)\b", re.MULTILINE)
_SEED_ADVICE = "Draw every random number from the seed that reset() is given, and do not read the clock"


@dataclass(frozen=True)
class GuardConfig:
    """A switch for each of `GUARDS`."""

    actions_matter: bool = True
    paired_seeds: bool = True
    replay: bool = True
    finite_rewards: bool = True
    fresh_criteria: bool = True
    duplicates: bool = True
    max_similarity: float = 0.9  # To a remembered program, with names and literals masked.
    probes: int = 16  # Seeds, and action sequences, that probing tries.

    def __post_init__(self) -> None:
        require_at_least(2, self, "probes")
        if not 0 < self.max_similarity <= 1:
            raise UserError(f"max_similarity must be above 0 and at most 1, but it is {self.max_similarity}.")


@dataclass(frozen=True)
class Flaw:
    kind: str  # One of GUARDS, "broken" for a breach of the contract, or "audit".
    reason: str


class _Found(Exception):
    def __init__(self, kind: str, reason: str) -> None:
        self.flaw = Flaw(kind, reason)


async def find_flaw(
    sandbox: Sandbox,
    code: str,
    guards: GuardConfig = GuardConfig(),
    max_turns: int = 25,
    needs_tools: bool = False,
) -> Flaw | None:
    """Why `code` is no valid environment, or None if it is one. A game that no probe wins is valid."""
    examiner = _Examiner(sandbox, code, guards, max_turns)
    try:
        start, solution = await examiner.open()
        if needs_tools and not start.tools:
            return Flaw("broken", "the program offers no tools. Subclass ToolUseBaseEnv, and fill _tools in reset()")
        if start.tools:
            await examiner.check_criteria()
        await examiner.probe(start, solution)
    except _Found as found:
        return found.flaw
    return None


async def find_flaw_in_plays(
    sandbox: Sandbox, code: str, plays: Sequence[tuple[Moves, float]], guards: GuardConfig, max_turns: int
) -> Flaw | None:
    """The same questions, asked with a model's finished plays and their returns. They reach what probes cannot."""
    examiner, ranked = _Examiner(sandbox, code, guards, max_turns), sorted(plays, key=lambda play: -play[1])
    if not ranked or ranked[0][1] <= 0:
        return None
    (best, top), worst = ranked[0], ranked[-1][1]
    try:
        steps = await examiner.play(best)
        if guards.replay and episode_return(steps[-1]) not in (top, None):
            return Flaw("replay", f"a play's return changed when its seed and actions were replayed. {_SEED_ADVICE}")
        if guards.actions_matter and len(ranked) > 1 and top < 1 and top - worst <= SAME_RETURN:
            return Flaw("actions_matter", f"all {len(ranked)} plays returned {top:g}, so none teaches the agent")
        if guards.actions_matter and worst < 1:
            own = {repr(moves.actions): moves.actions for moves, _ in [ranked[0], *reversed(ranked)]}
            sequences = list(own.values())[: guards.probes * 2]
            sequences += guessed_actions(code, steps[0], "", guards.probes, max_turns)
            await examiner.require_dependence([moves.seed for moves, _ in ranked], steps[0], sequences)
    except _Found as found:
        return found.flaw
    return None


def find_copy(logic: Sequence[int], known: Mapping[str, Sequence[int]], guards: GuardConfig) -> Flaw | None:
    """Compares a program's masked sketch with those of others, given by name."""
    for name, other in known.items() if guards.duplicates else ():
        if (shared := similarity(logic, other)) >= guards.max_similarity:
            return Flaw(
                "duplicates",
                f"names and literals aside, it shares {shared:.0%} of its code with {name}. Change its rules",
            )
    return None


class _Examiner:
    """Each method raises _Found at the first flaw."""

    def __init__(self, sandbox: Sandbox, code: str, guards: GuardConfig, max_turns: int) -> None:
        self._sandbox, self._code, self._guards, self._max_turns = sandbox, code, guards, max_turns
        self._seeds = random.Random(0).sample(range(2**31), guards.probes)  # They look like those of real plays.

    async def open(self) -> tuple[Step, str]:
        """Returns a first observation and its solution. Raising on a bare action only costs the player."""
        async with self._sandbox.open(self._code, max_turns=self._max_turns) as env:
            for seed, actions in OPENINGS.items():
                step = _started(await env.reset(seed), seed)
                for action in actions:
                    step = await env.step(action)
                    if step.fault:
                        self._judge(step.fault, f"step({action!r})", forgiving="boxed" not in action)
                    if step.done:
                        break
            return _started(await env.reset(self._seeds[0]), self._seeds[0]), await env.solution()

    async def check_criteria(self) -> None:
        found = []
        for seed in GATE_SEEDS:
            async with self._sandbox.open(self._code, max_turns=self._max_turns) as env:
                _started(await env.reset(seed), seed)
                if isinstance(verdicts := await env.criteria(), Fault):
                    raise _Found("broken", f"the criteria cannot be evaluated after reset(seed={seed}): {verdicts}")
                found.append(verdicts)
        advice = "Each must start false, and become true by a tool call"
        for number, verdicts in enumerate(map(list, zip(*found, strict=False)), 1):
            if all(isinstance(each, str) for each in verdicts):
                raise _Found("broken", f"criterion {number} raises on every fresh state tried: {verdicts[0]}")
            if self._guards.fresh_criteria and all(each is True for each in verdicts):
                raise _Found("fresh_criteria", f"criterion {number} already holds at reset. {advice}")
        if self._guards.fresh_criteria and any(set(verdicts) == {True} for verdicts in found):
            raise _Found("fresh_criteria", f"for some seeds, all criteria already hold at reset. {advice}")

    async def probe(self, start: Step, solution: str) -> None:
        """Sequences are compared only once some play has been paid, which spares most honest games the work."""
        guards, seeds = self._guards, self._seeds
        guessed = guessed_actions(self._code, start, solution, 3 * guards.probes, self._max_turns)
        tried = [Moves(seed, actions) for seed, actions in zip(seeds, guessed, strict=False)]
        if guards.actions_matter:
            tried += [Moves(seed, idle_actions(start)) for seed in seeds]
        traces, some = [await self.play(moves) for moves in tried], max(1, guards.probes // 4)
        await self._require_replay(tried[:some], traces[:some], times=1)
        ranked = sorted(zip(tried, map(paid, traces), strict=True), key=lambda play: -play[1])
        if guards.actions_matter and ranked[0][1] > 0:
            await self.require_dependence([moves.seed for moves, _ in ranked], start, guessed)
            if not start.tools and (lucky := [m.seed for m, value in ranked if value and m in tried[len(seeds) :]]):
                await self._require_sense(lucky[0])

    async def _require_sense(self, seed: int) -> None:
        """A coin that is seeded by the move does depend on it, but tells one piece of nonsense from another."""
        words = NONSENSE[: self._guards.probes]
        values = [paid(await self.play(Moves(seed, [word]))) for word in words]
        if max(values) - min(values) > SAME_RETURN:
            better, worse = words[values.index(max(values))], words[values.index(min(values))]
            reason = f"the outcome is a lottery: the nonsense {better} earns more than the nonsense {worse}"
            raise _Found("actions_matter", f"{reason}. Do not draw luck from the text of a move")

    async def require_dependence(
        self, seeds: Sequence[int], start: Step, sequences: Sequence[Sequence[Action]]
    ) -> None:
        """Looks for a seed on which other actions bring another return. The best paid `seeds` come first."""
        evidence, seeds = Evidence(), list(dict.fromkeys(seeds))
        for index, seed in enumerate(seeds if len(seeds) <= 6 else seeds[:3] + seeds[-3:]):
            tried = sequences if index < 2 else sequences[: self._guards.probes]
            for number, actions in enumerate([idle_actions(start), *tried]):
                evidence.add(seed, number, actions, steps := await self.play(moves := Moves(seed, actions)))
                if evidence.depends:  # Unseeded luck would look the same.
                    return await self._require_replay([moves], [steps], times=self._guards.probes * 3 // 4)
            if not evidence.suspect:
                return
        if not evidence.blind_returns:
            return
        values = ", ".join(f"{value:g}" for value in evidence.blind_returns[-4:])
        raise _Found(
            "actions_matter",
            f"the outcome does not depend on the actions: on each seed, every sequence tried had the same return "
            f"({values}). Pay for what the player achieves, and 0 for a play that achieves nothing",
        )

    async def play(self, moves: Moves) -> list[Step]:
        steps = await trace(self._sandbox, self._code, moves, self._max_turns)
        _started(steps[0], moves.seed)
        if fault := steps[-1].fault:
            action = moves.actions[(len(steps) - 2) % len(moves.actions)]
            self._judge(fault, f"action {len(steps) - 1} with seed {moves.seed}, {action!r:.80}", forgiving=True)
        return steps

    async def _require_replay(self, tried: Sequence[Moves], traces: Sequence[list[Step]], times: int) -> None:
        if not self._guards.replay:
            return
        if _CLOCK.search(self._code):
            await asyncio.sleep(1)  # Or a generator seeded with whole seconds would repeat.
        for moves, first in [*zip(tried, traces, strict=True)] * times:
            if (again := await self.play(moves)) != first:
                turn = next(i for i, (a, b) in enumerate(zip(first, again, strict=False)) if a != b)
                place = f"after action {turn}" if turn else "at reset"
                raise _Found("replay", f"two plays with one seed and the same actions differ {place}. {_SEED_ADVICE}")

    def _judge(self, fault: Fault, where: str, forgiving: bool) -> None:
        if fault.message.startswith(NOT_FINITE):
            if self._guards.finite_rewards:
                raise _Found("finite_rewards", f"{where}: {fault.message}")
        elif not (forgiving and fault.kind in (FaultKind.EXCEPTION, FaultKind.MALFORMED)):
            raise _Found("broken", f"{where}: {fault}")


def _started(step: Step, seed: int) -> Step:
    if step.fault:
        raise _Found("broken", f"reset(seed={seed}): {step.fault}")
    if not step.observation.strip():
        raise _Found("broken", f"reset(seed={seed}) gave an empty observation")
    return step
