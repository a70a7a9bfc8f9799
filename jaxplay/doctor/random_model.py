"""A checkpoint of random weights that takes seconds to write, whatever its size."""

import json
import math
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import tokenizers

from jaxplay.models import ModelConfig, Transformer
from jaxplay.models.huggingface import all_tensors
from jaxplay.models.transformer import is_matrix

PERIOD = 4_194_301  # Random values, which then repeat. It is prime, so that no two rows of a matrix are the same.


def description(model: ModelConfig) -> dict[str, Any]:
    """The `config.json` of a model with these sizes. All else is the default of its family."""
    return {
        "model_type": model.family,
        "vocab_size": model.vocab_size,
        "hidden_size": model.width,
        "moe_intermediate_size" if model.experts else "intermediate_size": model.mlp_width,
        "num_hidden_layers": model.layers,
        "num_attention_heads": model.heads,
        "num_key_value_heads": model.kv_heads,
        "head_dim": model.head_dim,
        "max_position_embeddings": model.max_positions,
        "tie_word_embeddings": model.tied,
        "num_experts": model.experts,
        "num_experts_per_tok": model.active_experts,
        "norm_topk_prob": model.normalize_gates,
    }


def write_random_model(model: ModelConfig, folder: Path) -> None:
    """With random matrices, unit norms, zero biases and a token for every id.

    The tensors overlap in the file, which is thus about as large as the largest. Only jaxplay's reader allows that.
    """
    shapes = {name: leaf.shape[len(at) :] for name, leaf, at in all_tensors(Transformer(model))}
    rng, vector = np.random.default_rng(0), max(shape[0] for shape in shapes.values() if len(shape) == 1)
    entries = {}
    for name, shape in shapes.items():
        first = 2 * vector + int(rng.integers(PERIOD)) if is_matrix(name) else vector * name.endswith("weight")
        entries[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [2 * first, 2 * (first + math.prod(shape))]}
    header, noise = json.dumps(entries).encode(), (0.02 * rng.standard_normal(PERIOD)).astype(jnp.bfloat16).tobytes()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.write(np.repeat([0, 1 - model.norm_offset], vector).astype(jnp.bfloat16).tobytes())
        file.writelines([noise] * (2 + max(map(math.prod, shapes.values())) // PERIOD))
    words = tokenizers.models.WordLevel({f"<{i}>": i for i in range(model.vocab_size)}, unk_token="<0>")
    (folder / "tokenizer.json").write_text(tokenizers.Tokenizer(words).to_str())
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<1>"}))
    (folder / "config.json").write_text(json.dumps(description(model)))
