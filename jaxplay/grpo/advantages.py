"""From rewards to advantages, one group at a time."""

import math
import statistics

from jaxplay.episodes import Episode, Group
from jaxplay.errors import UserError

EPSILON = 2.0**-23  # Of float32, in which reward models compute.
ROUNDING = 8 * EPSILON  # What a sum may be off by, as a share of its terms' size.


def is_flat(group: Group) -> bool:
    """Whether the rewards differ by no more than rounding."""
    rewards = [float(episode.reward) for episode in group.episodes if episode.reward is not None]
    if len(set(rewards)) < 2:
        return True
    # Terms that cancel, as in 0.1 + 0.6 - 0.7, leave a small sum whose last binary digit still shows their size.
    # Whole numbers and halves end early too, but are exact, so no size above 1 is inferred.
    last_digit = 1 / max(reward.as_integer_ratio()[1] for reward in rewards)
    size = max(*map(abs, rewards), min(1.0, last_digit / EPSILON))
    return max(rewards) - min(rewards) <= ROUNDING * size


def advantages(group: Group) -> list[tuple[Episode, float]]:
    """Each scored episode with its reward's distance from the group's mean, scaled as `group.baseline` says."""
    scored = [(episode, float(episode.reward)) for episode in group.episodes if episode.reward is not None]
    rewards = [reward for _, reward in scored]
    if not all(map(math.isfinite, rewards)):
        raise UserError(f"A reward of the role {group.role!r} is not finite: {rewards}.")
    if group.baseline == "none":
        return [(episode, reward * group.weight) for episode, reward in scored]
    if is_flat(group):
        return [(episode, 0.0) for episode, _ in scored]
    mean, scale = statistics.mean(rewards), group.weight
    if group.baseline == "standardize":
        scale /= statistics.pstdev(rewards) + 1e-8
    elif group.baseline == "standardize_unbiased":
        scale /= statistics.stdev(rewards) + 1e-6
    return [(episode, (reward - mean) * scale) for episode, reward in scored]
