"""Text to unit vectors, for a dense index and for a skill bank."""

import zlib
from collections.abc import Hashable, Sequence
from typing import Protocol

import jax
import numpy as np

from jaxplay.models import find_model
from jaxplay.platforms import on_cpu
from jaxplay.retrieval.encoder import Encoder
from jaxplay.retrieval.words import Terms, terms

WORDS = "words"
QUERY_TOKENS, PASSAGE_TOKENS = 256, 512


class Embedder(Hashable, Protocol):
    """Both give [texts, width] in float32."""

    def queries(self, texts: Sequence[str]) -> np.ndarray: ...

    def passages(self, texts: Sequence[str]) -> np.ndarray: ...


def open_embedder(name: str, bulk: bool = False) -> Embedder:
    """An E5 model's name or folder, or "words". `bulk` work takes large batches, on all of this host's devices."""
    return WordEmbedder() if name == WORDS else E5(name, bulk)


class E5:
    def __init__(self, name: str, bulk: bool) -> None:
        tokens = (512 if bulk else 32) * (1 if on_cpu() else 64)
        self._encoder = Encoder(find_model(name), jax.local_devices()[: None if bulk else 1], tokens)

    def queries(self, texts: Sequence[str]) -> np.ndarray:
        return self._encoder([f"query: {text}" for text in texts], QUERY_TOKENS)

    def passages(self, texts: Sequence[str]) -> np.ndarray:
        return self._encoder([f"passage: {text}" for text in texts], PASSAGE_TOKENS)


class WordEmbedder:
    """Counts of hashed words. It needs no model, and knows no synonyms."""

    WIDTH = 1024

    def __init__(self, terms: Terms = terms) -> None:
        self._terms = terms

    def passages(self, texts: Sequence[str]) -> np.ndarray:
        vectors = np.zeros((len(texts), self.WIDTH), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            np.add.at(vector, [zlib.crc32(term.encode()) % self.WIDTH for term in self._terms(text, False) or [""]], 1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    queries = passages
