"""Averages that leave out what could not be scored."""

import statistics
from collections.abc import Iterable

from jaxplay.episodes import Episode


def returns(episodes: Iterable[Episode]) -> list[float]:
    return [episode.reward for episode in episodes if episode.reward is not None]


def mean(values: Iterable[float]) -> float:
    """0 if there are none."""
    return statistics.fmean(list(values) or [0.0])
