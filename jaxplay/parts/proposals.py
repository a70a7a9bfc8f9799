"""What the methods do alike with the tasks that a model proposes: keep them, count them, and report a lack of them."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jaxplay.errors import UserError
from jaxplay.runtime.run import Run
from jaxplay.text.answers import normalize_answer

VALID = "valid"

_logger = logging.getLogger(__name__)


def archive(run: Run, records: Iterable[Any], folder: str = "proposals") -> None:
    run.workdir.write_records(f"{folder}/round_{run.round:05d}.jsonl", records)


def archive_pool(run: Run, iteration: int, round: int, records: Iterable[Any]) -> None:
    """Also keeps the round, which makes no update."""
    folder = f"task_pools/iteration_{iteration:03d}"
    if not round:
        run.workdir.remove(folder)  # A stage that is played again after a restart may come out differently.
    run.workdir.write_records(f"{folder}/round_{round:03d}.jsonl", records)
    run.keep_round()


def tally(rejections: Iterable[str]) -> Counter[str]:
    """An empty reason counts as VALID."""
    return Counter(rejection or VALID for rejection in rejections)


def listed(outcomes: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(outcomes).most_common())


def report_gates(run: Run, role: str, rejections: Sequence[str], reasons: Iterable[str]) -> None:
    """`rejections` has one of `reasons`, or nothing, for each proposal."""
    outcomes = tally(rejections)
    run.log({f"rejected/{reason}": outcomes[reason] for reason in reasons})
    run.log({f"{role}/valid": outcomes[VALID] / len(rejections)})
    if not outcomes[VALID]:
        _logger.warning("Round %d: none of the %s's tasks passed the gates (%s).", run.round, role, listed(outcomes))


def report_repeats(run: Run, role: str, tasks: Iterable[str]) -> None:
    """Of a round's valid tasks."""
    if texts := list(map(normalize_answer, tasks)):
        run.log({f"{role}/duplicates": 1 - len(set(texts)) / len(texts)})
    if len(texts) >= 8 and len(set(texts)) <= len(texts) / 4:
        _logger.warning("Round %d: the %s may have collapsed: it repeats its tasks.", run.round, role)


def report_empty_pool(run: Run, section: str, outcomes: Mapping[str, int], in_a_row: int, most: int) -> None:
    """Raises at `most` in a row."""
    found = f"Round {run.round}: the task pool is empty (candidates: {listed(outcomes)})"
    if in_a_row >= most:
        raise UserError(
            f"{found}. That makes {in_a_row} empty pool(s) in a row. See what the model wrote under "
            f"{run.workdir.path / 'proposals'}, then raise {section}.max_empty_stages, or change the model, the "
            f"prompts or {section}.band in a new workdir."
        )
    _logger.warning("%s, so training on it is skipped.", found)
    run.count("pool/empty", 1)
