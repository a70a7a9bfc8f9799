"""Averages of rewards, which leave out what could not be scored."""

import statistics
from collections.abc import Iterable

from jaxplay.episodes import Episode

FRONTIER = (0.2, 0.8)


def returns(episodes: Iterable[Episode]) -> list[float]:
    return [episode.reward for episode in episodes if episode.reward is not None]


def success(episodes: Iterable[Episode]) -> float:
    """The share of the scored ones that earned the full reward."""
    return mean(value >= 1 for value in returns(episodes))


def curriculum(solved: Iterable[float | None]) -> dict[str, float]:
    """From how well each task is solved, from 0 to 1: the shares of tasks that are too easy, too hard, or neither."""
    shares, (low, high) = [round(share, 9) for share in solved if share is not None], FRONTIER
    kinds = ["intractable" if share < low else "mastered" if share > high else "frontier" for share in shares]
    return {
        f"curriculum/{kind}": kinds.count(kind) / len(kinds)
        for kind in ("frontier", "mastered", "intractable")
        if kinds
    }


def mean(values: Iterable[float]) -> float:
    """0 if there are none."""
    return statistics.fmean(list(values) or [0.0])
