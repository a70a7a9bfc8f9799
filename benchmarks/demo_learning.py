"""Runs the demo on several seeds and prints a table. With --ablations, it makes a smaller run of each of those instead.

Run: python benchmarks/demo_learning.py --seeds 11 12 13 --workdir runs/learning [--ablations]
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from jaxplay.config import default_config, load_config

Rows = list[dict[str, float]]

EARLY_ROUNDS = 3  # Compared with the second half of the run.
SHORT = ("steps=80", "eval.every=0")
HALF_SIZE = ("spade.games=12", "spade.batch=96")
ABLATIONS = {
    "full": (),
    "no_corpus": ("spade.use_corpus=false",),
    "designer_not_trained": ("spade.freeze_designer=true",),
    "regret_only": ("spade.reward.kind=regret",),
    "solve_rate": ("spade.reward.kind=solve_rate",),
    "learning_potential": ("spade.reward.kind=learning_potential",),
    "two_skills": ("spade.skills=Comparison,Patterns",),
    "frozen_model_as_designer": ("roles.designer=base",),
}


def get_config() -> object:
    """The demo's agent alone, on a pool: this file is also the config of that baseline."""
    config, demo = default_config("fixed"), load_config("demo")
    config.update({key: demo[key] for key in ("deterministic", "sandbox", "sampler", "grpo", "checkpoint")})
    config.fixed.update(problems=12, max_turns=demo.spade.max_turns, agent=demo.spade.agent)
    config.fixed.prompts.agent = demo.spade.prompts.agent
    return config


def train(workdir: Path, *overrides: str, config: str = "demo") -> Rows:
    """A finished run is only read."""
    command = [sys.executable, "-m", "jaxplay", "train", config, f"--workdir={workdir}"]
    subprocess.run([*command, *(f"--config.{override}" for override in overrides)], check=True)
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def column(rows: Rows, name: str) -> list[float]:
    return [row[name] for row in rows if name in row]


def late_mean(rows: Rows, name: str) -> float:
    values = column(rows, name)
    return statistics.fmean(values[len(values) // 2 :])


def validity(rows: Rows) -> float:
    return statistics.fmean(column(rows, "designer/valid"), column(rows, "designer/programs"))


def demo_table(runs: dict[int, Rows]) -> Iterator[Sequence[object]]:
    yield "Seed", "Held-out success", "Valid", "Trivial", "Novel", "Largest `logprob_gap`"
    for seed, rows in runs.items():
        scores, early = column(rows, "eval/score"), statistics.fmean(column(rows, "demo/trivial")[:EARLY_ROUNDS])
        yield (
            seed,
            f"{scores[0]:.1%} to {scores[-1]:.1%}",
            f"{validity(rows):.1%}",
            f"{early:.0%} to {late_mean(rows, 'demo/trivial'):.0%}",
            f"{statistics.fmean(column(rows, 'demo/novel')):.0%}",
            f"{max(column(rows, 'logprob_gap')):.0e}",
        )


def ablate(workdir: Path, seed: int) -> dict[str, Rows]:
    """All from one warm start. The pool is what that model wrote as a frozen designer."""
    start = workdir / f"demo_{seed}"
    if not (start / "metrics.jsonl").exists():
        train(start, f"seed={seed}", "steps=0")
    common = *SHORT, f"seed={seed}", f"model.name={start}/warm_start", f"compilation_cache={start}/compilation_cache"
    runs = {name: train(workdir / f"{name}_{seed}", *common, *HALF_SIZE, *own) for name, own in ABLATIONS.items()}
    pool = f"fixed.programs={workdir}/frozen_model_as_designer_{seed}", f"fixed.eval.programs={start}/demo/held_out"
    return runs | {"fixed_pool": train(workdir / f"fixed_pool_{seed}", *common, *pool, config=__file__)}


def ablation_table(seeds: list[dict[str, Rows]]) -> Iterator[Sequence[object]]:
    yield "Run", "Held-out success", "By seed", "Valid", "Frontier", "Trivial"
    for name in seeds[0]:
        runs = [seed[name] for seed in seeds]
        scores = [100 * column(rows, "eval/score")[-1] for rows in runs]
        spread = f" ± {statistics.stdev(scores):.1f}" if len(scores) > 1 else ""
        shares = [
            (validity(rows), late_mean(rows, "curriculum/frontier"), late_mean(rows, "demo/trivial"))
            for rows in runs
            if column(rows, "designer/valid")
        ]
        means = [f"{statistics.fmean(each):.0%}" for each in zip(*shares, strict=True)] or [""] * 3
        yield name, f"{statistics.fmean(scores):.1f}{spread}", ", ".join(f"{score:.1f}" for score in scores), *means


def print_table(header: Sequence[object], *rows: Sequence[object]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, cells)), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", required=True)
    parser.add_argument("--workdir", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--ablations", action="store_true")
    args = parser.parse_args()
    with ThreadPoolExecutor(len(args.seeds)) as pool:
        if args.ablations:
            header, *rows = ablation_table(list(pool.map(lambda seed: ablate(args.workdir, seed), args.seeds)))
        else:
            runs = pool.map(lambda seed: train(args.workdir / f"demo_{seed}", f"seed={seed}"), args.seeds)
            header, *rows = demo_table(dict(zip(args.seeds, runs, strict=True)))
    print_table(header, *rows)


if __name__ == "__main__":
    main()
