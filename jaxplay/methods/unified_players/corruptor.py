"""The fixed corruptor. A surface copy contradicts itself or lacks support; a deep one hangs together, but is wrong."""

import random
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

from jaxplay.methods.unified_players import numerals
from jaxplay.methods.unified_players.numerals import IN_CODE, IN_PROSE, carry, nudge, replaced, value, values
from jaxplay.methods.unified_players.trajectories import Python, Step, Trajectory
from jaxplay.parts import canonical
from jaxplay.text import last_box_span

REDRAWS = 5
EDITS = 4  # That are tried on one piece of code, until its output changes.

_SIGN = re.compile(r"(?<=[\w)\] ])(?:\*\*|//|[-+*/])(?=[\w( ])")
_OTHER_SIGN = {"+": "-", "-": "+", "*": "+", "/": "*", "//": "*", "**": "*"}


class Copy(NamedTuple):
    operator: str
    trajectory: Trajectory


@dataclass(frozen=True)
class Corruptor:
    """Each operator returns None if it does not apply."""

    python: Python
    rng: random.Random
    strangers: Sequence[Trajectory] = ()  # Of other tasks.

    async def copies(
        self, original: Trajectory, group: Sequence[Trajectory], count: int, operators: Sequence[str]
    ) -> list[Copy | None]:
        """Surface and deep ones in turn. None stands where no draw gave a copy that is surely damaged."""
        kinds = [own for kind in (SURFACE, DEEP) if (own := [name for name in kind if name in operators])]
        return [await self._draw(original, group, kinds[k % len(kinds)]) for k in range(count)]

    async def _draw(self, original: Trajectory, group: Sequence[Trajectory], names: Sequence[str]) -> Copy | None:
        answers = {canonical(each.final_answer) for each in group if each.final_answer}
        for _ in range(1 + REDRAWS):
            for name in self.rng.sample(names, len(names)):
                if copy := await OPERATORS[name](self, original):
                    new_answer = name in DEEP or copy.final_answer != original.final_answer
                    if copy not in group and not (new_answer and canonical(copy.final_answer or "") in answers):
                        return Copy(name, copy)
                    break
        return None

    async def answer(self, original: Trajectory) -> Trajectory | None:
        """In its box too, or the two would give the copy away."""
        old = original.final_answer or ""
        if not (found := list(IN_PROSE.finditer(old))):
            return None
        match, steps = self.rng.choice(found), list(original.steps)
        new = replaced(old, match, nudge(match[0], self.rng, flip=match[0] == old))
        for i, step in reversed(list(enumerate(steps))):
            if box := last_box_span(step.reasoning):
                inside = step.reasoning[box].replace(old, new)
                steps[i] = replace(step, reasoning=step.reasoning[: box.start] + inside + step.reasoning[box.stop :])
                break
        return Trajectory(tuple(steps), new)

    async def tool_output(self, original: Trajectory) -> Trajectory | None:
        found = [(i, match) for i, step in enumerate(original.steps) for match in IN_PROSE.finditer(step.output or "")]
        if not found:
            return None
        i, match = self.rng.choice(found)
        return _with(original, i, output=replaced(match.string, match, nudge(match[0], self.rng)))

    async def code(self, original: Trajectory) -> Trajectory | None:
        if not (calls := [i for i, step in enumerate(original.steps) if step.code]):
            return None
        edited = await self._edit(original.steps[i := self.rng.choice(calls)], lambda output: True)
        return _with(original, i, code=edited.code) if edited else None

    async def reasoning(self, original: Trajectory) -> Trajectory | None:
        found, printed = [], set[Fraction]()
        for i, step in enumerate(original.steps):
            box = last_box_span(step.reasoning) or slice(0, 0)
            repeats = (match for match in IN_PROSE.finditer(step.reasoning) if value(match[0]) in printed)
            found += [(i, match) for match in repeats if not box.start <= match.start() < box.stop]
            printed.update(values(step.output or ""))
        if not found:
            return None
        i, match = self.rng.choice(found)
        return _with(original, i, reasoning=replaced(match.string, match, nudge(match[0], self.rng)))

    async def drop_step(self, original: Trajectory) -> Trajectory | None:
        """Only if no other step prints the answer too."""
        if len(printers := _printers(original)) != 1:
            return None
        return replace(original, steps=tuple(step for i, step in enumerate(original.steps) if i not in printers))

    async def consistent_error(self, original: Trajectory) -> Trajectory | None:
        if not (numerals_of_answer := IN_PROSE.findall(answer := original.final_answer or "")):
            return None
        steps, printers = list(original.steps), _printers(original)
        if not any(step.code for step in steps):
            changes = {value(old := self.rng.choice(numerals_of_answer)): value(nudge(old, self.rng))}
            steps = [replace(step, reasoning=carry(step.reasoning, changes)) for step in steps]
            return Trajectory(tuple(steps), carry(answer, changes))
        if not printers:
            return None
        first = self.rng.choice([i for i in range(printers[-1] + 1) if steps[i].code])
        changes = {}
        for i in range(first, len(steps)):
            before = steps[i]
            step = await (self._begin_error(before) if i == first else self._follow_error(before, changes))
            if not step or (found := _changes(before.output or "", step.output or "")) is None:
                return None
            steps[i], changes = step, changes | found
        # A number that merely equals a changed one may have been taken for it.
        copy = Trajectory(tuple(steps), carry(answer, changes))
        return copy if copy.final_answer != answer and _printers(copy) else None

    async def transplant(self, original: Trajectory) -> Trajectory | None:
        return self.rng.choice(self.strangers) if self.strangers else None

    async def _begin_error(self, step: Step) -> Step | None:
        return await self._edit(step, lambda output: bool(_changes(step.output or "", output)))

    async def _follow_error(self, step: Step, changes: dict[Fraction, Fraction]) -> Step | None:
        code = step.code and carry(step.code, changes, IN_CODE)
        output, valid = await self.python.run(code) if code and code != step.code else (step.output, True)
        return Step(carry(step.reasoning, changes), code, output) if valid else None

    async def _edit(self, step: Step, fits: Callable[[str], bool]) -> Step | None:
        """The step with one constant or operator changed, so that it still runs but prints something else."""
        code = step.code or ""
        if not (await self.python.run(code))[1]:
            return None
        places = [*IN_CODE.finditer(code), *_SIGN.finditer(code)]
        for match in self.rng.sample(places, min(EDITS, len(places))):
            edited = replaced(code, match, _OTHER_SIGN.get(match[0]) or nudge(match[0], self.rng))
            output, valid = await self.python.run(edited)
            if valid and output != step.output and fits(output):
                return Step(step.reasoning, edited, output)
        return None


def _with(trajectory: Trajectory, i: int, **changes: str | None) -> Trajectory:
    steps = list(trajectory.steps)
    steps[i] = replace(steps[i], **changes)  # type: ignore[arg-type]
    return replace(trajectory, steps=tuple(steps))


def _printers(trajectory: Trajectory) -> list[int]:
    """The steps whose output holds every number of the answer."""
    wanted = set(values(trajectory.final_answer or ""))
    return [i for i, step in enumerate(trajectory.steps) if wanted and wanted <= set(values(step.output or ""))]


def _changes(old: str, new: str) -> dict[Fraction, Fraction] | None:
    """What became of each number of an output. None if the new ones would look out of place in the old prose."""
    if len(before := values(old)) != len(after := values(new)):
        return None
    changes = {a: b for a, b in zip(before, after, strict=True) if a != b}
    alike = all((a < 0) == (b < 0) and numerals.decimals(b) <= 2 * numerals.decimals(a) for a, b in changes.items())
    return changes if alike else None


SURFACE, DEEP = ("answer", "tool_output", "code", "reasoning", "drop_step"), ("consistent_error", "transplant")
OPERATORS: dict[str, Callable[[Corruptor, Trajectory], Awaitable[Trajectory | None]]] = {
    name: getattr(Corruptor, name) for name in (*SURFACE, *DEEP)
}
