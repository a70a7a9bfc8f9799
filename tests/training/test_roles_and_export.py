"""Roles with weights of their own, on eight devices, and their way out to one."""

import asyncio
import contextlib
import json
import shutil

import chex
import jax
import numpy as np
import pytest
import safetensors.numpy

from jaxplay.devices.backend import Backend
from jaxplay.devices.mesh import make_mesh
from jaxplay.episodes import Episode, Group, Segment
from jaxplay.errors import UserError
from jaxplay.grpo import GrpoConfig
from jaxplay.inference import InferenceModel
from jaxplay.models import load_model, tensor_files
from jaxplay.models.lora import abstract_adapter, adapted, initialize_adapter
from jaxplay.runtime.checkpoint import Checkpoints
from jaxplay.runtime.opening import open_models
from jaxplay.runtime.run_weights import RunWeights
from jaxplay.runtime.settings import LoraSettings, ModelSettings, Outside, Settings, Source
from jaxplay.runtime.weights import WeightStore
from jaxplay.sampling import SamplerConfig, Sampling
from jaxplay.text import Tokenizer
from jaxplay.training.exporting import export, model_card
from jaxplay.workdir import Workdir
from tests.models.whole_row import row_logits
from tests.scripted import read_metrics
from tests.tiny import one_device, tiny_model, write_checkpoint
from tests.two_steps import train_on

MIXED = {
    "roles": {"designer": "small", "agent": "whole", "judge": "base"},
    "lora": {"rank": 2, "alpha": 8.0, "only": ("small",)},
    "mesh": {"tensor": 2},
    "grpo": {"kl_weight": 0.1, "warmup_steps": 4},
    "steps": 3,
}


@pytest.fixture(scope="module")
def run(tiny_folder, tmp_path_factory):
    return train_on(tiny_folder, tmp_path_factory.mktemp("roles") / "run", **MIXED)


def logits(model):
    return row_logits(model, range(20))


def test_each_role_samples_from_and_trains_its_own_weights(run):
    first, second, third = read_metrics(run)[1:]
    assert "weights/small/loss" not in first and "weights/base/loss" not in third
    assert all(0 < third[f"weights/{name}/logprob_gap"] < 1e-5 for name in ("small", "whole"))
    assert second["weights/small/kl"] == pytest.approx(0, abs=1e-9) and third["weights/small/kl"] > 1e-6
    assert second["weights/small/learning_rate"] == second["weights/whole/learning_rate"] == pytest.approx(5e-3)
    designer, agent, judge = (logits(RunWeights.find(run, role).model(one_device())) for role in MIXED["roles"])
    np.testing.assert_array_equal(judge, logits(tiny_model()))
    assert min(np.abs(a - b).max() for a, b in ((designer, judge), (agent, judge), (designer, agent))) > 1e-2


def test_outside_a_run_each_role_has_its_own_weights_and_none_learns(run):
    model = InferenceModel.find(str(run), "agent", 2)
    weights, _ = model.open(settings := model.settings(32, 1))
    assert not weights.learners
    for role in (*MIXED["roles"], "designer"):
        expected = logits(RunWeights.find(run, role, 2).model(one_device()))
        np.testing.assert_allclose(logits(weights.model(settings.weights_of(role))), expected, atol=2e-5)


def test_several_sets_of_weights_resume_bit_for_bit(run, tiny_folder):
    shutil.rmtree(shutil.copytree(run, again := run.parent / "again") / "checkpoints/3")
    train_on(tiny_folder, again, **MIXED)
    for role in ("designer", "agent"):
        chex.assert_trees_all_equal(*(RunWeights.find(w, role, 3).weights(one_device()) for w in (run, again)))


def test_weights_and_optimizers_saved_on_eight_devices_are_restored_on_four(run, tiny_folder):
    restored = []
    for count in (8, 4):
        mesh = make_mesh(devices=jax.devices()[:count])
        roles = WeightStore(Settings.read(run / "config.json"), tiny_folder, mesh, Backend(), 300)
        with contextlib.closing(Checkpoints(Workdir(run).checkpoints)) as checkpoints:
            checkpoints.restore(3, roles, object)
        arrays = jax.tree.leaves([(each.weights, each.optimizer_state) for each in roles.learners.values()])
        assert {len(array.devices()) for array in arrays} == {count}
        restored.append(jax.device_get(arrays))
    chex.assert_trees_all_equal(*restored)


def test_weights_that_start_over_train_as_they_first_did(tiny_folder):
    grpo = GrpoConfig(learning_rate=1e-2, warmup_steps=4, row_tokens=8)
    settings = Settings(roles={"a": "a"}, steps=10, grpo=grpo, sampler=SamplerConfig(max_context=8))
    roles = WeightStore(settings, tiny_folder, one_device(), Backend(), 300)
    segments = [Segment([5, 6, token], [False, True, True], [0.0, -5.0, -5.0]) for token in (7, 8)]
    groups = [Group("a", [Episode([segment], float(i)) for i, segment in enumerate(segments)])]

    def after_two_updates():
        for _ in range(2):
            roles.update(groups)
        return logits(roles.model("a"))

    first = after_two_updates()
    roles.restart()
    np.testing.assert_array_equal(logits(roles.model("a")), logits(tiny_model()))
    np.testing.assert_array_equal(after_two_updates(), first)
    assert roles.step == 4 and np.abs(first - logits(tiny_model())).max() > 1e-3


def test_another_checkpoint_speaks_with_its_own_weights_and_shape(tiny_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("jaxplay.runtime.samplers.make_mesh", lambda tensor: make_mesh(tensor, jax.devices()[:2]))
    checkpoint = str(write_checkpoint(tmp_path, seed=1, layers=1))
    sampler = SamplerConfig(max_context=32, max_sequences=1, prefill_tokens=8)
    outside = {"judge": Outside(checkpoint=checkpoint)}
    _, samplers = open_models(Settings(model=ModelSettings(str(tiny_folder)), sampler=sampler, outside=outside))
    for name, model in ((checkpoint, tiny_model(1, layers=1)), ("", tiny_model())):
        engines = samplers.load(Source(checkpoint=name))
        reply = asyncio.run(engines[0].generate([5, 6, 7], Sampling(1), 0))
        expected = jax.nn.log_softmax(row_logits(model, [5, 6, 7])[-1, : engines[0].vocab_size])
        assert reply.logprobs[0] == pytest.approx(float(expected[reply.tokens[0]]), abs=1e-4)


def test_adapters_and_the_frozen_role_share_one_copy_of_the_base(tiny_folder):
    settings = Settings(roles={"a": "a", "b": "b", "judge": "base"}, lora=LoraSettings(rank=2))
    roles = WeightStore(settings, tiny_folder, one_device(), Backend(), 300)
    assert roles.model("a").head is roles.model("b").head is roles.model("base").head
    assert sum(x.size for x in jax.tree.leaves(roles.learners["a"].weights)) == 2 * 2 * (2 * 64 + 2 * 48 + 3 * 96)


def test_an_adapter_adds_its_scaled_product_merged_or_not():
    base, rng = tiny_model(), np.random.default_rng(0)
    adapter = initialize_adapter(abstract_adapter(base.config, 2, 8.0), 0, one_device())
    np.testing.assert_array_equal(logits(adapted(base, adapter)), logits(base))
    adapter = jax.tree.map(lambda x: 0.1 * rng.standard_normal(x.shape, np.float32), adapter)
    merged, up = adapted(base, adapter).merged(), adapter["mlp.up_proj"]
    change = merged.layers.mlp.up_proj.weight[...] - base.layers.mlp.up_proj.weight[...]
    np.testing.assert_allclose(change, 4 * up.lora_B.weight[...] @ up.lora_A.weight[...], atol=1e-6)
    np.testing.assert_allclose(logits(merged), logits(adapted(base, adapter)), atol=2e-5)


@pytest.mark.parametrize("role", ["designer", "agent"])
def test_an_export_in_several_files_is_the_roles_model_at_that_step(run, role, tmp_path, monkeypatch):
    monkeypatch.setattr(tensor_files, "FILE_BYTES", 30_000)
    export(run, tmp_path, role=role, step=2)
    assert len(list(tmp_path.glob("model-*.safetensors"))) > 2
    exported = logits(load_model(tmp_path, one_device()))
    np.testing.assert_allclose(exported, logits(RunWeights.find(run, role, 2).model(one_device())), atol=2e-5)
    assert np.abs(exported - logits(RunWeights.find(run, role).model(one_device()))).max() > 1e-3


def test_an_export_keeps_the_tokenizer_the_stop_ids_and_the_older_rope_key(run, tiny_folder, tmp_path):
    export(run, tmp_path, role="agent", dtype="bfloat16")
    for name in ("tokenizer.model", "tokenizer_config.json"):
        assert (tmp_path / name).read_bytes() == (tiny_folder / name).read_bytes()
    config, generation = (
        json.loads((tmp_path / f"{name}.json").read_text()) for name in ("config", "generation_config")
    )
    assert generation["eos_token_id"] == sorted(Tokenizer.load(tiny_folder).stop_ids)
    assert (config["rope_theta"], config["torch_dtype"]) == (1e4, "bfloat16")
    card = (tmp_path / "README.md").read_text()
    assert "| Held-out score at step 3 | 0.300 |" in card and "| Roles | agent |" in card
    assert "may have other weights" in card
    assert "Held-out score at" not in model_card(RunWeights.find(run, "judge"), adapter=False)
    assert "| Trained | " in card and str(tiny_folder) not in card


def test_an_adapter_is_exported_alone(run, tiny_folder, tmp_path):
    export(run, tmp_path, role="designer", adapter=True)
    config = json.loads((tmp_path / "adapter_config.json").read_text())
    assert (config["r"], config["lora_alpha"], config["base_model_name_or_path"]) == (2, 8, None)
    tensors = safetensors.numpy.load_file(tmp_path / "adapter_model.safetensors")
    assert len(tensors) == 2 * 7 * 2
    assert tensors["base_model.model.model.layers.1.mlp.up_proj.lora_B.weight"].shape == (64, 2)


@pytest.mark.parametrize("adapter", [False, True])
def test_an_export_names_no_local_path(run, tiny_folder, tmp_path, adapter):
    moved = shutil.copytree(run, tmp_path / "run")
    notes = {"_name_or_path": "private/start", "tokenizer_file": "private.json", "token": "private"}
    notes |= {"trainer": {"output": "/home/private", "data": ["~/private"], "cache": "C:\\private", "rate": 1}}
    for name in ("config", "tokenizer_config", "generation_config"):
        file = moved / f"model/{name}.json"
        file.write_text(json.dumps(json.loads(file.read_text() if file.exists() else "{}") | notes | {"a_token": "/a"}))
    export(moved, tmp_path / "out", role="designer", adapter=adapter)
    for file in (tmp_path / "out").iterdir():
        assert not [word for word in ("private", tiny_folder, tmp_path) if str(word).encode() in file.read_bytes()]
    kept = json.loads((tmp_path / "out/tokenizer_config.json").read_text())
    assert (kept["a_token"], kept["trainer"]) == ("/a", {"rate": 1})


def test_an_adapter_is_not_merged_into_other_weights_and_the_failed_export_leaves_nothing(run, tmp_path):
    moved, other = shutil.copytree(run, tmp_path / "run"), write_checkpoint(tmp_path / "other", seed=1)
    origin = json.loads((moved / "model/origin.json").read_text())
    (moved / "model/origin.json").write_text(json.dumps(origin | {"name": str(other)}))
    with pytest.raises(UserError, match="no longer has the weights"):
        export(moved, tmp_path / "out", role="designer")
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Choose with --role: .*designer"),
        ({"role": "actor"}, "no role 'actor'"),
        ({"role": "agent", "step": 9}, "no checkpoint of step 9. It has 1, 2, 3"),
        ({"role": "agent", "adapter": True}, "no adapter"),
        ({"role": "agent"}, "not empty"),
    ],
)
def test_a_bad_export_is_refused_and_writes_nothing(run, tmp_path, options, message):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match=message):
        export(run, tmp_path, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"roles": {"agent": "../up"}}, "roles.agent must be a name"),
        ({"lora": LoraSettings(2, only=("other",))}, "lora.only .* policy"),
    ],
)
def test_a_bad_table_of_roles_is_named(settings, message):
    with pytest.raises(UserError, match=message):
        Settings(**settings)
