import statistics

import numpy as np
import pytest

from jaxplay.episodes import Episode
from jaxplay.grpo.advantages import advantages
from jaxplay.methods.unified_players import judges, metrics, rewards, similarity
from jaxplay.methods.unified_players.settings import PlayersConfig
from jaxplay.methods.unified_players.verdicts import CRASHED, MASKED, Matrix

CONFIG, NOVELTY = PlayersConfig(), [0.8, 0.5, 0.1, 0.1]
A, B, C, Z = [[1, 0, 0]] * 2 + [[0, 0, 0]] * 2, [[1, 0, 1]] * 4, [[1, 1, 1]] * 4, [[0, 0, 0]] * 4


def matrix(*verifiers):
    return Matrix(np.array(verifiers), np.array([["answer", "transplant"]] * 4))


def advantages_of(values):
    return [advantage for _, advantage in advantages(rewards.scored_group("role", [Episode([])] * len(values), values))]


def test_the_evaluators_reward():
    m = matrix(A, B, C, Z)
    assert (rewards.acceptance(m).tolist(), rewards.catch_rate(m).tolist()) == ([0.5, 1, 1, 0], [1, 0.5, 0, 0])
    assert (earned := rewards.evaluator_rewards(m, NOVELTY, CONFIG)) == pytest.approx([1.08, 0.8, 0.51, 0.01])
    assert advantages_of(earned) == pytest.approx([1.0503, 0.4376, -0.1969, -1.2910], abs=1e-4)
    linear, uncorrupted = PlayersConfig(evaluator_reward="linear"), PlayersConfig(corruption=False)
    assert rewards.evaluator_rewards(m, NOVELTY, linear) == pytest.approx([0.83, 0.8, 0.51, 0.51])
    assert rewards.evaluator_rewards(m, NOVELTY, uncorrupted) == pytest.approx([0.58, 1.05, 1.01, 0.01])


def test_the_executors_reward_and_detection():
    m = matrix(A, B, C, Z)
    assert (earned := rewards.executor_rewards(m, [True] * 4)) == [0.75, 0.75, 0.5, 0.5]
    assert advantages_of(earned) == pytest.approx([0.866, 0.866, -0.866, -0.866], abs=1e-3)
    assert statistics.pvariance(earned) == 0.015625
    assert rewards.executor_rewards(m, [False, True, True, True])[0] == 0
    assert metrics.detection([m]) == {"detection": 0.625, "detection/answer": 0.6875, "detection/transplant": 0.5625}


def test_the_planners_reward():
    d = rewards.discrimination(matrix(A, B, C, Z), CONFIG)
    merit = rewards.planner_merit(0.625, d)
    tasks = ["one and the same task again"] * 3 + [f"a{i} b{i} c{i} d{i}" for i in range(4)] + [None]
    assert d == 0.375 and rewards.planner_rewards(tasks, [merit] * 7, CONFIG) == [-0.09375] * 3 + [0.15625] * 4 + [-1]
    assert rewards.discrimination(matrix(C, Z), CONFIG) == 0
    assert rewards.discrimination(matrix(C, Z), PlayersConfig(corruption=False)) == 1


def test_agent0s_reward_and_adpo():
    assert rewards.planner_rewards(["task", *[None] * 7], [judges.agent0_merit(0.6, 2, CONFIG)], CONFIG)[0] == 0.375
    assert judges.adpo(0.6) == pytest.approx((0.8, 0.24))


def test_a_crash_catches_no_copy_and_a_masked_cell_counts_for_nothing():
    on_copies, always, lost = [[1, CRASHED, CRASHED]] * 4, [[CRASHED] * 3] * 4, [[MASKED] * 3] * 4
    m = matrix([[1, 0, MASKED], [MASKED, 1, 1], *A[2:]], on_copies, always, lost)
    assert rewards.evaluator_rewards(m, [0] * 4, CONFIG) == pytest.approx([1 / 3 + 0.5, 0.5, 0, None])
    assert rewards.executor_rewards(m, [True] * 4) == [1, 1, 0.5, 0.5]
    assert rewards.executor_rewards(matrix(always), [True] * 4) == [None] * 4


def test_rewordings_share_a_cluster():
    task = "Find the sum of all positive integers n below {} such that n squared plus one is prime"
    tasks = [task.format(10), "How many ways are there to tile a board with dominoes", task.format(20), "x", "x"]
    assert similarity.cluster_sizes(tasks) == [2, 1, 2, 2, 2]


def test_renaming_and_new_constants_are_not_novel():
    first = "def verify(task, t):\n    total = sum(range(5))  # Add them.\n    return t['final_answer'] == str(total)"
    same = 'def verify(q, given):\n    n = sum(range(70))\n    return given["""x # y"""] == str(n)'
    other = "import sympy\ndef verify(task, t):\n    for step in t['steps']:\n        assert sympy.isprime(len(step))"
    assert similarity.novelty([first, same], []) == [0, 0]
    assert min(similarity.novelty([first, other], [])) > 0.7
    assert similarity.novelty([first, other], [similarity.template(same)])[0] == 0


@pytest.mark.slow
def test_bleu_is_nltks():
    from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

    rng = np.random.default_rng(0)
    for _ in range(300):
        ours, theirs = (list(map(str, rng.integers(0, 4, rng.integers(1, 14)))) for _ in range(2))
        expected = sentence_bleu([theirs], ours, smoothing_function=SmoothingFunction().method1)
        assert similarity.bleu(*(similarity.word_grams(" ".join(x)) for x in (ours, theirs))) == pytest.approx(expected)
