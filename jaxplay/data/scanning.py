"""One pass over a file, in which each row is checked. A bad one is an error or, by choice, skipped and counted."""

import contextlib
import logging
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeVar

from jaxplay.data.streams import LIMITS, Row
from jaxplay.errors import NewerFormat, UserError
from jaxplay.progress import advance

Value = TypeVar("Value")

_logger = logging.getLogger(__name__)


@dataclass
class Reading:
    """How data files are read within `reading`, and what has been noted of them."""

    skip_bad_records: bool = False
    keep_checksums: bool = False  # By these a run notices that a file has changed.
    skipped: dict[str, int] = field(default_factory=dict)  # By file.
    checksums: dict[str, int] = field(default_factory=dict)  # By the name that the user gave the source.


_reading: ContextVar[Reading] = ContextVar("reading")


@contextlib.contextmanager
def reading(skip_bad_records: bool = False, keep_checksums: bool = False) -> Iterator[Reading]:
    token = _reading.set(Reading(skip_bad_records, keep_checksums))
    try:
        yield _reading.get()
    finally:
        _reading.reset(token)


def note_contents(source: str, parts: Iterable[bytes]) -> None:
    """`parts` is only read if someone keeps checksums."""
    if (now := _reading.get(Reading())).keep_checksums:
        now.checksums[source] = reduce(lambda checksum, part: zlib.crc32(part, checksum), parts, 0)


def converted(name: str, rows: Iterable[Row], convert: Callable[[Any], Value]) -> Iterator[tuple[Row, Value]]:
    """A ValueError from `convert` gives the cause, and the place is added here."""
    now, bad, first = _reading.get(Reading()), 0, ""
    try:
        for row in rows:
            advance()
            try:
                if isinstance(row.fields, ValueError):
                    raise row.fields
                value = convert(row.fields)
            except ValueError as error:
                if not now.skip_bad_records or isinstance(error, NewerFormat):
                    raise UserError(f"{name}, {row.place}: {str(error).removesuffix('.')}.") from error
                bad, first = bad + 1, first or f"{row.place}: {error}"
                continue
            yield row, value
    except MemoryError:
        raise UserError(f"There is too little memory to read {name}. Free some, or split it. {LIMITS}.") from None
    if bad and name not in now.skipped:
        now.skipped[name] = bad
        _logger.warning("Skipped %d bad record(s) in %s. The first, %s.", bad, name, first)
