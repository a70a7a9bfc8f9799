"""Tiny random checkpoints of every family, written by transformers."""

import json

import numpy as np
import safetensors.numpy

SIZES = {
    "vocab_size": 256,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "eos_token_id": None,
}
YARN = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 128}
LLAMA3 = YARN | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
EXPERTS = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 24, "head_dim": 32}
GEMMA = {"head_dim": 32, "sliding_window": 40, "sliding_window_pattern": 3, "query_pre_attn_scalar": 24}
# A new family is one more row: its model type, and the settings that set it apart.
FAMILIES = {
    "llama": ("llama", {"rope_theta": 5e5, "rms_norm_eps": 1e-5}),
    "llama-biased": ("llama", {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4}),
    "llama3.1": ("llama", {"rope_theta": 5e5, "rope_scaling": LLAMA3}),
    "qwen2.5": ("qwen2", {"rope_theta": 1e6, "tie_word_embeddings": True}),
    "qwen3": ("qwen3", {"rope_theta": 5e6, "head_dim": 32}),
    "qwen3-tied": ("qwen3", {"rope_theta": 1e6, "head_dim": 8, "tie_word_embeddings": True, "attention_bias": True}),
    "qwen3-yarn": ("qwen3", {"rope_theta": 1e6, "head_dim": 32, "rope_scaling": YARN}),
    "qwen3-moe": ("qwen3_moe", EXPERTS | {"rope_theta": 1e7, "norm_topk_prob": True}),
    "qwen3-moe-raw-gates": ("qwen3_moe", EXPERTS),
    "olmo3": ("olmo3", {"sliding_window": 40, "rope_scaling": YARN | {"attention_factor": 1.1, "beta_fast": 8.0}}),
    "gemma3": ("gemma3_text", GEMMA | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}}),
    "gemma3-with-vision": ("gemma3", GEMMA),
    "mimo": ("qwen2", {"rope_theta": 6.4e5}),
}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}


def write_family(family, folder, **changes):
    """Returns transformers' own model."""
    import torch
    import transformers

    model_type, settings = FAMILIES[family]
    settings = json.loads(json.dumps(SIZES | settings | changes))  # transformers writes into what it is given.
    if model_type == "gemma3":
        settings = {"text_config": settings, "vision_config": VISION, "eos_token_id": None}
    torch.manual_seed(0)
    oracle = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(model_type, **settings))
    for name, parameter in oracle.named_parameters():  # Zero biases and unit norms would hide a forgotten one.
        unit = name.endswith("norm.weight") and "gemma" not in model_type
        torch.nn.init.normal_(parameter, mean=float(unit), std=0.2 if parameter.ndim == 1 else 0.15)
    if "gemma" in model_type:  # Scaled up, its embedding would drown the layers, and every reply would be one token.
        oracle.get_input_embeddings().weight.data /= 8
    oracle.save_pretrained(folder, max_shard_size="200KB")
    if family == "mimo":
        _add_a_multi_token_head(folder)
    return oracle.eval()


def _add_a_multi_token_head(folder):
    def edit(name, change):
        (folder / name).write_text(json.dumps(change(json.loads((folder / name).read_text()))))

    head = {f"model.mtp_layers.0.{name}.weight": np.ones((64, 128), np.float32) for name in ("input_proj", "norm")}
    safetensors.numpy.save_file(head, folder / "mtp.safetensors")
    files = dict.fromkeys(head, "mtp.safetensors")
    edit("model.safetensors.index.json", lambda index: index | {"weight_map": index["weight_map"] | files})
    mimo = {"model_type": "mimo", "architectures": ["MiMoForCausalLM"], "auto_map": {"AutoConfig": "missing.Config"}}
    edit("config.json", lambda config: config | mimo | {"num_nextn_predict_layers": 1})


def oracle_logits(oracle, tokens):
    import torch

    with torch.no_grad():
        return oracle(torch.tensor([tokens])).logits[0].numpy()
