"""A model's shape, read from a Hugging Face `config.json`. Families differ here and nowhere else."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jaxplay.errors import UserError

FAMILIES = ("llama", "qwen2", "qwen3")


@dataclass(frozen=True)
class ModelConfig:
    vocab_size: int
    width: int
    mlp_width: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    max_positions: int
    rope_theta: float
    norm_eps: float
    tied: bool
    qkv_bias: bool
    out_bias: bool
    mlp_bias: bool
    qk_norm: bool

    @classmethod
    def from_huggingface(cls, raw: Mapping[str, Any]) -> "ModelConfig":
        """Where a key is absent, the default is the one that transformers gives the family."""
        family = raw.get("model_type")
        if family not in FAMILIES:
            raise UserError(f"model_type={family!r} is not supported. Supported: {', '.join(FAMILIES)}.")
        rope = {
            "rope_theta": raw.get("rope_theta", 1e4),
            **(raw.get("rope_scaling") or raw.get("rope_parameters") or {}),
        }
        _require("rope_type", rope.get("rope_type", rope.get("type", "default")), "default")
        _require("partial_rotary_factor", rope.get("partial_rotary_factor", raw.get("partial_rotary_factor", 1)), 1)
        _require("hidden_act", raw.get("hidden_act", "silu"), "silu")
        _require("use_sliding_window", bool(raw.get("use_sliding_window")), False)
        _require("quantization_config", raw.get("quantization_config"), None)
        width, heads = _size(raw, "hidden_size"), _size(raw, "num_attention_heads")
        kv_heads = _size(raw, "num_key_value_heads", derived=heads)
        if heads % kv_heads:
            raise UserError(f"num_key_value_heads={kv_heads} does not divide num_attention_heads={heads}.")
        defaults = {"max_position_embeddings": 2048 if family == "llama" else 32768, "rms_norm_eps": 1e-6}
        raw = {**defaults, **raw}
        return cls(
            vocab_size=_size(raw, "vocab_size"),
            width=width,
            mlp_width=_size(raw, "intermediate_size"),
            layers=_size(raw, "num_hidden_layers"),
            heads=heads,
            kv_heads=kv_heads,
            head_dim=_size(raw, "head_dim", derived=128 if family == "qwen3" else width // heads),
            max_positions=_size(raw, "max_position_embeddings"),
            rope_theta=_number(rope, "rope_theta"),
            norm_eps=_number(raw, "rms_norm_eps"),
            tied=raw.get("tie_word_embeddings", False),
            qkv_bias=family == "qwen2" or raw.get("attention_bias", False),
            out_bias=family != "qwen2" and raw.get("attention_bias", False),
            mlp_bias=family == "llama" and raw.get("mlp_bias", False),
            qk_norm=family == "qwen3",
        )

    def flops(self, tokens: int, keys_seen: int, logits: int) -> int:
        """Of a forward pass over `tokens` that attend to `keys_seen` keys in all, with logits for some of them."""
        attended = self.heads * self.head_dim
        layer = self.width * (2 * attended + 2 * self.kv_heads * self.head_dim + 3 * self.mlp_width)
        return 2 * (self.layers * (tokens * layer + 2 * keys_seen * attended) + logits * self.width * self.vocab_size)

    @property
    def kept_activations(self) -> int:
        """Values that a token leaves for the backward pass when layers are not recomputed."""
        return self.layers * (2 * self.width + (self.heads + 2 * self.kv_heads) * self.head_dim + 2 * self.mlp_width)

    def check_tensor_shards(self, shards: int) -> None:
        if self.kv_heads % shards:
            raise UserError(
                f"mesh.tensor={shards} does not divide the model's {self.kv_heads} key-value heads. Choose a divisor."
            )


def _size(raw: Mapping[str, Any], key: str, derived: int | None = None) -> int:
    value = derived if raw.get(key) is None else raw[key]
    if not isinstance(value, int) or value < 1:
        raise UserError(f"{key} must be a positive integer, but it is {value!r}.")
    return value


def _number(raw: Mapping[str, Any], key: str) -> float:
    value = raw[key]
    if not isinstance(value, int | float) or not value > 0:
        raise UserError(f"{key} must be a positive number, but it is {value!r}.")
    return float(value)


def _require(key: str, value: Any, supported: Any) -> None:
    if value != supported:
        raise UserError(f"{key}={value!r} is not supported; only {supported!r} is.")
