"""Keeps every program that the designer wrote, in the workdir."""

from collections.abc import Sequence
from typing import Any

from jaxplay.episodes import Episode
from jaxplay.methods.spade.designer import Design
from jaxplay.methods.spade.trials import Trial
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


def archive_trials(workdir: Workdir, round: int, trials: Sequence[Trial], rewards: Sequence[float]) -> None:
    """Each sound game's metrics, and one instance of it as it was played with the hint and without."""
    valid = [(trial, reward) for trial, reward in zip(trials, rewards, strict=True) if not trial.game.flaw]
    scores = [
        {"name": t.game.name, "skill": t.game.skill, "regret": t.regret, "mean_return": t.mean_return, "reward": reward}
        for t, reward in valid
    ]
    if scores:
        workdir.write_records(f"programs/round_{round:05d}/scores.jsonl", scores)
        workdir.write_records(f"plays/round_{round:05d}.jsonl", (_pair(trial) for trial, _ in valid))


def _pair(trial: Trial) -> dict[str, Any]:
    """The first in which the hint made a difference, if there is one."""
    pairs = [(hinted.episode, unhinted.episode) for hinted, unhinted in trial.pairs]
    first: tuple[Episode | None, Episode] = pairs[0] if pairs else (None, trial.steps[0][0].episode)
    pair = next((pair for pair in pairs if pair[0].reward != pair[1].reward), first)
    shown = [each and each.readable() for each in pair]
    return {"name": trial.game.name, "hinted": shown[0], "unhinted": shown[1]}
