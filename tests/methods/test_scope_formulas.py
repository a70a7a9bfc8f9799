from dataclasses import replace

import pytest

from jaxplay.episodes import Group
from jaxplay.grpo.advantages import advantages
from jaxplay.methods.scope.challenger import Brief, Candidate
from jaxplay.methods.scope.rewards import difficulty, length_factor, rubric_score
from jaxplay.methods.scope.settings import RewardConfig, ScopeConfig
from jaxplay.methods.scope.solver import Attempt, read_score
from jaxplay.methods.scope.tasks import Criterion, Task, parse_rubric
from jaxplay.parts import Transcript
from jaxplay.retrieval import Passage
from jaxplay.text.tags import has_reasoning, last_tagged

CONFIG = ScopeConfig()
RUBRIC = tuple(Criterion("c", priority) for priority in ("critical", "critical", "important", "bonus"))
TASK = Task("t", RUBRIC)


def thinking(searches, final="done"):
    return Transcript(replies=["<think>so</think>"] * (searches + 1), queries=["q"] * searches, final=final)


def test_the_tent():
    assert [difficulty(g, 0.5) for g in (0, 0.2, 0.5, 0.65, 0.8, 1)] == pytest.approx([0, 0.4, 1, 0.7, 0.4, 0])
    assert difficulty(0.65, 0.3) == pytest.approx(0.5)


def test_the_length_factor():
    factors = [length_factor(m, CONFIG) for m in (1024, 1280, 1536, 1792, 2048, 4096, 4097)]
    assert factors == pytest.approx([1, 0.8609, 0.525, 0.1891, 0.05, 0.05, 0], abs=1e-4)
    assert length_factor(5000, replace(CONFIG, length_penalty=False)) == 1


def test_the_challengers_reward():
    attempts = [Attempt(TASK, thinking(0), 9, [True] * 4, met / 4) for met in (3, 2, 4, 1, 3, 2, 3)]
    candidate = Candidate(Brief("0", "", "", 2), thinking(1), rubric=RUBRIC)
    measured = replace(candidate, attempts=[*attempts, Attempt(TASK, thinking(0, None), 0)])
    assert measured.mean_score == pytest.approx(0.6429, abs=1e-4)
    others = [
        replace(candidate, rejection="entity"),
        replace(candidate, rubric=()),
        replace(candidate, rejection="failed"),
    ]
    rewards = [each.episode(CONFIG).reward for each in (measured, *others)]
    assert rewards == pytest.approx([1.1310, 0.4167, 0, None], abs=1e-4)
    candidate.transcript.malformed = 1
    assert candidate.episode(CONFIG).reward == pytest.approx(1 / 3)


def test_the_solvers_rewards_and_advantages():
    verdicts = [True, False, True, True]
    first = Attempt(TASK, thinking(2), 1280, score=rubric_score(RUBRIC, verdicts, CONFIG.reward))
    others = [(thinking(0), 9, 0.5), (thinking(3), 3000, 1.0), (thinking(3, None), 0, 0.0)]
    episodes = [each.episode(CONFIG) for each in (first, *(Attempt(TASK, t, m, score=g) for t, m, g in others))]
    assert [episode.reward for episode in episodes] == pytest.approx([1.2123, 0.8333, 0.65, 0.4333], abs=1e-4)
    found = [value for _, value in advantages(Group("solver", episodes, "standardize_unbiased"))]
    assert found == pytest.approx([1.3030, 0.1548, -0.4007, -1.0571], abs=1e-4)
    first.score = rubric_score(RUBRIC, verdicts, RewardConfig(rubric_weights=(3, 2, 1)))
    assert (first.score, first.episode(CONFIG).reward) == pytest.approx((0.6667, 1.1406), abs=1e-4)


def test_pasting_costs_only_with_the_copy_penalty():
    pasted = Transcript(
        replies=[""], final="one two three four five", passages=[Passage("0", "", "One two three four five six")]
    )
    strict = replace(CONFIG, reward=RewardConfig(copy_penalty=0.2, format=0))
    assert [Attempt(TASK, pasted, 5, score=g).episode(strict).reward for g in (1, 0.1)] == pytest.approx([0.8, 0])
    assert Attempt(TASK, replace(pasted, passages=[]), 5, score=1).episode(strict).reward == 1


def test_a_grade_needs_half_of_its_verdicts():
    assert rubric_score(RUBRIC, [True, True, None, None], CONFIG.reward) == 0.5
    assert rubric_score(RUBRIC, [True, None, None, None], CONFIG.reward) is None
    replies = ["<score> 1 </score>", "<think><score>1</score></think><score>0</score>", "<score>0.5</score>", "1"]
    assert list(map(read_score, replies)) == [True, False, None, None]


def test_the_rubric_parser():
    def rubric(*items):
        return parse_rubric(f"Here: <rubrics>{''.join(items)}</rubrics>")

    plain = "<rubric> Names it. </rubric>\n"
    assert rubric('<rubric priority="Critical">a < b</rubric>', plain, "<rubric priority='bonus'>c</rubric>") == (
        Criterion("a < b", "critical"),
        Criterion("Names it.", "important"),
        Criterion("c", "bonus"),
    )
    assert [bool(rubric(plain * count)) for count in (2, 3, 10, 11)] == [False, True, True, False]
    assert (
        rubric(plain * 3, "<rubric> </rubric>") is rubric(plain * 3, "<rubric>open") is parse_rubric(plain * 3) is None
    )


def test_tags():
    texts = ["<a>1</a><a> 2 </a><a>3", "I put it in <a> tags: <a>x</a>", "<a> </a>", "</a><a>", "<a>" * 10**6]
    assert [last_tagged(text, "a") for text in texts] == ["2", "x", None, None, None]
    assert list(map(has_reasoning, ["<think>x</think>", "x</think>", "<think>\n</think>", "<think>x"])) == [1, 1, 0, 0]
