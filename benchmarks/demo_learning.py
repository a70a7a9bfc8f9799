"""Runs the demo on several seeds, each with a frozen-designer control from the same warm start, and prints a table.

Run: python benchmarks/demo_learning.py --seeds 11 12 13 --workdir runs/learning
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

EARLY_ROUNDS = 3  # Compared with the second half of the run.


def train(workdir: Path, *overrides: str) -> list[dict[str, float]]:
    """A finished run is only read."""
    command = [sys.executable, "-m", "jaxplay", "train", "demo", f"--workdir={workdir}"]
    subprocess.run([*command, *(f"--config.{override}" for override in overrides)], check=True)
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def summary(rows: list[dict[str, float]]) -> str:
    def column(name: str) -> list[float]:
        return [row[name] for row in rows if name in row]

    scores, trivial = column("eval/score"), column("demo/trivial")
    cells = (
        f"{scores[0]:.1%} to {scores[-1]:.1%}",
        f"{statistics.fmean(column('designer/valid'), column('designer/programs')):.1%}",
        f"{statistics.fmean(trivial[:EARLY_ROUNDS]):.0%} to {statistics.fmean(trivial[len(trivial) // 2 :]):.0%}",
        f"{statistics.fmean(column('demo/novel')):.0%}",
        f"{max(column('logprob_gap')):.0e}",
    )
    return " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", required=True)
    parser.add_argument("--workdir", type=Path, required=True)
    args = parser.parse_args()
    print("| Seed | Designer | Held-out success | Valid | Trivial | Novel | Largest `logprob_gap` |")
    print("|---|---|---|---|---|---|---|")
    for seed in args.seeds:
        trained, frozen = (args.workdir.resolve() / f"{name}_{seed}" for name in ("trained", "frozen"))
        print(f"| {seed} | trained | {summary(train(trained, f'seed={seed}'))} |", flush=True)
        control = train(frozen, f"seed={seed}", "spade.train_designer=false", f"model.name={trained / 'warm_start'}")
        print(f"| {seed} | frozen | {summary(control)} |", flush=True)


if __name__ == "__main__":
    main()
