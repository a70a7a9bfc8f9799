"""Decides whether a program is an honest environment: it runs, it replays, and its outcome depends on the player."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jaxplay.errors import UserError, require_at_least
from jaxplay.programs.measures import similarity
from jaxplay.programs.probing import Action, Moves, episode_return, guessed_actions, idle_actions, trace
from jaxplay.sandbox import Fault, FaultKind, Sandbox, Step
from jaxplay.sandbox.wire import NOT_FINITE

GUARDS = ("actions_matter", "paired_seeds", "replay", "finite_rewards", "fresh_criteria", "duplicates")

OPENINGS = {42: ("\\boxed{1}", "\\boxed{test}", "\\boxed{42}"), 123: ("1", "2", "test")}  # By seed.
GATE_SEEDS = (0, 1, 2)
SAME_RETURN = 0.02  # A token dependence on the actions is none.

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
    sequences = list({repr(moves.actions): moves.actions for moves, _ in reversed(ranked)}.values())
    try:
        if guards.replay and episode_return((await examiner.play(best))[-1]) not in (top, None):
            return Flaw("replay", f"a play's return changed when its seed and actions were replayed. {_SEED_ADVICE}")
        if guards.actions_matter and len(ranked) > 1 and top < 1 and top - worst <= SAME_RETURN:
            return Flaw("actions_matter", f"all {len(ranked)} plays returned {top:g}, so none teaches the agent")
        if guards.actions_matter and len(sequences) > 1 and worst < 1:
            await examiner.require_dependence(ranked, sequences[: guards.probes])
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
            return _started(await env.reset(0), 0), await env.solution()

    async def check_criteria(self) -> None:
        found = []
        for seed in GATE_SEEDS:
            async with self._sandbox.open(self._code, max_turns=self._max_turns) as env:
                _started(await env.reset(seed), seed)
                found.append(await env.criteria())
        if not (verdicts := [each for each in found if isinstance(each, list)]):
            raise _Found("broken", f"a criterion fails on the fresh state of every seed tried: {found[0]}")
        held = [i + 1 for i, column in enumerate(zip(*verdicts, strict=False)) if all(column)]
        if self._guards.fresh_criteria and (held or any(each and all(each) for each in verdicts)):
            which = f"criterion {held[0]} already holds" if held else "for some seeds, all criteria already hold"
            raise _Found("fresh_criteria", f"{which} at reset. Each must start false, and become true by a tool call")

    async def probe(self, start: Step, solution: str) -> None:
        """If the actions are all alike, the idle ones win too. So most honest games need no others on most seeds."""
        guards, idle = self._guards, idle_actions(start)
        guessed = guessed_actions(self._code, start, solution, guards.probes, self._max_turns)
        if guards.replay or guards.finite_rewards:
            tried = [Moves(0, actions) for actions in guessed[: max(1, guards.probes // 4)]]
            await self._require_replay(tried, [await self.play(moves) for moves in tried], times=1)
        if guards.actions_matter:
            plays = [Moves(seed, idle) for seed in range(guards.probes)]
            scored = [(moves, _paid(await self.play(moves))) for moves in plays]
            scored.sort(key=lambda play: -play[1])
            if scored[0][1] > 0:
                await self.require_dependence(scored if len(scored) <= 6 else scored[:3] + scored[-3:], guessed)

    async def require_dependence(
        self, plays: Sequence[tuple[Moves, float]], sequences: Sequence[Sequence[Action]]
    ) -> None:
        """Looks for a seed on which other actions bring another return."""
        for moves, paid in plays:
            for other in (Moves(moves.seed, actions) for actions in sequences if actions != moves.actions):
                steps = await self.play(other)
                if abs(_paid(steps) - max(0.0, paid)) > SAME_RETURN:  # Unseeded luck would look the same.
                    return await self._require_replay([other], [steps], times=self._guards.probes * 3 // 4)
        values = ", ".join(f"{value:g}" for value in sorted({max(0.0, paid) for _, paid in plays})[-4:])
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


def _paid(steps: Sequence[Step]) -> float:
    return max(0.0, episode_return(steps[-1]) or 0.0)
