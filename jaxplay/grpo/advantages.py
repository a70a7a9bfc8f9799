"""From rewards to advantages, one group at a time."""

import math
import statistics

from jaxplay.episodes import Episode, Group


def advantages(group: Group) -> list[tuple[Episode, float]]:
    """Each scored episode with its reward's distance from the group's mean, scaled as `group.baseline` says."""
    scored = [(episode, float(episode.reward)) for episode in group.episodes if episode.reward is not None]
    rewards = [reward for _, reward in scored]
    if not all(map(math.isfinite, rewards)):
        raise ValueError(f"A reward of the role {group.role!r} is not finite: {rewards}.")
    if group.baseline == "none":
        return [(episode, reward * group.weight) for episode, reward in scored]
    if len(set(rewards)) < 2:
        return [(episode, 0.0) for episode, _ in scored]
    mean, scale = statistics.fmean(rewards), group.weight
    if group.baseline == "standardize":
        scale /= statistics.pstdev(rewards) + 1e-8
    elif group.baseline == "standardize_unbiased":
        scale /= statistics.stdev(rewards) + 1e-6
    return [(episode, (reward - mean) * scale) for episode, reward in scored]
