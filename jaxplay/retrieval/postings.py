"""Builds a BM25 index in parts, and writes it as bm25s would. Only the vocabulary is ever in memory whole.

A posting is a term, a passage and the term's count there. They are dealt by term into buckets on disk, and each bucket
is then sorted and scored alone.
"""

import itertools
import tempfile
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec
import numpy as np

from jaxplay import progress
from jaxplay.errors import UserError
from jaxplay.retrieval.words import terms

K1, B = 1.5, 0.75
PART = 2**19  # Postings that are dealt together.
BUCKETS = 128


def build(folder: Path, documents: Iterable[str], advance: Callable[[int], None]) -> None:
    vocabulary, lengths = defaultdict[str, int](itertools.count().__next__), array("i")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        buckets, total = [Path(scratch, str(number)) for number in range(BUCKETS)], 0
        for postings in _parts(documents, vocabulary, lengths, advance):
            total, homes = total + len(postings), postings[:, 0] % BUCKETS
            for home in np.unique(homes):
                with buckets[home].open("ab") as file:
                    file.write(postings[homes == home].data)
        if not vocabulary:
            raise UserError("The corpus has no words to search for.")
        columns = _write_scores(folder, buckets[: len(vocabulary)], np.asarray(lengths), total)
    for term, column in zip(vocabulary, np.argsort(columns), strict=True):
        vocabulary[term] = int(column)
    (folder / "vocab.index.json").write_bytes(msgspec.json.encode(vocabulary))
    parameters = {"method": "lucene", "k1": K1, "b": B, "num_docs": len(lengths)}
    (folder / "params.index.json").write_bytes(msgspec.json.encode(parameters))


def idf(holders: np.ndarray, passages: int) -> np.ndarray:
    """Lucene's, from the number of passages that hold each term."""
    return np.log(1 + (passages - holders + 0.5) / (holders + 0.5)).astype(np.float32)


def _parts(
    documents: Iterable[str], vocabulary: dict[str, int], lengths: "array[int]", advance: Callable[[int], None]
) -> Iterator[np.ndarray]:  # [postings, 3] int32
    """Fills `vocabulary` and `lengths` as it goes."""
    ids, places, counts = part = array("i"), array("i"), array("i")
    for place, text in enumerate(documents):
        own = Counter(terms(text))
        ids.extend(map(vocabulary.__getitem__, own))
        places.extend([place] * len(own))
        counts.extend(own.values())
        lengths.append(own.total())
        advance(1)
        if len(ids) >= PART:
            yield np.column_stack(part)
            del ids[:], places[:], counts[:]
    yield np.column_stack(part)


def _write_scores(folder: Path, buckets: Iterable[Path], lengths: np.ndarray, total: int) -> np.ndarray:
    """Writes the sparse matrix of passages by terms, column after column. Returns the term of each column."""
    norms, columns, sizes = K1 * (1 - B + B * lengths / lengths.mean()), [], [np.zeros(1, np.int64)]
    with (folder / "data.csc.index.npy").open("wb") as scores, (folder / "indices.csc.index.npy").open("wb") as rows:
        for file, dtype in ((scores, "<f4"), (rows, "<i4")):
            np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": (total,)})
        for bucket in buckets:
            postings = np.fromfile(bucket, np.int32).reshape(-1, 3)
            bucket.unlink()
            progress.advance()
            ids, places, counts = postings[np.argsort(postings[:, 0], kind="stable")].T
            distinct, holders = np.unique(ids, return_counts=True)
            weights = np.repeat(idf(holders, len(lengths)), holders)
            scores.write((weights * (counts / (norms[places] + counts))).astype("<f4").data)
            rows.write(places.astype("<i4").data)
            columns.append(distinct)
            sizes.append(holders)
    np.save(folder / "indptr.csc.index.npy", np.concatenate(sizes).cumsum())
    return np.concatenate(columns)
