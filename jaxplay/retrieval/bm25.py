"""Searches a BM25 index with bm25s, over the terms of `words`."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxplay.retrieval.passages import NOWHERE, Span
from jaxplay.retrieval.words import Terms


class Bm25:
    def __init__(self, folder: Path, terms: Terms) -> None:
        import bm25s  # This starts JAX's backend, which must wait until the hosts have joined.

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # It sets itself to DEBUG.
        self._terms = terms
        self._index = bm25s.BM25.load(folder, mmap=True, show_progress=False)

    def __call__(self, queries: Sequence[str], k: int) -> list[dict[int, Span]]:
        return [dict.fromkeys(self._best(query, k), NOWHERE) for query in queries]

    def _best(self, query: str, k: int) -> list[int]:
        """Ties go to the earlier passage, and one that shares no term with the query is never found."""
        scores = self._index.get_scores_from_ids(self._index.get_tokens_ids(self._terms(query, True)))
        # The k-th best of a sample bounds the k-th best of all, and so spares a partition of millions of scores.
        sample = np.sort(scores[:: max(1, len(scores) // 10_000)])
        floor = sample[-k] if len(sample) >= k else 0
        found = np.flatnonzero(scores >= floor if floor else scores)
        if len(found) > k:
            found = found[scores[found] >= np.partition(scores[found], -k)[-k]]
        return found[np.argsort(-scores[found], kind="stable")[:k]].tolist()
