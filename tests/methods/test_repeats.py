import pytest

from tests.scripted import ScriptedPolicy, read_metrics, train_with
from tests.small_runs import script_of, small_config, write_corpus


@pytest.mark.parametrize(
    ("method", "role", "sizes"),
    [
        ("sesa", "challenger", {"targets_per_step": 1, "samples": 8}),
        ("scope", "challenger", {"challenger_stage": {"prompts": 1, "samples": 8}}),
        ("unified_players", "planner", {"planner_stage": {"samples": 8}, "trajectories": 1, "copies": 1}),
    ],
)
def test_a_proposer_that_repeats_one_task_raises_a_warning(method, role, sizes, tiny_folder, tmp_path, caplog):
    script = script_of(method)
    policy = ScriptedPolicy(tiny_folder, lambda prompt, seed: script(prompt, 1))
    train_with(policy, small_config(method, write_corpus(tmp_path), 1, **{method: sizes}), tmp_path / "run")
    (row,) = read_metrics(tmp_path / "run")
    assert (row[f"{role}/duplicates"], row[f"{role}/flat_groups"], row[f"{role}/valid"]) == (7 / 8, 1, 1)
    assert f"the {role} may have collapsed" in caplog.text
