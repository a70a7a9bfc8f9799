"""Keeps every program that the designer wrote, with its scores and one pair of its plays, in the workdir."""

from collections.abc import Sequence
from typing import Any

from jaxplay import Episode, Run
from jaxplay.methods.spade.designer import Design
from jaxplay.methods.spade.trials import Trial


def archive(run: Run, designs: Sequence[Design], trials: Sequence[Trial], rewards: Sequence[float]) -> None:
    """Valid games go under `programs/` with their hints, and the others under `rejected/` with the reason."""
    workdir, valid, rejected = run.workdir, f"programs/round_{run.round:05d}", f"rejected/round_{run.round:05d}"
    for folder in (valid, rejected):  # A round that is played again after a restart may come out differently.
        workdir.remove(folder)
    for design in designs:
        if design.game and not design.game.flaw:
            workdir.write(f"{valid}/{design.name}.py", design.game.code)
            workdir.write(f"{valid}/{design.name}_hint.txt", design.game.hint)
        for attempt, (code, flaw) in enumerate(design.flawed):
            workdir.write(f"{rejected}/{design.name}_{attempt}.py", code)
            workdir.write(f"{rejected}/{design.name}_{attempt}_reason.txt", flaw.reason)
    played = [(trial, reward) for trial, reward in zip(trials, rewards, strict=True) if not trial.game.flaw]
    scores = [
        {"name": t.game.name, "skill": t.game.skill, "regret": t.regret, "mean_return": t.mean_return, "reward": reward}
        for t, reward in played
    ]
    if scores:
        workdir.write_records(f"{valid}/scores.jsonl", scores)
        workdir.write_records(f"plays/round_{run.round:05d}.jsonl", (_pair(trial) for trial, _ in played))


def _pair(trial: Trial) -> dict[str, Any]:
    """One instance with the hint and without: the first in which the hint made a difference, if there is one."""
    pairs = [(hinted.episode, unhinted.episode) for hinted, unhinted in trial.pairs]
    first: tuple[Episode | None, Episode] = pairs[0] if pairs else (None, trial.steps[0][0].episode)
    pair = next((pair for pair in pairs if pair[0].reward != pair[1].reward), first)
    shown = [each and each.readable() for each in pair]
    return {"name": trial.game.name, "hinted": shown[0], "unhinted": shown[1]}
