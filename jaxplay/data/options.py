"""The options of multiple-choice questions, and what the keys of a whole file mean."""

import contextlib
import logging
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jaxplay.data.records import Record
from jaxplay.errors import UserError

LETTERS = "ABCDEFGHIJ"
MEANINGS = {
    "labels": "the options' labels",
    "texts": "the options' texts",
    "from0": "places counted from 0",
    "from1": "places counted from 1",
}
LISTS = ("options", "choices", "question.choices", "endings", "answer_choices")
WRONG = ("incorrect_answers", "distractors")

_COLUMN = re.compile(r"((?:options?|choices?|answer|mc_answer|ending|op)_?)([a-k]|\d\d?)|()([a-k])")
_WRONG_COLUMN = re.compile(r"(?:incorrect_answer|wrong_answer|distractor)_?\d")

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    texts: list[str]
    right: int
    shuffled: bool = False  # The right one always comes first in the file.


def option_columns(names: Iterable[str]) -> list[str]:
    """Such as A, B, C or option1, option2. One that is missing in between is named too, so that the gap shows."""
    families: dict[str, set[str]] = {}
    for match in filter(None, map(_COLUMN.fullmatch, names)):
        families.setdefault(match[1] or "", set()).add(match[2] or match[4])
    for stem, found in families.items():
        order = [*"abcdefghijk"] if "a" in found else [str(i) for i in range("0" not in found, 100)]
        if found >= {*order[:2]}:
            return [stem + label for label in order[: max(i for i, label in enumerate(order, 1) if label in found)]]
    return []


def wrong_columns(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if _WRONG_COLUMN.fullmatch(name))


def shuffled_options(record: Record, right: str) -> Options | None:
    """Of a record that has its right option apart from the wrong ones, as GPQA's do."""
    wrong = record.structure(*WRONG) or [record.text(name, default="") for name in wrong_columns(record.names)]
    if not (isinstance(wrong, list) and any(wrong)):
        return None
    return Options(_checked(_texts([right, *wrong])), 0, shuffled=True)


class Keyed:
    """A record's options, and the one that its key names under each meaning that fits."""

    def __init__(self, record: Record, lists: Sequence[str], columns: Sequence[str], keys: Sequence[str]) -> None:
        listed = record.structure(*lists) or [record.get(column) for column in columns]
        self._labels, self._texts = _labelled(listed)
        self.key = record.text(*keys)
        first, *others = [name for name in keys if record.get(name) is not None]
        self.places, self._second = self._places(self.key, first), set[int]()
        for name in others[:1]:
            with contextlib.suppress(ValueError):
                self._second = set(self._places(record.text(name), name).values())

    def _places(self, key: str, field: str) -> dict[str, int]:
        texts, key = list(map(_plain, self._texts)), _plain(key)
        labels = [_plain(label).upper() for label in self._labels] or list(LETTERS)
        places = {
            "labels": _index(labels, key.upper().lstrip("(").rstrip(").")),
            "texts": _index(texts, key) if key in texts else _index([text.lower() for text in texts], key.lower()),
            "from0": int(key) if key.isdecimal() else -1,
            "from1": int(key) - 1 if key.isdecimal() else -1,
        }
        if field.endswith(("index", "idx")):
            del places["texts"]
        return {meaning: place for meaning, place in places.items() if 0 <= place < len(texts)}

    def fits(self, meaning: str) -> bool:
        """Unless the user says otherwise, options that have labels of their own are named by those."""
        return meaning in self.places and (meaning == "labels" or not self._labels)

    def agrees(self, meaning: str) -> bool:
        """With the record's second key, as MMLU-Pro has one."""
        return not self._second or self.places.get(meaning) in self._second

    def options(self, meaning: str) -> Options:
        texts = _checked(self._texts)
        if meaning not in self.places:
            raise ValueError(
                f"the answer {self.key!r:.60} does not name one of the {len(texts)} options, since the file's keys are "
                f"read as {MEANINGS[meaning]}. If they are not, add :keys= and one of {', '.join(MEANINGS)} to the path"
            )
        if not self.agrees(meaning):
            _logger.warning("A question has two keys that differ. The first, %.60r, counts.", self.key)
        return Options(texts, self.places[meaning])


def key_meaning(name: str, rows: Sequence[tuple[str, Keyed]]) -> str:
    """The one meaning that fits best. `rows` pairs each record of the file with its place."""
    fits = {meaning: {i for i, (_, row) in enumerate(rows) if row.fits(meaning)} for meaning in MEANINGS}
    if fits["texts"] == fits["labels"]:  # Options may themselves be letters.
        del fits["texts"]
    rivals = [meaning for meaning, own in fits.items() if not any(own < other for other in fits.values())]
    rivals = [meaning for meaning in rivals if all(row.agrees(meaning) for _, row in rows)] or rivals
    best = max(rivals, key=lambda meaning: len(fits[meaning]))
    for rival in rivals:
        differing = [i for i in fits[best] & fits[rival] if rows[i][1].places[best] != rows[i][1].places[rival]]
        if doubtful := differing or (2 * len(fits[best]) < len(rows) and fits[rival] - fits[best]):
            place, row = rows[min(doubtful)]
            either = [meaning for meaning in rivals if fits[meaning]]
            raise UserError(
                f"{name}, {place}: keys such as {row.key!r:.60} may be {' or '.join(MEANINGS[m] for m in either)}. "
                f"Say which: add {' or '.join(f':keys={meaning}' for meaning in either)} to the path."
            )
    return best


def _labelled(listed: Any) -> tuple[list[str], list[str]]:
    """The labels, if there are any, and the texts. ARC has a list of each, and MedQA maps one to the other."""
    parts, labels = Record({"of": listed}), list[Any]()
    if isinstance(texts := parts.get("of.text"), list):
        labels, listed = parts.get("of.label") or [], texts
    elif isinstance(listed, Mapping):
        labels, listed = list(listed), list(listed.values())
    if not (isinstance(listed, list) and isinstance(labels, list) and len(labels) in (0, len(listed))):
        raise ValueError("'options' must be a list of texts, or hold a 'text' for each 'label'")
    return list(map(str, labels)), _texts(listed)


def _texts(listed: Sequence[Any]) -> list[str]:
    """Without the empty ones at the end, with which tables are padded."""
    if any(isinstance(option, Mapping | bytes) for option in listed):
        raise ValueError(f"the options must be texts, not {listed!r:.60}")
    texts = ["" if each is None or (isinstance(each, float) and math.isnan(each)) else str(each) for each in listed]
    while texts and not texts[-1].strip():
        texts.pop()
    return [text.strip() for text in texts]


def _checked(texts: list[str]) -> list[str]:
    if not 2 <= len(texts) <= len(LETTERS):
        raise ValueError(f"'options' must be a list of 2 to {len(LETTERS)} texts")
    if "" in texts:
        raise ValueError(f"option {LETTERS[texts.index('')]} is empty, but a later one is not. Fill it in")
    return texts


def _plain(text: str) -> str:
    """A column of whole numbers that has a gap is saved as 2.0."""
    text = unicodedata.normalize("NFKC", text) if re.fullmatch(r"[\uff01-\uff5e]+", text) else text
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(text.split()))


def _index(items: Sequence[str], item: str) -> int:
    return items.index(item) if item in items else -1
