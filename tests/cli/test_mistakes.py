"""A user's mistake gets one message, a non-zero exit and no traceback, before anything compiles."""

import subprocess
import sys

import pytest

from jaxplay.runtime.metrics import compile_counts

TRAIN = "train spade_smollm2 --workdir {tmp}/run --config.sandbox.on_missing_layer=warn --config.sandbox.preload="
READY = TRAIN + " --config.data.corpus={tmp}/corpus.jsonl --config.model.name={model}"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train dmeo --workdir {tmp}/run", "Did you mean demo?"),
        (TRAIN + " --config.grpo.kl_wieght=1", "Did you mean grpo.kl_weight?"),
        (TRAIN + " --config.steps=many", "steps must be a whole number"),
        (TRAIN + " --config.steps 3", "--config.a.b=VALUE"),
        (TRAIN + " --config.grpo.learning_rate=nan", "config.grpo: learning_rate must be at least 0"),
        (TRAIN + " --config.grpo.aggregation=mean", "config.grpo.aggregation"),
        (TRAIN + " --config.spade.agent.top_p=2", "config.spade.agent: top_p"),
        (TRAIN + " --config.grpo.row_tokens=8", "sampler.max_context"),
        (TRAIN, "--config.data.corpus"),
        (TRAIN + " --config.data.corpus={tmp}/absent.jsonl", "absent.jsonl"),
        (READY + " --config.model.name={tmp}/absent", "no model folder"),
        (READY + " --config.mesh.tensor=3", "mesh.tensor=3"),
        (READY + " --config.sampler.max_context=9999", "2,048 positions"),
        (READY + " --config.spade.eval.programs={tmp}/absent", "spade.eval.programs"),
        (READY + " --workdir {tmp}/corpus.jsonl", "Cannot write to the workdir"),
        ("sample {tmp}/absent --prompt hi --json", "no model folder"),
        ("sample {tmp} --prompt hi --json", "no config.json"),
        ("sample {model} --prompt hi --temperature -1", "temperature must be at least 0"),
        ("sample {model} --prompt hi --max-tokens 0", "max_tokens must be at least 1"),
        ("sample {model} --prompt " + "#" * 3000, "context is 2,048"),
        ("env check {tmp}/absent.py --json", "Cannot read"),
        ("env play {tmp}", "Cannot read"),
        ("env check {tmp}/latin.py", "line 2"),
    ],
    ids=lambda text: text.removeprefix(READY).removeprefix(TRAIN)[:40],
)
def test_a_mistake_gets_one_message(jaxplay, tmp_path, tiny_folder, command, message):
    (tmp_path / "corpus.jsonl").write_text('{"text": "A document."}\n')
    (tmp_path / "latin.py").write_bytes(b"pass\nname = 'caf\xe9'\n")
    before = compile_counts()
    result = jaxplay(*(word.format(tmp=tmp_path, model=tiny_folder) for word in command.split()))
    (line,) = [line for line in result.err.splitlines() if not line.startswith("Warning: The sandbox is missing")]
    assert (result.status, result.lines) == (2, [])
    assert line.startswith("jaxplay: ") and message in line
    assert compile_counts() == before


@pytest.mark.parametrize("command", ["", "trian", "train demo", "configs --all", "env", "sample model"])
def test_a_malformed_command_gets_its_usage(jaxplay, command):
    result = jaxplay(*command.split())
    assert (result.status, result.lines) == (2, [])
    assert result.err.startswith("usage: jaxplay")


@pytest.mark.parametrize("command", ["train spade_smollm2 --workdir {tmp}/run", "env check {game}", "env play {game}"])
def test_a_missing_sandbox_layer_is_refused_with_the_setting_that_accepts_it(
    jaxplay, game, tmp_path, monkeypatch, command
):
    monkeypatch.setenv("JAXPLAY_SANDBOX_DISABLE", "landlock")
    result = jaxplay(*(word.format(tmp=tmp_path, game=game) for word in command.split()))
    assert (result.status, result.lines) == (2, [])
    assert "landlock" in result.err and "--config.sandbox.on_missing_layer=warn" in result.err
    assert not (tmp_path / "run").exists()


def test_configs_lists_the_presets_without_loading_jax():
    code = "import sys; from jaxplay.cli import main; sys.exit(main(['configs']) or 'jax' in sys.modules)"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"demo", "spade_smollm2"} <= {line.split()[0] for line in output.splitlines()}
