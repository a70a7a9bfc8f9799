"""Corpora: the documents that ground a proposer's tasks. Nothing here imports JAX."""

from jaxplay.data.corpus import Corpus
from jaxplay.data.sources import open_corpus

__all__ = ["Corpus", "open_corpus"]
