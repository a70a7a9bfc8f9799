"""Groups of scored episodes, and averages that leave out what could not be scored."""

import statistics
from collections.abc import Iterable
from dataclasses import replace

from jaxplay.episodes import Episode, Group


def scored_group(role: str, episodes: Iterable[Episode], rewards: Iterable[float | None]) -> Group:
    scored = [replace(episode, reward=reward) for episode, reward in zip(episodes, rewards, strict=True)]
    return Group(role, scored, "standardize_unbiased")


def returns(episodes: Iterable[Episode]) -> list[float]:
    return [episode.reward for episode in episodes if episode.reward is not None]


def mean(values: Iterable[float]) -> float:
    """0 if there are none."""
    return statistics.fmean(list(values) or [0.0])
