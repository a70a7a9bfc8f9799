"""Runs a method's demo on several seeds, each again with its control, and prints a table.

Run: python benchmarks/control_runs.py sesa --seeds 11 12 13 --workdir runs/learning

The control is a frozen challenger or, for unified_players, no corruption. A cell has the figure at each evaluation.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from demo_learning import column, print_table, train

CONTROLS = {
    "sesa": "freeze_challenger=true",
    "scope": "freeze_challenger_after=0",
    "unified_players": "corruption=false",
}
FIGURES = {
    "sesa": ("off/accuracy", "on/accuracy"),
    "scope": ("accuracy",),
    "unified_players": ("accuracy", "detection"),
}


def row(method: str, workdir: Path, seed: int) -> dict[str, object]:
    preset, start = f"demo_{method}", workdir / f"{method}_{seed}"
    full = train(start, f"seed={seed}", config=preset)
    shared = [f"seed={seed}", f"model.name={start}/warm_start", f"compilation_cache={start}/compilation_cache"]
    if method == "scope":  # Its challenger takes steps of its own, so this gives the solver as many as before.
        shared += [f"steps={len(column(full, 'solver/reward'))}", "eval.every=15"]
    control = train(workdir / f"{method}_control_{seed}", *shared, f"{method}.{CONTROLS[method]}", config=preset)
    return {"Seed": seed} | {
        f"{name} {figure}": ", ".join(f"{100 * value:.1f}" for value in column(rows, f"eval/{figure}"))
        for name, rows in (("Self-play", full), ("Control", control))
        for figure in FIGURES[method]
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=CONTROLS)
    parser.add_argument("--seeds", type=int, nargs="+", required=True)
    parser.add_argument("--workdir", type=lambda text: Path(text).resolve(), required=True)
    args = parser.parse_args()
    with ThreadPoolExecutor(len(args.seeds)) as pool:
        rows = list(pool.map(lambda seed: row(args.method, args.workdir, seed), args.seeds))
    print_table(list(rows[0]), *(list(cells.values()) for cells in rows))


if __name__ == "__main__":
    main()
