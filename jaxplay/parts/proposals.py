"""What the methods do alike with the tasks that a model proposes: keep them, count them, and report a lack of them."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jaxplay.runtime.run import Run
from jaxplay.text.answers import normalize_answer

VALID = "valid"

_logger = logging.getLogger(__name__)


def archive(run: Run, records: Iterable[Any], folder: str = "proposals") -> None:
    run.workdir.write_records(f"{folder}/round_{run.round:05d}.jsonl", records)


def tally(rejections: Iterable[str]) -> Counter[str]:
    """An empty reason counts as VALID."""
    return Counter(rejection or VALID for rejection in rejections)


def listed(outcomes: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(outcomes).most_common())


def report_proposals(run: Run, role: str, proposals: Sequence[tuple[str, str]], reasons: Iterable[str]) -> None:
    """Each proposal is a task's text, with one of `reasons` if it was rejected, or else an empty text."""
    outcomes = tally(rejection for _, rejection in proposals)
    run.log({f"rejected/{reason}": outcomes[reason] for reason in reasons})
    run.log({f"{role}/valid": outcomes[VALID] / len(proposals)})
    if texts := [normalize_answer(text) for text, rejection in proposals if not rejection]:
        run.log({f"{role}/duplicates": 1 - len(set(texts)) / len(texts)})
    else:
        _logger.warning("Round %d: none of the %s's tasks passed the gates (%s).", run.round, role, listed(outcomes))
    if len(texts) >= 8 and len(set(texts)) <= len(texts) / 4:
        _logger.warning("Round %d: the %s may have collapsed: it repeats its tasks.", run.round, role)
