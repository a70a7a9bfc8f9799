"""The expected figures come from running the functions of SPADE's authors."""

import random

import pytest

from jaxplay.episodes import Episode
from jaxplay.errors import UserError
from jaxplay.grpo.advantages import advantages
from jaxplay.methods.spade.designer import Game, brief, slot_skills
from jaxplay.methods.spade.memory import Record, examples
from jaxplay.methods.spade.prompts import Prompts
from jaxplay.methods.spade.rewards import episode_return, plateau, role_weight
from jaxplay.methods.spade.round import batch, designer_groups, score
from jaxplay.methods.spade.settings import RewardConfig, SpadeConfig
from jaxplay.sandbox import Fault, FaultKind, Step

# Skill, unhinted wins of 8 at each step, hinted wins of 16.
GAMES = [
    ("X", (3, 4, 4, 5), 12),
    ("X", (1, 2, 2, 3), 3),
    ("X", (8, 8, 8, 8), 15),
    ("X", (0, 0, 0, 0), 0),
    ("Y", (6, 6, 6, 6), 12),
    ("Y", (0, 0, 0, 0), 16),
]


def plays(wins, total):
    return [Episode([], float(i < wins)) for i in range(total)]


def scores(config):
    return [
        score(Game("", 0, skill=skill, episode=Episode([])), plays(hinted, 16), [plays(w, 8) for w in wins], config)
        for skill, wins, hinted in GAMES
    ]


def test_the_plateau_is_flat_in_the_band_and_falls_on_both_sides():
    usual = [plateau(w, RewardConfig()) for w in (0.15, 0.25, 0.375, 0.4, 0.6, 0.75, 0.85)]
    assert usual == pytest.approx([0, 0.4, 0.9, 1, 1, 0.4, 0])
    harder = [plateau(w, RewardConfig((0.2, 0.4), 0.2)) for w in (0, 0.1, 0.3, 0.5, 0.6)]
    assert harder == pytest.approx([0, 0.5, 1, 0.5, 0])


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        (Step("", 1.0, terminated=True), 1),
        (Step("", 0.9, truncated=True), 0),
        (Step("", 5.0, terminated=True), 1),
        (Step("", -3.0, terminated=True), -1),
        (Step("", 0.5, terminated=True, truncated=True), 0.5),
        (Step("", fault=Fault(FaultKind.EXCEPTION, "")), -1),
        (Step("", fault=Fault(FaultKind.TIMEOUT, "")), None),
    ],
)
def test_the_return_is_the_clipped_last_reward_of_a_game_that_terminated(last, expected):
    assert episode_return(last) == expected


def test_the_role_weight_makes_up_for_few_designer_episodes_up_to_a_cap():
    cases = [(24, 192, 4), (20, 200, 4), (24, 192, 8), (16, 256, 32), (0, 192, 4), (24, 0, 4)]
    assert [role_weight(*case, cap=50) for case in cases] == [32, 40, 50, 50, 1, 1]


def test_regret_uses_the_first_step_and_the_plateau_uses_them_all():
    scored = scores(SpadeConfig())
    assert [s.regret for s in scored] == [0.375, 0.0625, -0.0625, 0, 0, 1]
    assert [s.wins for s in scored] == [0.375, 0.125, 1, 0, 0.75, 0]
    assert [s.reward for s in scored] == pytest.approx([1, 0.406667, 0, 0, 0.24, 0.4], abs=1e-6)


@pytest.mark.parametrize(
    ("regret_weight", "expected"),
    [(0.4, [20.746667, 1.76, -11.253333, -11.253333, -2.56, 2.56]), (0, [20.8, 1.6, -11.2, -11.2, 6.4, -6.4])],
)
def test_designer_advantages_are_centred_within_a_skill_and_weighted(regret_weight, expected):
    config = SpadeConfig(reward=RewardConfig(regret_weight=regret_weight))
    groups = batch(designer_groups(scores(config), 0.0), [plays(4, 8)] * 6, config)
    found = [value for group in groups if group.role == "designer" for _, value in advantages(group)]
    assert found == pytest.approx(expected, abs=1e-6)


def test_a_game_without_scored_plays_earns_nothing():
    assert score(Game("", 0), plays(16, 16), [[Episode([], None)]], SpadeConfig()).reward == 0


def test_designer_episodes_push_the_last_games_out_of_the_batch():
    config, agent = SpadeConfig(), [plays(i % 8, 8) for i in range(24)]
    groups = batch(designer_groups(scores(config) * 4, 0.0), agent, config)
    assert [(g.role, len(g.episodes), g.weight) for g in groups[:2]] == [("designer", 16, 32), ("designer", 8, 32)]
    assert [g.episodes for g in groups[2:]] == agent[:21]
    assert [g.episodes for g in batch([], agent, config)] == agent


def test_three_of_six_skills_take_turns():
    config = SpadeConfig()
    assert slot_skills(0, config) == slot_skills(2, config) == list(config.skills[:3]) * 8
    assert slot_skills(1, config) == list(config.skills[3:]) * 8
    assert slot_skills(1, SpadeConfig(games=3, skills=("a", "b", "c"), active_skills=2)) == ["c", "a", "c"]


def test_memory_shows_two_of_the_ten_best_and_names_one_failure_of_the_same_skill():
    config = SpadeConfig(prompts=Prompts(good_example="{code} ", bad_example="{name}={verdict}"))
    memory = [Record("", "X", f"good{i}", (0.15, 0.85)[i % 2], i / 20, 0) for i in range(14)]
    memory += [Record(f"w{wins}", "X", "hidden", wins, 1.0, 0) for wins in (0.0, 0.1, 0.9, 1.0)]
    memory += [Record("other", "Y", "other", wins, 1.0, 0) for wins in (0.0, 0.5)]
    shown = [examples(memory, "X", random.Random(seed), config).split(" ", 2) for seed in range(100)]
    assert all(first != second for first, second, _ in shown)
    assert {code for *codes, _ in shown for code in codes} == {f"good{i}" for i in range(4, 14)}
    assert {bad for *_, bad in shown} == {"w0.0=too hard", "w1.0=too easy"}
    assert examples(memory, "Z", random.Random(0), config) == ""


@pytest.mark.parametrize(
    ("document", "expected"),
    [("a {b}\nc ", "a {b}\nc "), ("a  b\nc d", "a  b\nc [cut]"), (" a b c\n\nd c d \n", " a b c [cut]")],
)
def test_a_document_is_cut_by_words_and_keeps_its_layout(document, expected):
    config = SpadeConfig(document_words=3, prompts=Prompts(designer="{document}", cut_document="{document} [cut]"))
    assert brief(document, "X", [], random.Random(0), config) == expected


@pytest.mark.parametrize("prompt", ["{document}", "\\boxed{}", "{observation"])
def test_a_prompt_with_a_stray_field_is_refused(prompt):
    with pytest.raises(UserError, match=r"The prompt agent .*Double a literal brace"):
        Prompts(agent=prompt)
