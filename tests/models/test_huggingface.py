import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

from jaxplay.errors import UserError
from jaxplay.mesh import make_mesh
from jaxplay.models import ModelConfig, find_model, load_model, save_model
from tests.models.whole_row import row_logits
from tests.tiny import DESCRIPTION, EXPERTS, one_device, tiny_model

UP = "model.layers.1.mlp.up_proj.weight"


@pytest.fixture
def folder(tmp_path):
    save_model(tiny_model(), DESCRIPTION, tmp_path)
    return tmp_path


def assert_same_weights(actual, expected):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    jax.tree.map(np.testing.assert_array_equal, actual, expected)


def change_tensors(folder, changes):
    path = folder / "model.safetensors"
    tensors = safetensors.numpy.load(path.read_bytes()) | changes
    safetensors.numpy.save_file({name: tensor for name, tensor in tensors.items() if tensor is not None}, path)


def split_in_two(folder, dtype):
    tensors = safetensors.numpy.load((folder / "model.safetensors").read_bytes())
    (folder / "model.safetensors").unlink()
    files = {name: f"model-{i % 2}.safetensors" for i, name in enumerate(tensors)}
    for file in set(files.values()):
        safetensors.numpy.save_file({n: t.astype(dtype) for n, t in tensors.items() if files[n] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))


def test_a_saved_model_loads_unchanged(folder):
    assert_same_weights(load_model(find_model(str(folder)), one_device()), tiny_model())


def test_a_bfloat16_checkpoint_in_several_files_loads_as_float32(folder):
    split_in_two(folder, jnp.bfloat16)
    model = load_model(folder, one_device())
    assert {leaf.dtype.name for leaf in jax.tree.leaves(model)} == {"float32"}
    rounded = jax.tree.map(lambda x: np.asarray(x).astype(jnp.bfloat16).astype(np.float32), tiny_model())
    assert_same_weights(model, rounded)


def test_saving_over_a_checkpoint_in_several_files_replaces_it(folder):
    split_in_two(folder, np.float32)
    save_model(tiny_model(seed=1), DESCRIPTION, folder)
    assert_same_weights(load_model(folder, one_device()), tiny_model(seed=1))


def test_a_sharded_model_holds_an_eighth_on_each_device_and_gives_the_same_logits(folder):
    model = load_model(folder, make_mesh(tensor=2))
    assert_same_weights(model, tiny_model())
    assert [s.data.shape for s in model.layers.mlp.up_proj.weight[...].addressable_shards] == [(2, 32, 8)] * 8
    assert [s.data.shape for s in model.head.addressable_shards] == [(160, 8)] * 8
    np.testing.assert_allclose(row_logits(model, range(30)), row_logits(tiny_model(), range(30)), atol=2e-5)


@pytest.mark.parametrize("extra", [{}, {"lm_head.weight": np.zeros((320, 32), np.float32)}])
def test_a_tied_checkpoint_loads_tied_with_or_without_its_head(extra, tmp_path):
    model = tiny_model(tie_word_embeddings=True)
    save_model(model, DESCRIPTION | {"tie_word_embeddings": True}, tmp_path)
    change_tensors(tmp_path, extra)
    assert_same_weights(load_model(tmp_path, one_device()), model)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({UP: None}, f"lacks .*{UP}"),
        ({"lm_head.weight": None}, "lacks .*lm_head.weight"),
        ({"model.extra": np.zeros(1, np.float32)}, "does not explain: model.extra"),
        ({UP: np.zeros((32, 64), np.float32)}, rf"{UP} has shape \(32, 64\).*\(64, 32\)"),
        ({UP: np.zeros((64, 32), np.int8)}, f"{UP} has type I8"),
    ],
)
def test_a_wrong_tensor_is_named(folder, changes, message):
    change_tensors(folder, changes)
    with pytest.raises(UserError, match=message):
        load_model(folder, one_device())


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.safetensors", None, "model.safetensors is missing"),
        ("model.safetensors", lambda data: data[:-10], "damaged: it ends before"),
        ("model.safetensors", lambda data: b"", "damaged"),
        ("model.safetensors", lambda data: b"version 1 of a large-file pointer", "damaged"),
        ("model.safetensors", lambda data: data.replace(b'"F32"', b'"F16"', 1), "damaged: .* bytes"),
        ("config.json", None, "no config.json"),
        ("config.json", lambda data: data[:-10], "config.json"),
        ("config.json", lambda data: b"[]", "config.json"),
    ],
)
def test_a_missing_or_damaged_file_is_named(folder, name, damage, message):
    path = folder / name
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(UserError, match=message):
        load_model(folder, one_device())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2"}, "gpt2"),
        ({"rope_scaling": {"type": "made-up", "factor": 4}}, "made-up"),
        ({"rope_parameters": {"rope_type": "made-up"}}, "made-up"),
        ({"rope_scaling": {"rope_type": "yarn"}}, "factor"),
        ({"layer_types": ["full_attention", "sliding_attention"]}, "layer_types='sliding_attention'"),
        ({"model_type": "gemma3_text", "final_logit_softcapping": 30.0}, "final_logit_softcapping"),
        (EXPERTS | {"mlp_only_layers": [0]}, "mlp_only_layers"),
        (EXPERTS | {"num_experts_per_tok": 7}, "num_experts_per_tok"),
        ({"rope_theta": None}, "rope_theta"),
        ({"rms_norm_eps": "small"}, "rms_norm_eps"),
        ({"use_sliding_window": True, "sliding_window": 64}, "use_sliding_window"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"hidden_size": None}, "hidden_size"),
        ({"head_dim": "8"}, "head_dim"),
        ({"max_position_embeddings": None}, "max_position_embeddings"),
        ({"num_key_value_heads": 3}, "num_key_value_heads"),
    ],
)
def test_a_bad_or_unsupported_setting_is_named(folder, changes, message):
    (folder / "config.json").write_text(json.dumps(DESCRIPTION | changes))
    with pytest.raises(UserError, match=rf"config\.json: .*{message}"):
        load_model(folder, one_device())


@pytest.mark.parametrize("rope", [{"rope_theta": 5e6}, {"rope_parameters": {"rope_theta": 5e6}, "rope_scaling": None}])
def test_the_rope_base_is_read_in_either_spelling(rope):
    raw = {key: value for key, value in DESCRIPTION.items() if key != "rope_theta"}
    assert ModelConfig.from_huggingface(raw | rope).rope.theta == 5e6


def test_mimos_multi_token_head_is_left_out_and_that_is_said(tmp_path, caplog):
    save_model(tiny_model(model_type="mimo"), DESCRIPTION | {"model_type": "mimo"}, tmp_path)
    change_tensors(tmp_path, {"model.mtp_layers.0.input_proj.weight": np.zeros(3, np.float32)})
    with caplog.at_level("INFO", "jaxplay"):
        assert_same_weights(load_model(tmp_path, one_device()), tiny_model(model_type="mimo"))
    assert "multi-token prediction head (1 tensors" in caplog.text


@pytest.mark.parametrize("idle", [{"sliding_window": 2048}, {"sliding_window": 64, "max_window_layers": 2}])
def test_a_sliding_window_that_never_acts_is_accepted(idle):
    assert not any(ModelConfig.from_huggingface(DESCRIPTION | {"use_sliding_window": True} | idle).windowed)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_that_was_edited_on_windows_is_read(folder, encoding):
    (folder / "config.json").write_text(json.dumps(DESCRIPTION, indent=2), encoding, newline="\r\n")
    assert_same_weights(load_model(folder, one_device()), tiny_model())


def test_tensor_shards_must_divide_the_devices_and_the_key_value_heads(folder):
    with pytest.raises(UserError, match="8 devices"):
        make_mesh(tensor=3)
    with pytest.raises(UserError, match="2 key-value heads"):
        load_model(folder, make_mesh(tensor=4))


def test_a_mistyped_folder_is_not_taken_for_a_hub_name(tmp_path):
    with pytest.raises(UserError, match=re.escape(f"no model folder at {tmp_path}/absent")):
        find_model(f"{tmp_path}/absent")
