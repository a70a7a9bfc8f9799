"""Keeps every program that the designer wrote, in the workdir."""

from collections.abc import Sequence

from jaxplay.methods.spade.designer import Design
from jaxplay.workdir import Workdir


def archive(workdir: Workdir, round: int, names: Sequence[str], designs: Sequence[Design]) -> None:
    """Valid games go under `programs/` with their hints, and the others under `rejected/` with the reason."""
    valid, rejected = f"programs/round_{round:05d}", f"rejected/round_{round:05d}"
    for folder in (valid, rejected):  # A round that is played again after a restart may come out differently.
        workdir.remove(folder)
    for name, design in zip(names, designs, strict=True):
        if design.game:
            workdir.write(f"{valid}/{name}.py", design.game.code)
            workdir.write(f"{valid}/{name}_hint.txt", design.game.hint)
        for attempt, (code, reason) in enumerate(design.rejected):
            workdir.write(f"{rejected}/{name}_{attempt}.py", code)
            workdir.write(f"{rejected}/{name}_{attempt}_reason.txt", reason)
