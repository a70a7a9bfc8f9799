"""Nearest passages by cosine, in a FAISS index: exact for a small corpus, and compressed for a large one."""

import math
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from jaxplay.errors import UserError
from jaxplay.retrieval.embedders import Embedder

FILE = "vectors.faiss"
MOST_EXACT = 100_000  # Passages.
CHUNK = 4096  # Passages that are embedded together.
TRAINING_POINTS = 40  # For each centroid. FAISS asks for 39.
PROBES = 64  # Lists that a search of a compressed index reads.


def require_faiss() -> Any:
    try:
        import faiss
    except ImportError:
        raise UserError("A dense index needs FAISS. Install jaxplay with its extra: pip install '.[dense]'") from None
    return faiss


def default_layout(passages: int, width: int) -> str:
    """As FAISS's index factory spells it. Compression leaves a byte for every 4 dimensions."""
    if passages <= MOST_EXACT:
        return "Flat"
    return f"IVF{2 ** round(math.log2(2 * math.sqrt(passages)))},PQ{width // 4}np"


def build(
    folder: Path, documents: Sequence[str], advance: Callable[[int], None], embedder: Embedder, layout: str
) -> None:
    faiss, width = require_faiss(), embedder.passages([documents[0]]).shape[1]
    layout = layout or default_layout(len(documents), width)
    try:
        # Between unit vectors, distance ranks as cosine does, and it suits k-means and residual codes better.
        index = faiss.index_factory(width, layout, faiss.METRIC_L2)
        if not index.is_trained:
            lists = faiss.try_extract_index_ivf(index)
            size = min(len(documents), TRAINING_POINTS * max(256, lists.nlist if lists else 0))
            places = sorted(random.Random(0).sample(range(len(documents)), size))
            index.train(embedder.passages([documents[i] for i in places]))
        for start in range(0, len(documents), CHUNK):
            index.add(vectors := embedder.passages(documents[start : start + CHUNK]))
            advance(len(vectors))
    except RuntimeError as error:
        raise UserError(f"Cannot build {layout!r} over {len(documents):,} passages: {error}") from error
    faiss.write_index(index, str(folder / FILE))


class Dense:
    def __init__(self, folder: Path, embedder: Embedder) -> None:
        faiss = require_faiss()
        self._index, self._embedder = faiss.read_index(str(folder / FILE), faiss.IO_FLAG_MMAP_IFC), embedder
        if lists := faiss.try_extract_index_ivf(self._index):
            lists.nprobe = PROBES

    def __call__(self, queries: Sequence[str], k: int) -> list[list[int]]:
        _, found = self._index.search(self._embedder.queries(queries), k)
        return [[i for i in row if i >= 0] for row in found.tolist()]
