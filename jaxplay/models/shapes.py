"""The sizes of the papers' models, so that a run can be planned offline. Training reads the checkpoint's own config."""

from typing import Any

from jaxplay.models.config import ModelConfig


def shape(model_type: str, *sizes: int, **others: Any) -> ModelConfig:
    keys = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
    raw = dict(zip((*keys, "num_key_value_heads", "max_position_embeddings"), sizes, strict=True))
    return ModelConfig.from_huggingface({"model_type": model_type, "head_dim": 128, **raw, **others})


_EXPERTS = {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768, "norm_topk_prob": True}

SHAPES = {
    "Qwen/Qwen3-4B": shape("qwen3", 151936, 2560, 9728, 36, 32, 8, 40960, tie_word_embeddings=True),
    "Qwen/Qwen3-4B-Base": shape("qwen3", 151936, 2560, 9728, 36, 32, 8, 32768, tie_word_embeddings=True),
    "Qwen/Qwen3-4B-Instruct-2507": shape("qwen3", 151936, 2560, 9728, 36, 32, 8, 262144, tie_word_embeddings=True),
    "Qwen/Qwen3-8B": shape("qwen3", 151936, 4096, 12288, 36, 32, 8, 40960),
    "Qwen/Qwen3-8B-Base": shape("qwen3", 151936, 4096, 12288, 36, 32, 8, 32768),
    "Qwen/Qwen3-30B-A3B": shape("qwen3_moe", 151936, 2048, 6144, 48, 32, 4, 40960, **_EXPERTS),
    "Qwen/Qwen3-30B-A3B-Instruct-2507": shape("qwen3_moe", 151936, 2048, 6144, 48, 32, 4, 262144, **_EXPERTS),
    "Qwen/Qwen2.5-7B": shape("qwen2", 152064, 3584, 18944, 28, 28, 4, 131072),
    "Qwen/Qwen2.5-7B-Instruct": shape("qwen2", 152064, 3584, 18944, 28, 28, 4, 32768),
    "Qwen/Qwen2.5-32B-Instruct": shape("qwen2", 152064, 5120, 27648, 64, 40, 8, 32768),
    "meta-llama/Llama-3.1-8B": shape("llama", 128256, 4096, 14336, 32, 32, 8, 131072),
    "meta-llama/Llama-3.1-8B-Instruct": shape("llama", 128256, 4096, 14336, 32, 32, 8, 131072),
    "allenai/Olmo-3-7B-Instruct": shape("olmo3", 100278, 4096, 11008, 32, 32, 32, 65536),
    "XiaomiMiMo/MiMo-7B-Base": shape("mimo", 151680, 4096, 11008, 36, 32, 8, 32768),
}
SHAPES["PeterJinGo/SearchR1-nq_hotpotqa_train-qwen2.5-7b-em-ppo"] = SHAPES["Qwen/Qwen2.5-7B"]
