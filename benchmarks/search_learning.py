"""Runs demo_sesa or demo_scope on several seeds, each again with a frozen challenger, and prints a table.

Run: python benchmarks/search_learning.py sesa --seeds 11 12 13 --workdir runs/learning
"""

import argparse
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from demo_learning import column, print_table, train

FROZEN = {"sesa": "sesa.freeze_challenger=true", "scope": "scope.freeze_challenger_after=0"}
SCORES = {
    "sesa": {"bank off": "eval/off/accuracy", "bank on": "eval/on/accuracy"},
    "scope": {"reports": "eval/accuracy"},
}


def row(method: str, workdir: Path, seed: int) -> dict[str, object]:
    preset, start = f"demo_{method}", workdir / f"{method}_{seed}"
    full = train(start, f"seed={seed}", config=preset)
    shared = f"seed={seed}", f"model.name={start}/warm_start", f"compilation_cache={start}/compilation_cache"
    # As many updates of the solver as in the full run, since SCOPE's challenger takes steps of its own.
    steps = f"steps={len(column(full, 'solver/reward'))}"
    frozen = train(workdir / f"{method}_frozen_{seed}", *shared, steps, FROZEN[method], config=preset)
    cells: dict[str, object] = {"Seed": seed, "Start": f"{column(full, 'eval/score')[0]:.1%}"}
    for name, rows in (("Self-play", full), ("Frozen challenger", frozen)):
        for label, key in SCORES[method].items():
            cells[f"{name}, {label}"] = ", ".join(f"{score:.1%}" for score in column(rows, key)[1:])
    return cells | {"Valid": f"{statistics.fmean(column(full, 'challenger/valid')):.0%}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=FROZEN)
    parser.add_argument("--seeds", type=int, nargs="+", required=True)
    parser.add_argument("--workdir", type=lambda text: Path(text).resolve(), required=True)
    args = parser.parse_args()
    with ThreadPoolExecutor(len(args.seeds)) as pool:
        rows = list(pool.map(lambda seed: row(args.method, args.workdir, seed), args.seeds))
    print_table(list(rows[0]), *(list(cells.values()) for cells in rows))


if __name__ == "__main__":
    main()
