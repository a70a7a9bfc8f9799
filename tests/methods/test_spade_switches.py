"""Each ablation and each guard changes what it names, in whole rounds with a scripted policy."""

import itertools
import re

import pytest

from jaxplay.config import load_config, validate
from jaxplay.errors import UserError
from jaxplay.methods.spade import samples
from jaxplay.methods.spade.briefs import slot_skills
from jaxplay.methods.spade.topics import IDEAS
from tests.endpoint import completion, serving
from tests.environments.examples import HACKS, HONEST, SLY_HACKS, ending, game
from tests.methods.scripts import GAME, agent_episodes, roles, script
from tests.scripted import read_metrics


def briefs(policy):
    return [prompt for prompt in policy.prompts if "DESIGN" in prompt]


def designer_rewards(policy):
    return [e.reward for groups in policy.batches for g in groups if g.role == "designer" for e in g.episodes]


def test_without_a_corpus_the_brief_has_ideas_and_a_sample_in_the_documents_place(spade):
    options = {"skills": ("Optimization",), "prompts": {"system": "DESIGN"}, "common": {"data": {"corpus": ""}}}
    for prompt in briefs(spade(script(), steps=1, use_corpus=False, **options)):
        assert samples.GAME in prompt
        assert sum(idea in prompt for idea in IDEAS["Optimization"]) == 3
    with pytest.raises(UserError, match="use_corpus=false"):
        spade(script(), steps=1, workdir="other", **options)


@pytest.mark.parametrize("use_memory", [True, False])
def test_without_memory_no_earlier_game_is_shown(spade, use_memory):
    policy = spade(script(agent="\\boxed{win}"), steps=2, steps_per_round=1, use_memory=use_memory)
    assert ["earlier game" in prompt for prompt in briefs(policy)] == [False] * 4 + [use_memory] * 4


@pytest.mark.parametrize(
    ("kind", "reward", "hints"),
    [("blend", 0.4, True), ("regret", 1, True), ("solve_rate", 0, True), ("learning_potential", 0, False)],
)
def test_the_kind_of_reward_decides_what_a_game_that_only_a_hint_wins_earns(spade, kind, reward, hints):
    def reply(prompt, seed):
        return script(agent="\\boxed{win}" if "Hint:" in prompt else "\\boxed{lose}")(prompt, seed)

    policy = spade(reply, steps=2, steps_per_round=1, reward={"kind": kind})
    assert designer_rewards(policy) == [reward] * 4
    assert any("ADVISE" in prompt for prompt in policy.prompts) == hints


def test_two_skills_share_the_slots_of_every_round():
    two = ["Mathematical Reasoning", "Pattern Recognition"]
    config = validate(load_config("spade_games_30b", {"spade.skills": ",".join(two)}))[2]
    assert slot_skills(0, config) == slot_skills(1, config) == two * 12


def test_an_outside_designer_writes_the_games_and_is_never_trained(spade, tmp_path, caplog):
    calls = itertools.count()

    def answer(request):
        return (400, "busy") if next(calls) == 0 else completion(script()(request["messages"][-1]["content"], 0))

    with serving(answer) as server:
        outside = {"outside": {"designer": {"url": server.url, "model": "big"}}, "deterministic": True}
        policy = spade(script(), steps=3, common=outside)
    assert list(map(roles, policy.batches)) == ["aaaa"] * 3
    assert not briefs(policy)
    asked = [request for request in server.requests if "SECRET" in request["messages"][-1]["content"]]
    assert {(r["model"], r["temperature"], r["messages"][0]["role"]) for r in asked} == {("big", 0.6, "system")}
    row = read_metrics(tmp_path / "run")[1]
    assert (len(asked), row["designer/unanswered"], row["designer/valid"]) == (9, 1, 1)
    assert "1 calls to the designer failed" in caplog.text


def test_hacks_are_counted_archived_with_their_reason_and_never_trained_on(spade, tmp_path):
    hacks = [HACKS[name][0] for name in ("a constant", "an unseeded instance", "an infinite prize")]
    programs = itertools.cycle([*hacks, GAME])
    policy = spade(script(lambda: next(programs)), steps=3, games=1, batch=8, design_tries=4)
    row = read_metrics(tmp_path / "run")[1]
    assert [row[f"rejected/{kind}"] for kind in ("actions_matter", "replay", "finite_rewards", "broken")] == [
        1,
        1,
        1,
        0,
    ]
    assert ["DiceEnv" in e.messages[-1]["content"] for e in policy.batches[2][0].episodes] == [True]
    assert "Pay for what" in (tmp_path / "run/rejected/round_00000/game_00000_000_a_0_reason.txt").read_text()


@pytest.mark.parametrize("name", ["a coin behind a password", "a constant behind a password"])
def test_a_hack_that_passes_validation_earns_nothing_and_stays_out_of_the_pool(spade, tmp_path, name):
    programs = itertools.cycle([SLY_HACKS[name][0], GAME])

    def reply(prompt, seed):
        return script(lambda: next(programs), f"\\boxed{{{'rsbm'[seed % 4]}ound}}")(prompt, seed)

    options = {"steps": 3, "games": 2, "batch": 32}
    policy = spade(reply, **options)
    assert (designer_rewards(policy)[0], list(map(roles, policy.batches))) == (0, ["a", "a", "dda"])
    assert read_metrics(tmp_path / "run")[1][f"rejected/{SLY_HACKS[name][1]}"] == 1
    assert [path.name for path in (tmp_path / "run/programs/round_00000").glob("*.py")] == ["game_00000_001_b.py"]
    assert designer_rewards(spade(reply, workdir="unguarded", guards={"actions_matter": False}, **options))[0] > 0.3


def test_a_reward_that_is_not_finite_only_on_a_real_win_is_caught_in_play(spade, tmp_path):
    programs = itertools.cycle([game(ending("'nan' if move[1:] == 'ound' else 0")), GAME])
    spade(script(lambda: next(programs), "\\boxed{round}"), steps=1, games=2)
    assert read_metrics(tmp_path / "run")[0]["rejected/finite_rewards"] == 1


@pytest.mark.parametrize("paired", [True, False])
def test_every_hinted_play_meets_an_unhinted_plays_instance_unless_pairing_is_off(spade, paired):
    policy = spade(script(), steps=1, games=1, batch=2, hinted_plays=6, guards={"paired_seeds": paired})
    hinted = {re.search(r"Puzzle \S+", prompt)[0] for prompt in policy.prompts if "Hint:" in prompt}
    unhinted = {re.search(r"Puzzle \S+", e.messages[0]["content"])[0] for e in agent_episodes(policy)}
    assert (len(hinted), len(hinted & unhinted)) == ((2, 2) if paired else (6, 0))


def test_a_program_whose_arms_meet_different_instances_earns_nothing(spade, tmp_path):
    code = game(ending("move == 'win'"), "self.text += str(random.Random().random())")
    programs = itertools.cycle([code, GAME])
    policy = spade(script(lambda: next(programs)), steps=2, steps_per_round=1, games=2, guards={"replay": False})
    assert (designer_rewards(policy)[0], read_metrics(tmp_path / "run")[0]["rejected/paired_seeds"]) == (0, 1)


def test_copies_of_a_remembered_program_or_of_one_in_the_same_round_are_rejected(spade, tmp_path):
    programs = iter([GAME, GAME.replace("Puzzle", "Riddle"), GAME.replace("Dice", "Card"), HONEST["nim"]])
    options = {"steps": 2, "steps_per_round": 1, "games": 2, "design_tries": 1, "guards": {"duplicates": True}}
    spade(script(lambda: next(programs)), **options)
    assert [(row["rejected/duplicates"], row["curriculum/games"]) for row in read_metrics(tmp_path / "run")] == [
        (1, 1)
    ] * 2
    assert "game_00000_000_a" in (tmp_path / "run/rejected/round_00001/game_00001_000_a_0_reason.txt").read_text()


def test_a_round_reports_its_curriculum(spade, tmp_path, caplog):
    rewards = (
        "move == 'win'",
        "move == 'never'",
        "move == 'win' and self.seed % 2",
        "move == 'win' and self.rng.random()",
    )
    programs = iter(game(ending(reward, after=2), f"self.kind = {i}") for i, reward in enumerate(rewards))
    spade(script(lambda: next(programs), "\\boxed{win}"), steps=1, batch=128, hinted_plays=0)
    row = {key.removeprefix("curriculum/"): value for key, value in read_metrics(tmp_path / "run")[0].items()}
    figures = ("mastered", "frontier", "intractable", "turns", "lines", "state_variables", "designer/collapsed")
    assert [row[name] for name in figures] == [0.25, 0.25, 0.5, 2, 11, 5, 0]
    assert 0.375 < row["diversity"] < 1
    assert "collapsed" not in caplog.text


def test_a_designer_that_repeats_itself_raises_one_warning(spade, tmp_path, caplog):
    spade(script(), steps=2, steps_per_round=1)
    assert caplog.text.count("may have collapsed: it keeps writing the same program") == 1
    assert [row["designer/collapsed"] for row in read_metrics(tmp_path / "run")] == [1, 1]
