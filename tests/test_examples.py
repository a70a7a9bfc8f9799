"""The examples, loaded as a user's files are, and what goes wrong with a method of one's own."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import jaxplay
import jaxplay.parts
from jaxplay import UserError, default_config, load_config, train
from tests.methods.searching import card, groups_of, rewards_of, write_lines
from tests.public import offered
from tests.scripted import ScriptedPolicy, read_metrics, restoring_the_compilation_cache, train_with

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
COUNTING = "@dataclass\nclass S:\n  x: int = 0\nasync def play(*_): return S(0.5)\n"


def example(name, **overrides):
    return load_config(str(EXAMPLES / f"{name}.py"), {key: str(value) for key, value in overrides.items()})


def guesser(prompt, seed):
    """It halves the range if it has a lesson, and otherwise always says 8."""
    if prompt.startswith("A player lost"):
        return card(0)
    guess, step = 8, 4 * ("LESSON" in prompt)
    for hint in re.findall("Higher|Lower", prompt):
        guess, step = guess + (step if hint == "Higher" else -step), step // 2
    return f"\\boxed{{{guess}}}"


def test_plain_grpo_rewards_right_answers_and_resumes_from_a_moved_file(tiny_folder, tmp_path):
    questions = write_lines(tmp_path / "questions.jsonl", [{"question": f"Say {n}.", "answer": n} for n in (1, 2)])
    policy = ScriptedPolicy(tiny_folder, lambda prompt, seed: f"\\boxed{{{1 + seed % 2}}}")
    train_with(policy, example("grpo", **{"steps": 1, "grpo_qa.questions": questions}), tmp_path / "run")
    for episode in (episode for group in policy.batches[0] for episode in group.episodes):
        assert episode.reward == (episode.messages[0]["content"][4] in episode.messages[1]["content"])
    assert set(rewards_of(policy, "solver")) == {0, 1}
    moved = load_config(
        str(shutil.copy(EXAMPLES / "grpo.py", tmp_path)), {"steps": "2", "grpo_qa.questions": questions}
    )
    assert len(train_with(ScriptedPolicy(tiny_folder), moved, tmp_path / "run").batches) == 1
    assert len((EXAMPLES / "grpo.py").read_text().splitlines()) <= 30


def test_an_environment_of_ones_own_is_valid_and_trained_on(tiny_folder, tmp_path):
    command = [sys.executable, "-m", "jaxplay", "env", "check", EXAMPLES / "environments/higher_or_lower.py", "--json"]
    command.append("--config.sandbox.on_missing_layer=warn")
    assert json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["valid"]
    policy = ScriptedPolicy(tiny_folder, lambda prompt, seed: guesser(f"LESSON {prompt}", seed))
    train_with(policy, example("own_environment", **{"steps": 1, "fixed.problems": 2}), tmp_path / "run")
    assert set(rewards_of(policy, "agent")) == {1} and read_metrics(tmp_path / "run")[-1]["eval/score"] == 1


def test_the_agent_gets_cards_from_its_lost_games_even_after_a_restart(tiny_folder, tmp_path):
    first, second = ScriptedPolicy(tiny_folder, guesser), ScriptedPolicy(tiny_folder, guesser)
    for steps, policy in enumerate((first, second), 1):
        train_with(policy, example("agent_with_skills", **{"steps": steps, "skills.plays": 2}), tmp_path / "run")
    assert 0 in rewards_of(first, "agent") and set(rewards_of(second, "agent")) == {1}
    assert set(first.speakers) == {"policy", "base"} and read_metrics(tmp_path / "run")[-1]["bank/cards"] == 1
    assert len((EXAMPLES / "agent_with_skills.py").read_text().splitlines()) < 100


def test_a_saved_batch_is_replayed_with_another_reward_and_loss(tiny_folder, tmp_path):
    questions = write_lines(tmp_path / "questions.jsonl", [{"question": "Say 1.", "answer": 1}])
    saving = example("grpo", **{"steps": 1, "log.batches": 1, "grpo_qa.questions": questions})
    source = train_with(
        ScriptedPolicy(tiny_folder, lambda _, seed: f"\\boxed{{{seed % 12}}}"), saving, tmp_path / "run"
    )
    batch = tmp_path / "run/batches/step_00001.json"
    config = example("replay", **{"steps": 2, "replay.batch": batch, "model.name": tiny_folder})
    config.update(sampler={"max_context": 256}, grpo={"learning_rate": 1e-2}, sandbox={"on_missing_layer": "warn"})
    with restoring_the_compilation_cache():
        train(config, tmp_path / "again")
    first, second = read_metrics(tmp_path / "again")
    episodes = [episode for group in groups_of(source, "solver") for episode in group.episodes]
    assert first["solver/reward"] == pytest.approx(sum(e.reward - e.sampled_tokens / 1000 for e in episodes) / 128)
    assert "sampler/sampled_tokens" not in second and second["loss"] != first["loss"] and first["grad_norm"] > 0

    saved = batch.read_text()
    for text, message in (
        (saved[:-9], "damaged"),
        (saved.replace('"format_version":1', '"format_version":2'), "format version 2"),
        (saved.replace('"vocab_size":', '"vocab_size":1'), "was sampled with a vocabulary of"),
    ):
        batch.write_text(text)
        with pytest.raises(UserError, match=message):
            train_with(ScriptedPolicy(tiny_folder), config, tmp_path / "refused")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "Cannot read the method"),
        ("x = 1", "must define METHOD"),
        ("import missing_module", r"failed with ModuleNotFoundError.*\(line 3\)"),
        ("METHOD = Method('mine', print)", "must be `async def`"),
        (f"{COUNTING}METHOD = Method('mine', play, state=S)", r"cannot be saved.*\$\.x"),
        ("METHOD = Method('grpo', print)", "section must be a lower-case name other than"),
        ("METHOD = Method('mine', print, config=dict)", "config of the method mine must be a dataclass"),
        ("@dataclass\nclass S:\n  x: int\nMETHOD = Method('mine', print, state=S)", "state .* default for every field"),
        (
            "async def play(*_): return 5\nMETHOD = Method('mine', play)",
            "play_round must return a Nothing or None, not 5",
        ),
    ],
)
def test_a_mistake_in_ones_own_method_is_named(tiny_folder, tmp_path, source, message):
    if source:
        (tmp_path / "mine.py").write_text(f"from dataclasses import dataclass\nfrom jaxplay import Method\n{source}")
    with pytest.raises(UserError, match=message):
        train_with(ScriptedPolicy(tiny_folder), default_config(str(tmp_path / "mine.py")), tmp_path / "run")


def test_every_public_name_loads_and_is_documented():
    for module, page in ((jaxplay, "api"), (jaxplay.parts, "parts")):
        manual = (ROOT / f"docs/{page}.md").read_text()
        assert all(getattr(module, name) for name in offered(module))
        assert not [name for name in offered(module) if not re.search(rf"`(await )?{name}\b", manual)]


def test_the_method_that_the_reference_builds_trains_both_roles(tiny_folder, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)
    (tmp_path / "riddles.py").write_text(blocks[0])
    (tmp_path / "words.jsonl").write_text('{"question": "It purrs.", "answer": "cat"}\n')
    config = load_config(str(tmp_path / "riddles.py"), {"steps": "1", "riddles.tests": str(tmp_path / "words.jsonl")})
    config.riddles.words = ("cat",)

    def script(prompt, seed):
        return "<riddle>It hunts mice.</riddle>" if "Write" in prompt else f"\\boxed{{{('cat', 'dog')[seed % 2]}}}"

    policy = train_with(ScriptedPolicy(tiny_folder, script), config, tmp_path / "run")
    assert set(rewards_of(policy, "solver")) == {0, 1} and rewards_of(policy, "setter")
    assert "eval/score" in read_metrics(tmp_path / "run")[-1]


def test_importing_starts_no_backend_so_that_hosts_can_still_join():
    check = "from jaxplay import train, parts; import jax; assert not jax._src.xla_bridge.backends_are_initialized()"
    subprocess.run([sys.executable, "-c", check], check=True)
