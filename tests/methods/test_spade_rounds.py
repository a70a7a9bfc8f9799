"""Whole rounds of SPADE, with a scripted policy and the real sandbox."""

import itertools
import re

import pytest

from jaxplay.errors import UserError
from tests.methods.scripts import GAME, agent_episodes, roles, script
from tests.scripted import read_metrics


def test_the_designer_trains_a_round_later_and_takes_the_last_games_place(spade, tmp_path):
    policy = spade(script(), steps=5)
    assert list(map(roles, policy.batches)) == ["aaaa", "aaaa", "ddaaa", "aaaa", "ddaaa"]
    for step, groups in enumerate(policy.batches):
        for group in groups:
            delay, weight = (2, 2 * 16 / 4) if group.role == "designer" else (0, 1)
            assert ({episode.version for episode in group.episodes}, group.weight) == ({step - delay}, weight)

    first = [[episode.reward for episode in group.episodes] for group in policy.batches[0]]
    assert read_metrics(tmp_path / "run")[1]["designer/regret"] == pytest.approx(1 - sum(map(sum, first)) / 16)
    program = tmp_path / "run/programs/round_00001/game_00001_003_b"
    assert program.with_suffix(".py").read_text().strip() == GAME
    assert program.with_name(f"{program.name}_hint.txt").read_text() == "Say win."


def test_only_the_designer_sees_documents_and_hinted_plays_are_never_trained_on(spade):
    policy = spade(script(), steps=1)
    assert all(("SECRET" in prompt) == ("DESIGN" in prompt) for prompt in policy.prompts)
    assert all(("DiceEnv" in prompt) == ("ADVISE" in prompt) for prompt in policy.prompts)
    assert sum("Hint: Say win." in prompt for prompt in policy.prompts) == 16
    assert not any("Hint" in e.messages[0]["content"] for e in agent_episodes(policy))


def test_hinted_and_unhinted_plays_meet_the_same_instances_even_with_bare_random(spade):
    policy = spade(script(), steps=2)
    hinted = [re.search(r"Puzzle \S+", prompt)[0] for prompt in policy.prompts if "Hint:" in prompt]
    unhinted = [re.search(r"Puzzle \S+", e.messages[0]["content"])[0] for e in agent_episodes(policy)]
    assert sorted(hinted) == sorted(unhinted[:16])
    assert len(set(unhinted)) == 32


def test_a_frozen_designer_still_designs_but_is_in_no_batch(spade):
    policy = spade(script(), steps=3, freeze_designer=True)
    assert list(map(roles, policy.batches)) == ["aaaa"] * 3
    assert sum("DESIGN" in prompt for prompt in policy.prompts) == 8


def test_memory_keeps_the_newest_games_and_reaches_the_next_prompts(spade):
    policy = spade(script(agent="\\boxed{win}"), steps=3, steps_per_round=1, memory={"size": 1})
    named = [re.findall(r"(game_\w+) was too easy", prompt) for prompt in policy.prompts if "DESIGN" in prompt]
    assert [name for names in named for name in names] == ["game_00000_003_b"] * 2 + ["game_00001_003_b"] * 2


def test_an_invalid_program_is_retried_with_another_document_and_never_trained_on(spade, tmp_path):
    programs = itertools.cycle(["class BrokenEnv: pass", GAME])
    policy = spade(script(lambda: next(programs)), steps=3, games=1, batch=4)
    assert len({prompt for prompt in policy.prompts[:2] if "DESIGN" in prompt}) == 2
    (episode,) = policy.batches[2][0].episodes
    assert "DiceEnv" in episode.messages[-1]["content"]
    assert read_metrics(tmp_path / "run")[1]["designer/valid"] == 0.5
    assert "reset" in (tmp_path / "run/rejected/round_00000/game_00000_000_a_0_reason.txt").read_text()


def test_rounds_without_a_valid_program_are_reported_and_survived(spade, tmp_path, caplog):
    programs = iter(["", "", GAME, "", "", "", GAME])
    policy = spade(script(lambda: next(programs)), steps=5, games=1, batch=4, design_tries=1)
    assert list(map(roles, policy.batches)) == ["a", "a", "d", "a", "a"]
    assert [row.get("idle_rounds") for row in read_metrics(tmp_path / "run")] == [2, None, None, 2, None]
    assert caplog.text.count("no valid program") == 5


def test_a_designer_that_never_writes_a_valid_program_ends_the_run_clearly(spade):
    with pytest.raises(UserError, match=r"3 rounds in a row gave nothing to train on.*max_idle_rounds"):
        spade(script(lambda: "no program"), steps=1, games=1)


@pytest.mark.parametrize(
    ("agent", "reward", "end", "turns"),
    [("\\boxed{crash}", -1, "fault", 1), ("\\boxed{wait}", 0, "truncated", 3), ("\\boxed{win}" * 9, 0, "length", 1)],
)
def test_an_episode_that_ends_badly_records_why(spade, tmp_path, agent, reward, end, turns):
    policy = spade(script(agent=agent, hint=""), steps=1, games=1, batch=2, agent={"max_tokens": 20})
    found = {(e.reward, e.end.partition(":")[0], len(e.messages) // 2) for e in agent_episodes(policy)}
    assert found == {(reward, end, turns)}
    assert read_metrics(tmp_path / "run")[0]["agent/cut_off"] == (end == "length")
    assert sum("ADVISE" in prompt for prompt in policy.prompts) == 3


def test_held_out_games_are_scored_on_the_same_instances_at_the_first_and_last_step(spade, tmp_path):
    (tmp_path / "held_out").mkdir()
    (tmp_path / "held_out/dice.py").write_text(GAME)
    policy = spade(script(), steps=2, games=1, batch=2, eval={"programs": str(tmp_path / "held_out")})
    first, middle, last = read_metrics(tmp_path / "run")
    assert 0 < first["eval/score"] == last["eval/score"] < 1
    assert "eval/score" not in middle
    assert sorted(policy.prompts[:8]) == sorted(policy.prompts[-8:])


def test_an_empty_slot_gives_the_other_games_more_plays_on_new_instances(spade):
    programs = iter([GAME, "", GAME, ""])
    policy = spade(script(lambda: next(programs)), steps=1, design_tries=1)
    assert [len(group.episodes) for group in policy.batches[0]] == [8, 8]
    assert len({re.search(r"Puzzle \S+", e.messages[0]["content"])[0] for e in agent_episodes(policy)}) == 16
