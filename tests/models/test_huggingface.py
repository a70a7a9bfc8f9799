import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

from jaxplay.devices.mesh import make_mesh
from jaxplay.errors import UserError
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


def test_a_tied_checkpoint_may_have_a_head_only_if_that_is_its_embedding(tmp_path):
    model = tiny_model(tie_word_embeddings=True)
    save_model(model, DESCRIPTION | {"tie_word_embeddings": True}, tmp_path)
    assert_same_weights(load_model(tmp_path, one_device()), model)
    change_tensors(tmp_path, {"lm_head.weight": (head := np.array(model.head))})
    assert_same_weights(load_model(tmp_path, one_device()), model)
    head[-1, -1] += 1e-4
    for other in (head, head[:-1], head.astype(np.int8)):
        change_tensors(tmp_path, {"lm_head.weight": other})
        with pytest.raises(UserError, match="lm_head"):
            load_model(tmp_path, one_device())


@pytest.mark.parametrize("stray", ["model.safetensors", "model-00001-of-00003.safetensors"])
def test_the_files_of_two_saves_are_refused_and_other_files_are_harmless(folder, stray):
    data = (folder / "model.safetensors").read_bytes()
    split_in_two(folder, np.float32)
    for name in ("consolidated.safetensors", "model.fp16.safetensors"):
        (folder / name).write_bytes(data)
    assert_same_weights(load_model(folder, one_device()), tiny_model())
    (folder / stray).write_bytes(data)
    with pytest.raises(UserError, match=f"no model.safetensors.index.json lists: {stray}"):
        load_model(folder, one_device())


def test_shards_without_their_index_are_not_passed_over(folder):
    (folder / "model-00001-of-00002.safetensors").touch()
    with pytest.raises(UserError, match="model-00001-of-00002"):
        load_model(folder, one_device())


def test_the_index_says_which_of_two_copies_of_a_tensor_counts(folder):
    split_in_two(folder, np.float32)
    first, last = (safetensors.numpy.load((folder / f"model-{i}.safetensors").read_bytes()) for i in range(2))
    safetensors.numpy.save_file({name: 0 * x for name, x in first.items()} | last, folder / "model-1.safetensors")
    assert_same_weights(load_model(folder, one_device()), tiny_model())


def test_an_adapter_is_refused_beside_the_weights_and_named_below_them(folder, caplog):
    (below := folder / "tuned[1]/last").mkdir(parents=True)
    (below / "adapter_config.json").write_text("{}")
    assert_same_weights(load_model(folder, one_device()), tiny_model())
    assert f"The PEFT adapter in {below} is not applied" in caplog.text
    (folder / "adapter_model.safetensors").touch()
    for path in (folder, below):
        with pytest.raises(UserError, match=r"holds a PEFT adapter \(adapter_"):
            load_model(path, one_device())


@pytest.mark.parametrize("width", [16, 32], ids=["gate_up_proj is square", "down_proj is square"])
def test_fused_experts_load_as_separate_ones_do(tmp_path, width):
    changes = EXPERTS | {"moe_intermediate_size": width}
    save_model(model := tiny_model(**changes), DESCRIPTION | changes, tmp_path)
    tensors = safetensors.numpy.load((tmp_path / "model.safetensors").read_bytes())
    fused = {}
    for stem in ("model.layers.0.mlp.experts", "model.layers.1.mlp.experts"):
        gate, up, down = (
            np.stack([tensors[f"{stem}.{i}.{part}_proj.weight"] for i in range(6)]) for part in ("gate", "up", "down")
        )
        fused |= {f"{stem}.gate_up_proj": np.concatenate([gate, up], 1), f"{stem}.down_proj": down}
    change_tensors(tmp_path, fused)
    with pytest.raises(UserError, match="twice"):
        load_model(tmp_path, one_device())
    change_tensors(tmp_path, {name: None for name in tensors if ".experts." in name})
    assert_same_weights(load_model(tmp_path, make_mesh(tensor=2)), model)
    change_tensors(tmp_path, {name: x.transpose(0, 2, 1).copy() for name, x in fused.items()})
    with pytest.raises(UserError, match="_proj has shape"):
        load_model(tmp_path, one_device())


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
