"""A run's settings, curves and warnings, as the page wants them."""

import itertools
import json
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jaxplay.errors import UserError
from jaxplay.report.privacy import Privacy
from jaxplay.workdir import Workdir, warning_log

MAX_POINTS = 1000  # Of a curve. Beyond that, neighbours are averaged.
RECENT, MAX_GAP = 10, 0.05  # The updates that a warning looks at; the log-prob gap that bfloat16 does not explain.

Curves = Mapping[str, Sequence[tuple[float, float]]]


def read_config(workdir: Workdir) -> dict[str, Any]:
    try:
        workdir.check_format()
        config = json.loads(workdir.config.read_text())
        return config | {"method": config["method"]}
    except (FileNotFoundError, NotADirectoryError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise UserError(f"{workdir.path} is not the workdir of a run: it has no config.json of jaxplay's.") from error


def describe(workdir: Workdir, config: Mapping[str, Any], privacy: Privacy) -> dict[str, Any]:
    settings = privacy.settings(config)
    curves, rows = defaultdict(list), [row for row in workdir.read_metrics() if isinstance(row.get("step"), int)]
    for row in rows:
        for name, value in row.items():
            if name != "step" and isinstance(value, int | float) and abs(value) < float("inf"):
                curves[name].append((row["step"], value))
    logged = [privacy.message(f"{each.get('text')}") for each in reversed(workdir.read_records(warning_log.FILE))]
    return {
        "method": settings["method"],
        "step": rows[-1]["step"] if rows else 0,
        "config": {key: json.dumps(value, ensure_ascii=False) for key, value in settings.items()},
        "curves": {name: _thinned(points) for name, points in curves.items()},
        "seconds": {
            name: sum(value for _, value in points) for name, points in curves.items() if name.startswith("time/")
        },
        "warnings": [*_signs(curves), *dict.fromkeys(logged)],
    }


def _thinned(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    size = -(-len(points) // MAX_POINTS)
    groups = (points[start : start + size] for start in range(0, len(points), size))
    return [(group[-1][0], float(f"{statistics.fmean(value for _, value in group):.5g}")) for group in groups]


def _signs(curves: Curves) -> Iterator[str]:
    """Of trouble that only the figures show."""

    def recent(name: str) -> float:
        return statistics.fmean([value for _, value in curves.get(name, ())[-RECENT:]] or [0])

    for role, (figure, most, what) in itertools.product(
        [name.removesuffix("/episodes") for name in curves if name.endswith("/episodes")],
        [
            ("cut_off", 0.2, "episodes run out of tokens"),
            ("flat_groups", 0.9, "groups have equal rewards, and teach nothing"),
        ],
    ):
        if (share := recent(f"{role}/{figure}")) > most:
            yield f"Lately, {share:.0%} of the {role}'s {what}."
    if (gap := recent("logprob_gap")) > MAX_GAP:
        yield f"The sampler's and the learner's log-probs differ by {gap:.2g}."
    if recent("sampler/prefill_ratio") > 1.5:
        yield "Prompts are computed again and again, so the KV pool is too small."
    if skipped := max((value for _, value in curves.get("data/skipped", ())), default=0):
        yield f"{skipped:,} bad record(s) were skipped."
    if (scores := curves.get("eval/score")) and scores[-1][1] < scores[0][1]:
        yield f"The held-out score has gone from {scores[0][1]:.1%} down to {scores[-1][1]:.1%}."
