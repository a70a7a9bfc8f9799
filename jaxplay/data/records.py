"""Reads a whole file of questions, targets, tasks or cards."""

import ast
import contextlib
import json
import math
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeVar

from jaxplay.data import tfds
from jaxplay.data.corpus import any_case, encodable
from jaxplay.data.formats import file_rows
from jaxplay.data.scanning import converted
from jaxplay.data.sources import list_files
from jaxplay.data.streams import Row
from jaxplay.data.tables import Cell
from jaxplay.errors import UserError

Value = TypeVar("Value")

_NUMPY_LIST = re.compile(r"""\[(?:'[^']*'|"[^"]*")(?:\s+(?:'[^']*'|"[^"]*"))+\]""")  # Python would join its strings.


class Record:
    """An object's fields, in any letter case. A ValueError gives the cause, and `read_records` adds the place."""

    def __init__(self, fields: Any) -> None:
        if not isinstance(fields, Mapping):
            raise ValueError(f"an object in braces is needed, not {fields!r:.60}")
        self._fields, self._keys = any_case(fields), list(fields)[:10]

    def get(self, *keys: str) -> Any:
        """The first that is there, or None. A key with dots leads into nested objects."""
        for key in keys:
            first, _, rest = key.partition(".")
            value = self._fields.get(first)
            if rest:
                value = _nested(value)
                value = Record(value).get(rest) if isinstance(value, Mapping) else None
            if value not in (None, "", []):
                return value
        return None

    def structure(self, *keys: str) -> Any:
        """Like `get`, for a list or an object. A table's cell holds one as text, in JSON's notation or Python's."""
        return _nested(self.get(*keys))

    def text(self, *keys: str, default: str | None = None) -> str:
        """A number is read as text. Without a default, it must not be blank."""
        text = next((_text(key, value) for key in keys if (value := self.get(key)) is not None), "")
        return text or (self._missing(keys) if default is None else default)

    def verbatim(self, key: str) -> str:
        """Not trimmed, and it may be blank."""
        if not isinstance(value := self._fields.get(key), str):
            raise ValueError(f"{key!r} must be text (the record has {self._keys})")
        return encodable(value)

    def texts(self, *keys: str, required: bool = True) -> list[str]:
        """A list of texts, or a single one. Blank ones are dropped."""
        key = next((key for key in keys if self.get(key) is not None), keys[0])
        if isinstance(value := self.get(key), Cell) and _NUMPY_LIST.fullmatch(value):
            raise ValueError(f"{key!r} is a list without commas, {value:.60}. Write it as JSON")
        if isinstance(value, Cell) and isinstance(nested := _nested(value), list):
            value = nested if all(isinstance(item, str) for item in nested) else value  # "[1, 2]" may be one answer.
        items = value if isinstance(value, list) else [] if value is None else [value]
        texts = [text for item in items if (text := _text(key, item))]
        return [self._missing(keys)] if required and not texts else texts

    def _missing(self, keys: Sequence[str]) -> str:
        others = [key for key in keys[1:] if "." not in key]
        instead = f", and so is {' or '.join(map(repr, others))}" * bool(others)
        raise ValueError(f"{keys[0]!r} is missing or empty{instead} (the record has {self._keys})")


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


def read_records(source: str, convert: Callable[[Record], Value], setting: str, keys: Collection[str]) -> list[Value]:
    """`setting` names `source` in messages. A table's header is the line that has one of `keys`."""
    try:
        parts = (converted(name, rows, lambda fields: convert(Record(fields))) for name, rows in _parts(source, keys))
        values = [value for part in parts for _, value in part]
    except OSError as error:
        raise UserError(f"{setting}: cannot read {source}: {error.strerror or error}.") from error
    except UserError as error:
        raise UserError(f"{setting}: {error}") from error
    if not values:
        raise UserError(f"{setting}: {source} holds no records.")
    return values


def _parts(source: str, keys: Collection[str]) -> Iterator[tuple[str, Iterator[Row]]]:
    if dataset := tfds.find_dataset(source):
        with contextlib.closing(dataset):
            yield str(dataset.folder), dataset.rows()
    else:
        yield from ((str(path), file_rows(path, keys)) for path in list_files(source, with_text=False))
