"""Nearest passages by cosine, in a FAISS index: exact for a small corpus, and compressed for a large one."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxplay.errors import UserError
from jaxplay.retrieval.embedders import Embedder
from jaxplay.retrieval.excerpts import sentences
from jaxplay.retrieval.passages import NOWHERE, Passage, Span

FILE = "vectors.faiss"
PARTS = "parts.npy"  # [vectors, 3]: the document of each, and the span of its body.
MAX_WHOLE_BYTES = 1024  # Of a document with one vector. An encoder reads little more, and blurs what it reads.
PART_BYTES = 512  # About what is shown of one hit.
MAX_EXACT = 100_000  # Vectors.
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
    if passages <= MAX_EXACT:
        return "Flat"
    return f"IVF{2 ** round(math.log2(2 * math.sqrt(passages)))},PQ{width // 4}np"


def build(
    folder: Path, documents: Sequence[str], advance: Callable[[float], None], embedder: Embedder, layout: str
) -> None:
    rows = ((place, *span) for place, text in enumerate(documents) for span in _split(text))
    np.save(folder / PARTS, parts := np.fromiter(rows, np.dtype((np.int32, 3))))
    faiss, width = require_faiss(), embedder.passages([""]).shape[1]
    layout = layout or default_layout(len(parts), width)
    try:
        # Between unit vectors, distance ranks as cosine does, and it suits k-means and residual codes better.
        index = faiss.index_factory(width, layout, faiss.METRIC_L2)
        if not index.is_trained:
            lists = faiss.try_extract_index_ivf(index)
            size = min(len(parts), TRAINING_POINTS * max(256, lists.nlist if lists else 0))
            sample = parts[sorted(random.Random(0).sample(range(len(parts)), size))]
            each = itertools.chain.from_iterable(_embed(documents, sample, embedder))
            index.train(np.fromiter(each, np.dtype((np.float32, width)), size))
        if layout == "Flat":  # Or it would grow by doubling, and hold two copies as it moves.
            index.codes.resize(len(parts) * index.code_size)
        for vectors in _embed(documents, parts, embedder):
            index.add(vectors)
            advance(len(vectors) * len(documents) / len(parts))
    except RuntimeError as error:
        raise UserError(f"Cannot build {layout!r} over {len(documents):,} passages: {error}") from error
    faiss.write_index(index, str(folder / FILE))


def _split(text: str) -> list[Span]:
    """Runs of whole sentences of the body. A short document stays whole."""
    if (size := len(text.encode())) <= MAX_WHOLE_BYTES:
        return [NOWHERE]
    longest, parts = PART_BYTES * len(text) // size, list[Span]()
    for start, end in sentences(Passage.parse("", text).body, longest):
        parts.append((parts.pop()[0] if parts and end - parts[-1][0] <= longest else start, end))
    return parts or [NOWHERE]


def _embed(documents: Sequence[str], parts: np.ndarray, embedder: Embedder) -> Iterator[np.ndarray]:
    """A chunk at a time. Each part of a document is embedded under its title."""
    for first in range(0, len(parts), CHUNK):
        texts = []
        for place, rows in itertools.groupby(parts[first : first + CHUNK].tolist(), lambda row: row[0]):
            passage = Passage.parse(place, whole := documents[place])
            title = f'"{passage.title[:PART_BYTES]}"\n' if passage.title else ""
            texts += [title + passage.body[start:end] if end else whole for _, start, end in rows]
        yield embedder.passages(texts)


class Dense:
    def __init__(self, folder: Path, embedder: Embedder) -> None:
        faiss = require_faiss()
        self._index, self._embedder = faiss.read_index(str(folder / FILE), faiss.IO_FLAG_MMAP_IFC), embedder
        if lists := faiss.try_extract_index_ivf(self._index):
            lists.nprobe = PROBES
        # Before format version 3, each document had one vector.
        self._parts = np.load(folder / PARTS, mmap_mode="r") if (folder / PARTS).exists() else None

    def __call__(self, queries: Sequence[str], k: int) -> list[dict[int, Span]]:
        return self._nearest(self._embedder.queries(queries), k, k)

    def _nearest(self, vectors: np.ndarray, k: int, depth: int) -> list[dict[int, Span]]:
        """Each document counts once, by its nearest part. If a few fill the first `depth`, the search goes deeper."""
        results = []
        for vector, row in zip(vectors, self._index.search(vectors, depth)[1], strict=True):
            found: dict[int, Span] = {}
            for i in row[row >= 0].tolist():
                place, start, end = (i, *NOWHERE) if self._parts is None else self._parts[i].tolist()
                if len(found) < k:
                    found.setdefault(place, (start, end))
            results += [found] if len(found) == k or row[-1] < 0 else self._nearest(vector[None], k, 16 * depth)
        return results
