"""Measures retrieval, and prints one JSON line.

Run: python benchmarks/search.py recall --corpus CORPUS --questions FILE [--encoder intfloat/e5-small-v2]
     python benchmarks/search.py speed --folder DIR [--passages 1000000]

`recall` needs questions with a `passage_id`: their passage's place in the corpus. `speed` builds an index of generated
passages in DIR, unless one is there, and times it in a process that has built nothing. A build prints a line of its
own first, with its time and what it added to the peak of its process's resident memory.
"""

import argparse
import asyncio
import json
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxplay.data import open_corpus, read_records
from jaxplay.retrieval import Index, build_index
from jaxplay.retrieval.passages import PassageStore

VOCABULARY, PASSAGE_WORDS, QUERY_WORDS, QUERIES = 500_000, 100, 8, 500


def recall(args: argparse.Namespace) -> dict[str, float]:
    rows = read_records(
        args.questions, lambda row: (row.text("question"), row.text("passage_id")), "--questions", ["question"]
    )
    with tempfile.TemporaryDirectory() as folder, open_corpus(args.corpus) as corpus:
        build_index(corpus, Path(folder, "index"), encoder=args.encoder, layout=args.layout)
        found = asyncio.run(Index(Path(folder, "index")).search_all([question for question, _ in rows], 3))
    ids = [[passage.id for passage in passages] for passages in found]
    return {f"top_{k}": sum(row[1] in own[:k] for row, own in zip(rows, ids, strict=True)) / len(rows) for k in (1, 3)}


def generated(count: int, words: int, seed: int) -> Iterator[str]:
    """Words follow Zipf's law and none is a stop word, so the commonest are in nearly every passage."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        ranks = (VOCABULARY ** rng.random(words, np.float32)).astype(np.int32)
        yield " ".join(f"w{rank}" for rank in ranks.tolist())


def peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def build(args: argparse.Namespace) -> None:
    """The corpus is on disk, as for `jaxplay index`, so that making it leaves no peak for the build to hide under."""
    with tempfile.TemporaryDirectory() as scratch:
        PassageStore.write(Path(scratch), generated(args.passages, PASSAGE_WORDS, 0))
        before, started = peak_gb(), time.perf_counter()
        build_index(PassageStore(Path(scratch)), args.folder, encoder=args.encoder, layout=args.layout)
        print(json.dumps({"build_s": time.perf_counter() - started, "build_added_gb": peak_gb() - before}))


def speed(args: argparse.Namespace) -> dict[str, float]:
    if not Path(args.folder).exists():
        (builder := multiprocessing.get_context("spawn").Process(target=build, args=(args,))).start()
        builder.join()
    index = Index(args.folder)

    async def timed(query: str) -> float:
        started = time.perf_counter()
        await index.search(query, 3)
        return 1000 * (time.perf_counter() - started)

    async def one_by_one() -> list[float]:
        return [await timed(query) for query in generated(QUERIES + 1, QUERY_WORDS, 1)][1:]

    median, slow = np.percentile(asyncio.run(one_by_one()), (50, 99))
    disk = sum(file.stat().st_size for file in Path(args.folder).iterdir()) / 1e9
    return {
        "passages": len(index.documents),
        "median_ms": median,
        "p99_ms": slow,
        "peak_gb": peak_gb(),
        "disk_gb": disk,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("recall", "speed"))
    for name in ("corpus", "questions", "folder", "encoder", "layout"):
        parser.add_argument(f"--{name}", default="")
    parser.add_argument("--passages", type=int, default=1_000_000)
    args = parser.parse_args()
    if not (args.folder if args.what == "speed" else args.corpus and args.questions):
        parser.error("recall needs --corpus and --questions, and speed needs --folder")
    print(json.dumps({"recall": recall, "speed": speed}[args.what](args)))


if __name__ == "__main__":
    main()
