"""Writes a large corpus, opens it, draws from it, and prints the time and the peak memory as one JSON line.

Run: python benchmarks/corpus.py FILE --gigabytes 10      (FILE ends in .jsonl, .jsonl.gz or .csv, and is removed)
"""

import argparse
import gzip
import json
import random
import resource
import time
from pathlib import Path

from jaxplay.data import open_corpus

WORDS = "the quick brown fox jumps over the lazy dog " * 45


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--gigabytes", type=float, default=10)
    args = parser.parse_args()
    count, table = int(args.gigabytes * 1e9 / len(WORDS)), args.file.suffix == ".csv"
    with gzip.open(args.file, "xt", 1) if args.file.suffix == ".gz" else args.file.open("x") as file:
        file.write("text\n" * table)
        file.writelines(f"{i} {WORDS}\n" if table else f'{{"text": "{i} {WORDS}"}}\n' for i in range(count))
    started = time.perf_counter()
    try:
        with open_corpus(args.file) as corpus:
            seconds = time.perf_counter() - started
            assert all(corpus[i] == f"{i} {WORDS}" for i in random.sample(range(count), min(count, 1000)))
    finally:
        args.file.unlink()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(json.dumps({"documents": count, "open_s": seconds, "peak_mb": peak}))


if __name__ == "__main__":
    main()
