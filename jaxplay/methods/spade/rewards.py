"""SPADE's reward formulas, as plain functions of numbers."""

from jaxplay.methods.spade.settings import RewardConfig

HUNG = -0.5  # Under the regret reward.
FAST, SLOW = 0.98, 0.85  # The weight of the newest value in a skill's two moving averages.


def plateau(mean_return: float, config: RewardConfig) -> float:
    """1 inside the band, falling linearly to 0 on either side."""
    low, high = config.band
    return max(0.0, 1 - max(0.0, low - mean_return, mean_return - high) / config.ramp)


def blend(mean_return: float, regret: float, config: RewardConfig) -> float:
    """Pays for a game that is won about half the time, and for one where a hint helps."""
    helped = min(1.0, max(0.0, regret / config.regret_scale))
    return (1 - config.regret_weight) * plateau(mean_return, config) + config.regret_weight * helped


def moved(averages: tuple[float, float] | None, value: float) -> tuple[float, float]:
    """A skill's fast and slow averages after one more round."""
    fast, slow = averages or (value, value)
    return (1 - FAST) * fast + FAST * value, (1 - SLOW) * slow + SLOW * value


def role_weight(designer_episodes: int, agent_episodes: int, steps_per_round: int, cap: float) -> float:
    """Makes up for the designer having few episodes, and only one update in a round."""
    if not designer_episodes or not agent_episodes:
        return 1.0
    return min(cap, steps_per_round * agent_episodes / designer_episodes)
