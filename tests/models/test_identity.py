"""No saved score or resume outlives a change to a model."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.numpy

from jaxplay.errors import UserError
from jaxplay.models.identity import model_digest
from jaxplay.runtime.origin import record_models
from jaxplay.runtime.settings import ModelSettings, Outside, Settings
from jaxplay.training.exporting import export
from jaxplay.workdir import Workdir
from tests.formats.test_stored_runs import unpack
from tests.methods.searching import write_lines
from tests.models.test_huggingface import UP, change_tensors, split_in_two
from tests.scripted import ScriptedPolicy

TEMPLATE = "{% for m in messages %}{{ m.role }}> {{ m.content }}\n{% endfor %}"


def one_weight(folder, name=UP):
    tensor = safetensors.numpy.load((folder / "model.safetensors").read_bytes())[name].copy()
    tensor[-1, -1] += 1e-4
    change_tensors(folder, {name: tensor})


def setting(name, **changes):
    def change(folder):
        file = folder / name
        file.write_text(json.dumps(json.loads(file.read_text() if file.exists() else "{}") | changes))

    return change


def template(name):
    def change(folder):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(TEMPLATE)

    return change


CHANGES = {
    "weight": one_weight,
    "config": setting("config.json", rope_theta=5e5),
    "tokenizer": setting("tokenizer_config.json", additional_special_tokens=["fox"]),
    "stop ids": setting("generation_config.json", eos_token_id=[7]),
    "template": template("chat_template.jinja"),
    "named template": template("additional_chat_templates/tool_use.jinja"),
}


@pytest.fixture
def model(tiny_folder, tmp_path):
    return shutil.copytree(tiny_folder, tmp_path / "model[1]")


def record_start(workdir, start, **outside):
    record_models(workdir, Settings("toy", model=ModelSettings(name=str(start)), outside=outside), start)


def test_a_copy_in_other_files_with_a_readme_is_the_same_model(tiny_folder, model):
    split_in_two(model, "float32")
    (model / "README.md").write_text("Notes")
    assert model_digest(model) == model_digest(tiny_folder)


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("role", ["policy", "judge"])
def test_a_run_that_has_saved_refuses_a_changed_model_and_keeps_its_files(change, role, tiny_folder, model, tmp_path):
    workdir, (start, judge) = Workdir(tmp_path / "run"), (model, tiny_folder)[:: 1 if role == "policy" else -1]

    def record():
        record_start(workdir, start, judge=Outside(checkpoint=str(judge)))
        return {file: file.read_bytes() for file in Path(workdir.model).rglob("*.*")}

    before = record()
    (workdir.checkpoints / "4").mkdir(parents=True)
    assert record() == before
    change(model)
    with pytest.raises(UserError, match=r"model\[1\].* (has changed|no longer has the weights)"):
        record()
    assert {file: file.read_bytes() for file in before} == before
    (workdir.checkpoints / "4").rmdir()
    assert record() != before


def test_a_starting_model_in_the_runs_own_model_folder_is_not_deleted(tiny_folder, tmp_path):
    start = shutil.copytree(tiny_folder, tmp_path / "run/model")
    record_start(Workdir(tmp_path / "run"), start)
    assert model_digest(start) == model_digest(tiny_folder)


@pytest.mark.parametrize("name", ["weight", "config"])
def test_an_adapter_is_not_merged_into_a_base_that_has_changed(name, tmp_path, monkeypatch):
    unpack(1, "lora", tmp_path, monkeypatch)
    record_start(Workdir("run"), start := Path("run/start"))
    one_weight(start, "model.layers.0.mlp.up_proj.weight") if name == "weight" else CHANGES[name](start)
    with pytest.raises(UserError, match=r"no longer has the weights|has changed .*config\.json"):
        export("run", "out")


@pytest.mark.parametrize(("changed", "name"), [("model", "template"), ("judge", "weight"), ("run", "template")])
def test_saved_replies_are_refused_after_a_change(changed, name, jaxplay, tiny_folder, model, tmp_path, monkeypatch):
    unpack(1, "fixed", tmp_path, monkeypatch)
    monkeypatch.setattr("jaxplay.inference.open_models", ScriptedPolicy(tiny_folder).open)
    suite = write_lines(tmp_path / "qa.jsonl", [{"question": "Who?", "golden_answers": ["ok"]}])
    subject = {"model": [model], "judge": [tiny_folder, "--judge", model], "run": ["run"]}[changed]
    words = ["eval", *subject, "--suite", suite, "--out", "out", "--config.sandbox.on_missing_layer=warn"]
    assert [jaxplay(*words).status for _ in range(2)] == [0, 0]
    CHANGES[name](Path("run/model") if changed == "run" else model)
    assert f"holds other results: {'judge' if changed == 'judge' else 'model'} was" in jaxplay(*words).err
