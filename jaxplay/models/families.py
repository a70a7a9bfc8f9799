"""What each `model_type` implies beyond its `config.json`. Families differ here and nowhere else."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple


class Norms(NamedTuple):
    """The checkpoint's name for each of a block's norms, or None where it has none."""

    before_attention: str | None = "input_layernorm"
    after_attention: str | None = None
    before_mlp: str | None = "post_attention_layernorm"
    after_mlp: str | None = None


@dataclass(frozen=True)
class Family:
    defaults: Mapping[str, Any]  # For keys that a config leaves out, as transformers fills them in.
    fixed: Mapping[str, Any] = field(default_factory=dict)  # Keys that transformers ignores for this family.
    norms: Norms = field(default_factory=Norms)
    qk_norm: Literal["head", "all"] | None = None  # Over each head, or over the whole projection.
    qkv_bias: bool = False  # Whatever `attention_bias` says.
    experts: bool = False
    full_every: int = 0  # Every so many layers see the whole context, and the others a window. 0: all see it.
    gemma: bool = False  # Norms scale by 1 + weight, embeddings by the root of the width, queries by a setting.
    skipped: Mapping[str, str] = field(default_factory=dict)  # What is not imported, by its tensors' prefix.


_QWEN = {"max_position_embeddings": 32768}
_NO_MLP_BIAS = {"mlp_bias": False}
_QWEN2 = _NO_MLP_BIAS | {"attention_bias": False}

FAMILIES = {
    "llama": Family({"max_position_embeddings": 2048}),
    "qwen2": Family(_QWEN, _QWEN2, qkv_bias=True),
    "mimo": Family(_QWEN, _QWEN2, qkv_bias=True, skipped={"model.mtp_layers.": "multi-token prediction head"}),
    "qwen3": Family(_QWEN | {"head_dim": 128}, _NO_MLP_BIAS, qk_norm="head"),
    "qwen3_moe": Family(_QWEN, _NO_MLP_BIAS, qk_norm="head", experts=True),
    "olmo3": Family(
        {"max_position_embeddings": 2048, "rope_theta": 5e5, "rms_norm_eps": 1e-5, "sliding_window": 4096},
        _NO_MLP_BIAS,
        Norms(None, "post_attention_layernorm", None, "post_feedforward_layernorm"),
        qk_norm="all",
        full_every=4,
    ),
    "gemma3_text": Family(
        {
            "vocab_size": 262208,
            "num_attention_heads": 8,
            "num_key_value_heads": 4,
            "head_dim": 256,
            "max_position_embeddings": 131072,
            "rope_theta": 1e6,
            "rope_local_base_freq": 1e4,
            "sliding_window": 4096,
            "query_pre_attn_scalar": 256,
            "tie_word_embeddings": True,
        },
        _NO_MLP_BIAS,
        Norms("input_layernorm", "post_attention_layernorm", "pre_feedforward_layernorm", "post_feedforward_layernorm"),
        qk_norm="head",
        full_every=6,
        gemma=True,
        skipped={"vision_tower.": "vision encoder", "multi_modal_projector.": "vision encoder"},
    ),
}


def text_config(raw: Mapping[str, Any]) -> dict[str, Any]:
    """The language model's own config. Gemma 3 from 4B up wraps it, beside a vision encoder's."""
    if raw.get("model_type") != "gemma3":
        return dict(raw)
    shared = {key: raw[key] for key in ("eos_token_id", "quantization_config", "tie_word_embeddings") if key in raw}
    return {**raw.get("text_config", {}), **shared, "model_type": "gemma3_text", "architectures": ["Gemma3ForCausalLM"]}


def text_name(tensor: str) -> str:
    """A tensor's name without the wrapper's prefix, in either of its layouts."""
    if tensor.startswith(("model.vision_tower.", "model.multi_modal_projector.")):
        return tensor.removeprefix("model.")
    return tensor.removeprefix("language_model.").replace("model.language_model.", "model.", 1)
