"""Trains for many times a preset's length, and prints what the trainer held in each tenth of the run. Linux only.

Run: python benchmarks/soak.py demo --workdir runs/soak [--times 10] [--config.a.b=VALUE ...]
"""

import argparse
import contextlib
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

from demo_learning import print_table

from jaxplay.config import load_config
from jaxplay.workdir import Workdir

HEADS = ("Memory, MB", "Fork server, MB", "Handles", "Threads", "Processes", "Checkpoints, MB")


def descendants(pid: int) -> list[int]:
    children = [int(each) for file in Path(f"/proc/{pid}/task").glob("*/children") for each in file.read_text().split()]
    return children + [each for child in children for each in descendants(child)]


def held(pid: int, workdir: Workdir) -> list[float]:
    def megabytes(process: int) -> float:
        return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * 4096 / 1e6

    others, counts = descendants(pid), [len(list(Path(f"/proc/{pid}/{name}").iterdir())) for name in ("fd", "task")]
    stored = sum(file.stat().st_size for file in Path(workdir.checkpoints).rglob("*") if file.is_file())
    return [megabytes(pid), sum(map(megabytes, others[:1])), *counts, len(others), stored / 1e6]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("config")
    parser.add_argument("--workdir", type=Workdir, required=True)
    parser.add_argument("--times", type=int, default=10)
    args, overrides = parser.parse_known_args()
    steps, samples = args.times * load_config(args.config).steps, defaultdict(list)
    command = ["-m", "jaxplay", "train", args.config, f"--workdir={args.workdir.path}", f"--config.steps={steps}"]
    with subprocess.Popen([sys.executable, *command, *overrides]) as trainer:
        while trainer.poll() is None:
            time.sleep(2)
            with contextlib.suppress(OSError):  # A process or a file may go while it is counted.
                if 0 < (step := args.workdir.metrics.read_bytes().count(b"\n") - 1) < steps:
                    samples[10 * step // steps + 1].append(held(trainer.pid, args.workdir))
    compiles = {row["step"]: row["compiles"] for row in args.workdir.read_metrics()}
    rows = [
        [
            step := tenth * steps // 10,
            *(f"{statistics.median(c):.0f} ({min(c):.0f}-{max(c):.0f})" for c in zip(*own, strict=True)),
            compiles.get(step),
        ]
        for tenth, own in samples.items()
    ]
    print_table(["Up to step", *HEADS, "Compiles"], *rows)
    sys.exit(trainer.returncode)


if __name__ == "__main__":
    main()
