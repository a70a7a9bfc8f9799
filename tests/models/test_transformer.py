import jax
import numpy as np
import pytest
import safetensors.numpy

from jaxplay.devices.backend import Backend
from jaxplay.models import save_model
from jaxplay.models.attention import BLOCK, packed_attention
from jaxplay.models.layers import unembed
from tests.models.whole_row import log_softmax, row_logits
from tests.tiny import DESCRIPTION, tiny_model

FAMILIES = {
    "llama": {"model_type": "llama", "attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4},
    "qwen2": {"model_type": "qwen2", "tie_word_embeddings": True, "rope_theta": 1e6},
    "qwen3": {"head_dim": 16, "rms_norm_eps": 1e-2},
}


def numpy_logits(tensors, config, tokens):
    """A float64 forward pass from a checkpoint's tensors, one head at a time."""
    length, size = len(tokens), config["head_dim"]

    def linear(x, name):
        return x @ tensors[f"{name}.weight"].T + tensors.get(f"{name}.bias", 0)

    def norm(x, name):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + config.get("rms_norm_eps", 1e-6)) * tensors[name]

    def turn(x):
        angles = np.outer(np.arange(length), config["rope_theta"] ** (-np.arange(0, size, 2) / size))
        turned = (x[:, : size // 2] + 1j * x[:, size // 2 :]) * np.exp(1j * angles)
        return np.hstack([turned.real, turned.imag])

    x = tensors["model.embed_tokens.weight"][tokens].astype(np.float64)
    for layer in (f"model.layers.{i}" for i in range(config["num_hidden_layers"])):
        y = norm(x, f"{layer}.input_layernorm.weight")
        q, k, v = (linear(y, f"{layer}.self_attn.{p}_proj").reshape(length, -1, size) for p in "qkv")
        if config["model_type"] == "qwen3":
            q, k = norm(q, f"{layer}.self_attn.q_norm.weight"), norm(k, f"{layer}.self_attn.k_norm.weight")
        heads = []
        for head in range(q.shape[1]):
            shared = head * k.shape[1] // q.shape[1]
            scores = turn(q[:, head]) @ turn(k[:, shared]).T / np.sqrt(size)
            heads.append(np.exp(log_softmax(np.where(np.tri(length), scores, -np.inf))) @ v[:, shared])
        x = x + linear(np.hstack(heads), f"{layer}.self_attn.o_proj")
        y = norm(x, f"{layer}.post_attention_layernorm.weight")
        gate = linear(y, f"{layer}.mlp.gate_proj")
        x = x + linear(gate / (1 + np.exp(-gate)) * linear(y, f"{layer}.mlp.up_proj"), f"{layer}.mlp.down_proj")
    return linear(norm(x, "model.norm.weight"), "model.embed_tokens" if config["tie_word_embeddings"] else "lm_head")


@pytest.mark.parametrize(("family", "length"), [("llama", 40), ("qwen2", 40), ("qwen3", BLOCK + 41)])
def test_logits_match_a_numpy_forward_pass(family, length, tmp_path):
    rng, config = np.random.default_rng(0), DESCRIPTION | FAMILIES[family]
    model = tiny_model(**FAMILIES[family])
    model = jax.tree.map(lambda x: np.asarray(x) + 0.1 * rng.standard_normal(x.shape, np.float32), model)
    save_model(model, config, tmp_path)
    tokens = rng.integers(320, size=length)
    expected = numpy_logits(safetensors.numpy.load_file(tmp_path / "model.safetensors"), config, tokens)
    np.testing.assert_allclose(row_logits(model, tokens), expected, atol=2e-4)


def test_packed_completions_see_their_shared_prompt_and_nothing_else():
    model, tokens = tiny_model(), np.arange(10, 20)
    segments = np.array([[1, 1, 1, 2, 2, 3, 3, 4, 4, 4]])
    parents = np.array([[1, 1, 1, 1, 1, 1, 1, 4, 4, 4]])
    positions = np.array([[0, 1, 2, 3, 4, 3, 4, 0, 1, 2]])
    forward = jax.jit(
        lambda m: m(tokens[None], positions, packed_attention(segments, parents), Backend())[0] @ m.head.T
    )
    packed = np.asarray(forward(model))
    for columns in ([0, 1, 2, 3, 4], [0, 1, 2, 5, 6], [7, 8, 9]):
        np.testing.assert_allclose(packed[columns], row_logits(model, tokens[columns]), atol=2e-5)


def test_unembed_tempers_each_row_and_rules_out_spare_ids():
    rng = np.random.default_rng(0)
    hidden, head = rng.standard_normal((3, 4), np.float32), rng.standard_normal((7, 4), np.float32)
    logits = np.asarray(jax.jit(unembed, static_argnums=3)(hidden, head, np.array([0, 0.5, 2], np.float32), 5))
    np.testing.assert_allclose(logits[:, :5], hidden @ head[:5].T / [[1], [0.5], [2]], atol=1e-5)
    assert np.isneginf(logits[:, 5:]).all()
