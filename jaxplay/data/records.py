"""Reads a whole file of questions, targets, tasks or cards."""

import ast
import contextlib
import json
import math
import os
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeVar

from jaxplay.data import tfds
from jaxplay.data.corpus import any_case, encodable, key_of
from jaxplay.data.formats import file_rows
from jaxplay.data.scanning import converted
from jaxplay.data.sources import list_files
from jaxplay.data.streams import Row
from jaxplay.data.tables import Cell
from jaxplay.errors import UserError

Value = TypeVar("Value")

FIELDS = (  # The user may say what each is called.
    *("question", "context", "options", "answer", "data_source"),
    *("tests", "starter_code", "entry_point", "task", "rubric", "baseline", "ground_truth", "response"),
)
MEANINGS = ("keys", "decimal")

_STATEMENTS = re.compile(r"(?::\w+=[^:=/]*)+$")
_NUMPY_LIST = re.compile(r"""\[(?:'[^']*'|"[^"]*")(?:\s+(?:'[^']*'|"[^"]*"))+\]""")  # Python would join its strings.


class Record:
    """An object's fields, in any letter case. A ValueError gives the cause, and `read_records` adds the place."""

    def __init__(self, fields: Any, called: Mapping[str, str] | None = None) -> None:
        """`called` gives the file's own names for some of FIELDS."""
        if not isinstance(fields, Mapping):
            raise ValueError(f"an object in braces is needed, not {fields!r:.60}")
        self._fields, self._keys, self._called = any_case(fields), list(fields)[:10], called or {}
        self.names = list(map(key_of, fields))

    def get(self, *keys: str) -> Any:
        """The first that is there, or None. A key with dots leads into nested objects, and `a+b` lists both."""
        for key in keys:
            value = self._find(self._called.get(key, key))
            if value not in (None, "", []) and value == value:  # pandas writes NaN for an empty cell.
                return value
        return None

    def _find(self, key: str) -> Any:
        if key in self._fields:
            return self._fields[key] if key else None
        if "+" in key:
            parts = [self._find(part) for part in key.split("+")]
            values = [value for part in parts for value in (part if isinstance(part, list) else [part])]
            return values if any(value not in (None, "") for value in values) else None
        first, _, rest = key.partition(".")
        if first not in self._fields:
            return None
        if isinstance(value := _nested(self._fields[first]), Mapping):
            return Record(value).get(rest)
        if isinstance(value, list) and all(isinstance(item, Mapping) for item in value):
            values = [Record(item).get(rest) for item in value]
            return values if any(value is not None for value in values) else None
        return None

    def without(self, keys: Collection[str]) -> "Record":
        return Record(self._fields, {**self._called, **dict.fromkeys(keys, "")})

    def structure(self, *keys: str) -> Any:
        """Like `get`, for a list or an object. A table's cell holds one as text, in JSON's notation or Python's."""
        return _nested(self.get(*keys))

    def text(self, *keys: str, default: str | None = None) -> str:
        """A number is read as text. Without a default, it must not be blank."""
        text = next((_text(key, value) for key in keys if (value := self.get(key)) is not None), "")
        return text or (self._missing(keys) if default is None else default)

    def verbatim(self, key: str) -> str:
        """Not trimmed, and it may be blank."""
        if not isinstance(value := self._find(self._called.get(key, key)), str):
            raise ValueError(f"{key!r} must be text (the record has {self._keys})")
        return encodable(value)

    def texts(self, *keys: str, required: bool = True, listed: bool = False) -> list[str]:
        """A list of texts, or a single one. Blank ones are dropped.

        Text that spells a list is one if it is `listed` or under a name such as `answers`, or if it is a table's cell
        and holds a text. Elsewhere, "[1, 3]" may be one answer.
        """
        key = next((key for key in keys if self.get(key) is not None), keys[0])
        value, listed = self.get(key), listed or self._called.get(key, key).endswith(("answers", "aliases"))
        if isinstance(value, Cell) or (listed and isinstance(value, str)):
            if _NUMPY_LIST.fullmatch(value):
                raise ValueError(f"{key!r} is a list without commas, {value:.60}. Write it as JSON")
            if isinstance(nested := _nested(value), list):
                value = nested if listed or not nested or any(isinstance(item, str) for item in nested) else value
            elif listed and re.fullmatch(r"\[[^\\]*,[^\\]*\]", value.strip()):
                raise ValueError(f"{key!r} looks like a list, {value:.60}, but is not valid. Write it as JSON")
        items = value if isinstance(value, list) else [value]
        texts = [text for item in items if item is not None and (text := _text(key, item))]
        return [self._missing(keys)] if required and not texts else texts

    def _missing(self, keys: Sequence[str]) -> str:
        first, *others = [self._called.get(key, key) for key in keys if "." not in key] or keys
        instead = f", and so is {' or '.join(map(repr, others))}" * bool(others)
        way_out = "".join([_way_out(key) for key in keys if key in FIELDS and key not in self._called][:1])
        raise ValueError(f"{first!r} is missing or empty{instead} (the record has {self._keys}){way_out}")


def _way_out(key: str) -> str:
    also = ":answer=FIELD" * (key == "question")
    return f". To say which field is which, add :{key}=FIELD{also} to the path"


def _text(key: str, value: Any) -> str:
    if isinstance(value, float) and math.isfinite(value):
        return format(Decimal(repr(value)), "f")
    if not isinstance(value, str | bytes | int | Decimal):
        raise ValueError(f"{key!r} must be text, not {value!r:.60}")
    return encodable(value.decode() if isinstance(value, bytes) else str(value)).strip()


def _nested(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
        if len(value) < 100_000 and not _NUMPY_LIST.fullmatch(value):
            faults = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
            with contextlib.suppress(*faults), warnings.catch_warnings(action="ignore"):
                return ast.literal_eval(value.strip())
    return value


@dataclass(frozen=True)
class Source:
    """A path, and what the user has said about its files, as in `mine.csv:question=frage:keys=from1`."""

    path: str
    stated: dict[str, str]

    @classmethod
    def of(cls, source: str) -> "Source":
        if os.path.exists(source) or not (match := _STATEMENTS.search(source)):
            return cls(source, {})
        stated = {name: key_of(value) for name, value in (each.split("=") for each in match[0][1:].split(":"))}
        if unknown := [name for name in stated if name not in FIELDS + MEANINGS]:
            raise UserError(f"A path may be followed by :{'=, :'.join(FIELDS + MEANINGS)}=, but not by :{unknown[0]}=.")
        return cls(source[: match.start()], stated)

    def parts(self, keys: Collection[str]) -> Iterator[tuple[str, Iterator[Row]]]:
        """Each file's name, and its rows as Records. A table's header is the line that has one of `keys`."""
        called = {name: field for name, field in self.stated.items() if name in FIELDS}
        keys = [*keys, *(re.split("[.+]", field)[0] for field in called.values() if field)]
        unseen = {name for name, field in called.items() if field}

        def records(rows: Iterator[Row]) -> Iterator[Row]:
            for row in rows:
                try:
                    record = row.fields if isinstance(row.fields, ValueError) else Record(row.fields, called)
                except ValueError as error:
                    record = error
                if isinstance(record, Record):
                    unseen.difference_update([name for name in unseen if record.get(name) is not None])
                yield row._replace(fields=record)

        if dataset := tfds.find_dataset(self.path):
            with contextlib.closing(dataset):
                yield str(dataset.folder), records(dataset.rows())
        else:
            yield from ((str(path), records(file_rows(path, keys))) for path in list_files(self.path, with_text=False))
        if unseen:
            raise UserError(f"No record of {self.path} has the field {called[min(unseen)]!r} filled in.")


@contextlib.contextmanager
def reading(source: str, setting: str) -> Iterator[None]:
    """`setting` names `source` in messages."""
    try:
        yield
    except OSError as error:
        raise UserError(f"{setting}: cannot read {source}: {error.strerror or error}.") from error
    except MemoryError:
        raise UserError(f"{setting}: there is too little memory to read {source}. Free some, or split it.") from None
    except UserError as error:
        first = re.search(rf"one of the columns ({'|'.join(FIELDS)})\b", str(error))
        message = f"{str(error).removesuffix('.')}{_way_out(first[1])}." if first else error
        raise UserError(f"{setting}: {message}") from error


def read_records(source: str, convert: Callable[[Record], Value], setting: str, keys: Collection[str]) -> list[Value]:
    """`setting` names `source` in messages. A table's header is the line that has one of `keys`."""
    with reading(source, setting):
        parts = (converted(name, rows, convert) for name, rows in Source.of(source).parts(keys))
        if not (values := [value for part in parts for _, value in part]):
            raise UserError(f"{source} holds no records.")
        return values
