"""A model's shape, read from a Hugging Face `config.json`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from jaxplay.errors import UserError
from jaxplay.models.families import FAMILIES, Family, Norms, text_config
from jaxplay.models.rope import Rope

ONLY: dict[str, tuple[Any, ...]] = {  # Settings of which only these values are built.
    "quantization_config": (None,),
    "use_bidirectional_attention": (False, None),
    "attn_logit_softcapping": (None,),
    "final_logit_softcapping": (None,),
    "clip_qkv": (None,),
    "dual_chunk_attention_config": (None,),
    "decoder_sparse_step": (1,),
    "mlp_only_layers": ([], None),
    "partial_rotary_factor": (1, None),
}
FULL, WINDOWED = "full_attention", "sliding_attention"


@dataclass(frozen=True)
class ModelConfig:
    family: str
    vocab_size: int
    width: int
    mlp_width: int  # Of one expert, where there are experts.
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    max_positions: int
    rope: Rope
    norm_eps: float
    tied: bool
    qkv_bias: bool
    out_bias: bool
    mlp_bias: bool
    qk_norm: Literal["head", "all"] | None
    norms: Norms
    norm_offset: float
    activation: str
    embed_scale: float
    query_scale: float
    windowed: tuple[bool, ...]  # By layer.
    window: int  # Tokens that a windowed layer sees, its own included.
    window_rope: Rope
    experts: int  # 0 in a dense model.
    active_experts: int
    normalize_gates: bool

    @classmethod
    def from_huggingface(cls, raw: Mapping[str, Any]) -> "ModelConfig":
        raw = text_config(raw)
        _require("model_type", raw.get("model_type"), tuple(FAMILIES))
        family = FAMILIES[raw["model_type"]]
        raw = {"rms_norm_eps": 1e-6, "rope_theta": 1e4, **family.defaults, **raw, **family.fixed}
        for key in ONLY.keys() & raw.keys():
            _require(key, raw[key], ONLY[key])
        key, usual = ("hidden_activation", "gelu_pytorch_tanh") if family.gemma else ("hidden_act", "silu")
        _require(key, raw.get(key, usual), ("silu", "gelu_pytorch_tanh"))
        width, heads = _size(raw, "hidden_size"), _size(raw, "num_attention_heads")
        kv_heads = _size(raw, "num_key_value_heads", derived=heads)
        if heads % kv_heads:
            raise UserError(f"num_key_value_heads={kv_heads} does not divide num_attention_heads={heads}.")
        head_dim, windowed = _size(raw, "head_dim", derived=width // heads), _windowed(raw, family)
        experts = _size(raw, "num_experts", derived=raw.get("num_local_experts")) if family.experts else 0
        active = _size(raw, "num_experts_per_tok") if experts else 1
        if 0 < experts < active:
            raise UserError(f"num_experts_per_tok={active} is more than the {experts} experts.")
        rope, positions = _rope(raw, FULL), _size(raw, "max_position_embeddings")
        return cls(
            family=raw["model_type"],
            vocab_size=_size(raw, "vocab_size"),
            width=width,
            mlp_width=_size(raw, "moe_intermediate_size" if experts else "intermediate_size"),
            layers=len(windowed),
            heads=heads,
            kv_heads=kv_heads,
            head_dim=head_dim,
            # Qwen's way to turn YaRN on leaves max_position_embeddings as it was.
            max_positions=max(positions, int(rope.factor * rope.trained_positions) if rope.kind == "yarn" else 0),
            rope=rope,
            norm_eps=_number(raw, "rms_norm_eps"),
            tied=raw.get("tie_word_embeddings", False),
            qkv_bias=family.qkv_bias or raw.get("attention_bias", False),
            out_bias=raw.get("attention_bias", False),
            mlp_bias=raw.get("mlp_bias", False),
            qk_norm=family.qk_norm,
            norms=family.norms,
            norm_offset=float(family.gemma),
            activation=raw.get(key, usual),
            embed_scale=width**0.5 if family.gemma else 1.0,
            query_scale=(_number(raw, "query_pre_attn_scalar") if family.gemma else head_dim) ** -0.5,
            windowed=windowed,
            window=_size(raw, "sliding_window") if any(windowed) else 0,
            window_rope=_rope(raw, WINDOWED) if any(windowed) else rope,
            experts=experts,
            active_experts=active,
            normalize_gates=bool(experts and raw.get("norm_topk_prob")),
        )

    def flops(self, tokens: int, keys_seen: int, logits: int) -> int:
        """Of a forward pass over `tokens` that attend to `keys_seen` keys in all, with logits for some of them."""
        attended, mlp = self.heads * self.head_dim, 3 * self.active_experts * self.mlp_width + self.experts
        layer = self.width * (2 * attended + 2 * self.kv_heads * self.head_dim + mlp)
        keys = sum(min(keys_seen, tokens * self.window) if windowed else keys_seen for windowed in self.windowed)
        return 2 * (self.layers * tokens * layer + 2 * keys * attended + logits * self.width * self.vocab_size)

    @property
    def kept_activations(self) -> int:
        """Values that a token leaves for the backward pass when layers are not recomputed."""
        return self.layers * 2 * (self.width + (self.heads + self.kv_heads) * self.head_dim + self.mlp_width)

    @property
    def most_tensor_shards(self) -> int:
        return math.gcd(self.kv_heads, self.experts)

    def check_context(self, tokens: int) -> None:
        if tokens > self.max_positions:
            raise UserError(f"sampler.max_context={tokens:,} is past the model's {self.max_positions:,} positions.")

    def check_tensor_shards(self, shards: int) -> None:
        if self.most_tensor_shards % shards:
            parts = f"{self.kv_heads} key-value heads" + (f" and {self.experts} experts" if self.experts else "")
            raise UserError(f"mesh.tensor={shards} does not divide the model's {parts}. Choose a divisor.")

    def samples_on(self, shards: int) -> bool:
        """Whether a copy can span so many devices. Each of them may have a key-value head that others have too."""
        return not (self.heads % shards or self.experts % shards or (self.kv_heads % shards and shards % self.kv_heads))

    def kv_heads_on_one_of(self, shards: int) -> int:
        return max(1, self.kv_heads // shards)


def _windowed(raw: Mapping[str, Any], family: Family) -> tuple[bool, ...]:
    layers, kinds = _size(raw, "num_hidden_layers"), raw.get("layer_types")
    narrow = (raw.get("sliding_window", 4096) or math.inf) < _size(raw, "max_position_embeddings")
    if raw.get("use_sliding_window") and narrow and (family.experts or raw.get("max_window_layers", 0) < layers):
        raise UserError("use_sliding_window=True is not supported, unless the window covers the whole context.")
    if kinds is None:
        every = _size(raw, "sliding_window_pattern", derived=family.full_every) if family.full_every else 1
        return tuple((i + 1) % every != 0 for i in range(layers))
    if len(kinds) != layers:
        raise UserError(f"layer_types has {len(kinds)} entries, but num_hidden_layers is {layers}.")
    for kind in kinds:
        _require("layer_types", kind, (FULL, WINDOWED) if family.full_every else (FULL,))
    return tuple(kind == WINDOWED for kind in kinds)


def _rope(raw: Mapping[str, Any], layer_type: str) -> Rope:
    """transformers 5 writes `rope_parameters`, perhaps by layer type, and 4 wrote `rope_theta` and `rope_scaling`."""
    new = raw.get("rope_parameters") or {}
    given = {"rope_theta": raw["rope_theta"], **new.get(layer_type, {} if FULL in new else new)}
    if layer_type == FULL:
        given |= raw.get("rope_scaling") or {}
    elif WINDOWED not in new:  # Windowed layers are never scaled.
        given = {"rope_theta": raw.get("rope_local_base_freq", given["rope_theta"])}
    kind = (raw.get("rope_scaling") or {}).get("type") if layer_type == FULL else None
    kind = kind or given.get("rope_type", given.get("type", "default"))
    _require("rope_type", kind, ("default", "linear", "llama3", "yarn"))
    _require("partial_rotary_factor", given.get("partial_rotary_factor"), ONLY["partial_rotary_factor"])
    theta = _number(given, "rope_theta")
    if kind in ("default", "linear"):
        return Rope(theta, kind, _number(given, "factor") if kind == "linear" else 1.0)
    factor = _number(given, "factor")
    trained = _size(given, "original_max_position_embeddings", derived=raw["max_position_embeddings"])
    if kind == "llama3":
        return Rope(theta, kind, factor, trained, _number(given, "low_freq_factor"), _number(given, "high_freq_factor"))
    _require("mscale", given.get("mscale") and given.get("mscale_all_dim"), (None, 0))
    _require("truncate", given.get("truncate", True), (True,))
    slow, fast = _number(given, "beta_slow", 1), _number(given, "beta_fast", 32)
    gain = _number(given, "attention_factor", 1 + 0.1 * math.log(max(1, factor)))
    return Rope(theta, kind, factor, trained, slow, fast, gain)


def _size(raw: Mapping[str, Any], key: str, derived: int | None = None) -> int:
    value = derived if raw.get(key) is None else raw[key]
    if not isinstance(value, int) or value < 1:
        raise UserError(f"{key} must be a positive integer, but it is {value!r}.")
    return value


def _number(raw: Mapping[str, Any], key: str, default: float | None = None) -> float:
    value = default if raw.get(key) is None else raw[key]
    if not isinstance(value, int | float) or not 0 < value < math.inf:
        raise UserError(f"{key} must be a positive number, but it is {value!r}.")
    return float(value)


def _require(key: str, value: Any, supported: tuple[Any, ...]) -> None:
    if value not in supported:
        raise UserError(f"{key}={value!r} is not supported. Supported: {', '.join(map(repr, supported))}.")
