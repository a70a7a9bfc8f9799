"""Keeps every program that the designer wrote, in the workdir."""

from collections.abc import Sequence

from jaxplay.methods.spade.designer import Design
from jaxplay.workdir import Workdir


def archive(workdir: Workdir, round: int, designs: Sequence[Design]) -> None:
    """Sound games go under `programs/` with their hints, and the others under `rejected/` with the reason."""
    valid, rejected = f"programs/round_{round:05d}", f"rejected/round_{round:05d}"
    for folder in (valid, rejected):  # A round that is played again after a restart may come out differently.
        workdir.remove(folder)
    for design in designs:
        if design.game and not design.game.flaw:
            workdir.write(f"{valid}/{design.name}.py", design.game.code)
            workdir.write(f"{valid}/{design.name}_hint.txt", design.game.hint)
        for attempt, (code, flaw) in enumerate(design.flawed):
            workdir.write(f"{rejected}/{design.name}_{attempt}.py", code)
            workdir.write(f"{rejected}/{design.name}_{attempt}_reason.txt", flaw.reason)
