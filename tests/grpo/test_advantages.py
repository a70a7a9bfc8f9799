import itertools
import math

import numpy as np
import pytest

from jaxplay.episodes import Episode, Group
from jaxplay.grpo.advantages import advantages
from jaxplay.runtime.metrics import role_metrics


def group(rewards, *args):
    return Group("agent", [Episode([], reward) for reward in rewards], *args)


def values(rewards, *args):
    return [advantage for _, advantage in advantages(group(rewards, *args))]


@pytest.mark.parametrize(
    ("rewards", "expected"),
    [
        ([1] * 2 + [0] * 6, [1.732051] * 2 + [-0.577350] * 6),
        ([1, 0.5, 0, -1], [1.183216, 0.507093, -0.169031, -1.521278]),
    ],
)
def test_standardizing_divides_by_the_population_deviation(rewards, expected):
    assert values(rewards) == pytest.approx(expected, abs=1e-6)


def test_the_unbiased_baseline_divides_by_the_sample_deviation():
    assert values([0, 1], "standardize_unbiased") == pytest.approx([-(0.5**0.5), 0.5**0.5], abs=1e-5)


def test_equal_rewards_give_exactly_zero():
    assert values([0.1] * 3) == [0, 0, 0]


def test_groups_of_any_size_are_centred_on_their_own_mean_in_any_order():
    for rewards, expected in [([0, 1], [-0.5, 0.5]), ([5, 5, 5], [0, 0, 0]), ([2], [0]), ([0, 1, 5], [-2, -1, 3])]:
        for order in itertools.permutations(range(len(rewards))):
            assert values([rewards[i] for i in order], "center") == [expected[i] for i in order]


def test_a_failed_episode_is_left_out_of_the_baseline_and_counted():
    assert values([1, 0, None], "center") == [0.5, -0.5]
    figures = role_metrics([group([1, 0, None])])
    assert (figures["agent/failed"], figures["agent/reward"]) == (1, 0.5)


@pytest.mark.parametrize("reward", [math.nan, math.inf])
def test_a_reward_that_is_not_finite_is_an_error(reward):
    with pytest.raises(ValueError, match="'agent' is not finite"):
        values([1, reward])


SUMS = [np.float32(0.1) + np.float32(0.6)] * 2 + [np.float32(0.7)] * 2
TERMS = np.random.default_rng(0).random(30, np.float32)


@pytest.mark.parametrize("baseline", ["standardize", "standardize_unbiased", "center"])
@pytest.mark.parametrize(
    "rewards",
    [
        *([float(each) * scale for each in SUMS] for scale in (1, -1, 1e-12, 1e-3, 1e3, 1e30)),
        [0.1 + 0.2, 0.3, 0.3, 0.3],
        [sum(np.roll(TERMS, shift)) for shift in range(30)],
        [0.1 + 0.2 - 0.3, 0],
        *([each - np.float32(offset) for each in SUMS] for offset in (0.7, 0.69)),
    ],
)
def test_rounding_is_no_advantage(rewards, baseline):
    assert len(set(rewards)) > 1 and set(values(rewards, baseline)) == {0}
    assert role_metrics([group(rewards)])["agent/flat_groups"] == 1


@pytest.mark.parametrize(
    ("low", "high"), [(1 - 1e-5, 1), (1 - 2**-17, 1), (0, 2**-17), (100, 100.001), (1e6, 1e6 + 1), (0, 1e-7)]
)
def test_a_small_real_difference_counts_in_full(low, high):
    half = (high - low) / 2
    assert values([low, high]) == pytest.approx([-half / (half + 1e-8), half / (half + 1e-8)])
    assert role_metrics([group([low, high])])["agent/flat_groups"] == 0


def test_the_largest_rewards_do_not_overflow():
    assert values([1e308, 1.5e308]) == pytest.approx([-1, 1])
