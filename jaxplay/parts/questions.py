"""Questions with known answers: their files, keeping them out of training, and averages over test sets."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from jaxplay.data.layouts import Example, read_examples
from jaxplay.errors import UserError
from jaxplay.parts.scores import mean
from jaxplay.text.answers import normalize_answer

_logger = logging.getLogger(__name__)


class _HasText(Protocol):
    @property
    def text(self) -> str: ...


Item = TypeVar("Item", bound=_HasText)


@dataclass(frozen=True)
class Question:
    text: str
    answers: tuple[str, ...]
    source: str = ""  # The test set that it belongs to.


def read_questions(source: str, setting: str = "questions", *, searching: bool = False) -> list[Question]:
    """Empty without a `source`. `setting` is the config key that names it, for messages.

    A question comes after its passage, unless the model is `searching` for that.
    """

    def convert(example: Example) -> Question:
        return Question(example.question, example.answers, example.source)

    return read_examples(source, convert, setting, "qa", searching) if source else []


def without_held_out(items: Sequence[Item], held_out: Iterable[_HasText], setting: str) -> list[Item]:
    tests = {normalize_answer(each.text) for each in held_out}
    kept = [item for item in items if normalize_answer(item.text) not in tests]
    if items and not kept:
        raise UserError(f"Everything in {setting} is also in the evaluation, so nothing is left to train on.")
    if len(kept) < len(items):
        _logger.warning("%d items of %s are in the evaluation too, and are left out.", len(items) - len(kept), setting)
    return kept


def by_set(name: str, scores: Iterable[tuple[str, float | None]]) -> dict[str, float]:
    """Each set's mean, and the mean of those. `scores` pairs a set's name with a score, or None to leave out."""
    sets, unscored = defaultdict(list), 0
    for source, score in scores:
        if score is None:
            unscored += 1
        else:
            sets[source].append(score)
    means = {source: mean(own) for source, own in sets.items()}
    metrics = {f"{name}/{source}": value for source, value in means.items() if source}
    return metrics | ({name: mean(means.values())} if means else {}) | {f"{name}_left_out": unscored}
