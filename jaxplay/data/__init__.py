"""Corpora, which ground a proposer's tasks, and files of questions or tasks. Nothing here imports JAX."""

from jaxplay.data.corpus import Corpus
from jaxplay.data.records import Record, read_records
from jaxplay.data.sources import open_corpus

__all__ = ["Corpus", "Record", "open_corpus", "read_records"]
