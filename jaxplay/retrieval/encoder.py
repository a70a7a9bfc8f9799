"""A BERT text encoder in JAX, with E5's pooling: the mean over tokens, at unit length."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxplay.data.corpus import encodable
from jaxplay.errors import UserError
from jaxplay.models.tensor_files import TensorFiles
from jaxplay.text.vocabulary import JsonVocabulary

SHORTEST = 32  # Texts are padded to this many tokens, or to a doubling of it.
Weights = dict[str, Any]


class Encoder:
    """A text's vector does not depend on the others in its call, since each length has one shape of batch."""

    def __init__(self, folder: epath.Path, devices: Sequence[Any], batch_tokens: int) -> None:
        """`batch_tokens` is for each of the `devices`."""
        try:
            self._vocabulary = JsonVocabulary((folder / "tokenizer.json").read_bytes(), ())
        except Exception as error:  # tokenizers raises nothing narrower.
            raise UserError(f"{folder} needs a sound tokenizer.json: {error}") from error
        self.config = config = read_bert_config(folder)
        self.width, self._longest = config["hidden_size"], config["max_position_embeddings"]
        self._ends = [self._vocabulary.controls[name] for name in ("[CLS]", "[SEP]")]
        mesh, self._batch_tokens = Mesh(np.array(devices), ("rows",)), batch_tokens
        self._by_row = NamedSharding(mesh, PartitionSpec("rows"))
        self._weights = jax.device_put(_read(folder, config["num_hidden_layers"]), NamedSharding(mesh, PartitionSpec()))
        self._encode = jax.jit(partial(_encode, heads=config["num_attention_heads"], eps=config["layer_norm_eps"]))

    def __call__(self, texts: Sequence[str], most_tokens: int) -> np.ndarray:  # [texts, width] float32
        limit, (first, last) = min(most_tokens, self._longest), self._ends
        rows = [[first, *self._vocabulary.encode(encodable(text))[: limit - 2], last] for text in texts]
        by_length = defaultdict(list)
        for i, row in enumerate(rows):
            by_length[min(self._longest, max(SHORTEST, 1 << (len(row) - 1).bit_length()))].append(i)
        batches = []
        for length, places in by_length.items():
            size = max(1, self._batch_tokens // length) * self._by_row.num_devices
            for start in range(0, len(places), size):
                ids, own = np.full((size, length), -1, np.int32), places[start : start + size]
                ids[:, 0] = first
                for slot, place in enumerate(own):
                    ids[slot, : len(rows[place])] = rows[place]
                batches.append((own, self._encode(self._weights, jax.device_put(ids, self._by_row))))
        vectors = np.empty((len(texts), self.width), np.float32)
        for own, result in batches:
            vectors[own] = np.asarray(result)[: len(own)]
        return vectors


def read_bert_config(folder: epath.Path) -> dict[str, Any]:
    try:
        config = json.loads((folder / "config.json").read_bytes())
        kind = config.get("model_type"), config.get("hidden_act"), config.get("position_embedding_type") or "absolute"
    except (OSError, ValueError, AttributeError) as error:
        raise UserError(f"{folder} needs a sound config.json: {error}") from error
    if kind != ("bert", "gelu", "absolute"):
        raise UserError(f"{folder} is not a plain BERT encoder, such as intfloat/e5-base-v2. It is {kind}.")
    return config


def encoder_bytes(config: dict[str, Any], batch_tokens: int) -> int:
    """On a device: the weights, and the main buffers of one batch. Sizes that a config leaves out are BERT's own."""
    width, inner = config["hidden_size"], config.get("intermediate_size", 4 * config["hidden_size"])
    positions = config.get("max_position_embeddings", 512)
    tables = (config.get("vocab_size", 30522) + positions + config.get("type_vocab_size", 2) + 2) * width
    layer = 4 * width * width + 2 * width * inner + inner + 9 * width
    batch = batch_tokens * (4 * width + max(inner, config["num_attention_heads"] * positions))
    return 4 * (tables + config["num_hidden_layers"] * layer + batch)


def _read(folder: epath.Path, layers: int) -> Weights:
    files = TensorFiles(folder, lambda name: name.removeprefix("bert."))

    def under(prefix: str) -> Weights:
        names = [name for name in files.shapes if name.startswith(prefix) and name.endswith((".weight", ".bias"))]
        if not names:
            raise UserError(f"{folder} has no tensors under {prefix}")
        return {name.removeprefix(prefix): files.read(name).astype(np.float32) for name in names}

    stacked = jax.tree.map(lambda *each: np.stack(each), *(under(f"encoder.layer.{i}.") for i in range(layers)))
    return {"embeddings": under("embeddings."), "layers": stacked}


def _encode(weights: Weights, ids: jax.Array, *, heads: int, eps: float) -> jax.Array:
    """`ids` is [B, T], with -1 for padding."""
    real, table = ids >= 0, weights["embeddings"]

    def norm(x: jax.Array, own: Weights, name: str) -> jax.Array:
        x -= x.mean(-1, keepdims=True)
        return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + eps) * own[f"{name}.weight"] + own[f"{name}.bias"]

    def layer(x: jax.Array, own: Weights) -> tuple[jax.Array, None]:
        def linear(x: jax.Array, name: str) -> jax.Array:
            return x @ own[f"{name}.weight"].T + own[f"{name}.bias"]

        q, k, v = (linear(x, f"attention.self.{n}").reshape(*ids.shape, heads, -1) for n in ("query", "key", "value"))
        mixed = jax.nn.dot_product_attention(q, k, v, mask=real[:, None, None, :]).reshape(x.shape)
        x = norm(x + linear(mixed, "attention.output.dense"), own, "attention.output.LayerNorm")
        hidden = jax.nn.gelu(linear(x, "intermediate.dense"), approximate=False)
        return norm(x + linear(hidden, "output.dense"), own, "output.LayerNorm"), None

    x = table["word_embeddings.weight"][jnp.maximum(ids, 0)] + table["token_type_embeddings.weight"][0]
    x = norm(x + table["position_embeddings.weight"][: ids.shape[1]], table, "LayerNorm")
    pooled = jnp.sum(jax.lax.scan(layer, x, weights["layers"])[0] * real[..., None], axis=1)
    return pooled / jnp.linalg.norm(pooled, axis=-1, keepdims=True)
