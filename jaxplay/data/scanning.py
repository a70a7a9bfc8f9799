"""One pass over a file, in which each row is checked. A bad one is an error or, by choice, skipped and counted."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

from jaxplay.data.streams import LIMITS, Row
from jaxplay.errors import NewerFormat, UserError

Value = TypeVar("Value")

_logger = logging.getLogger(__name__)
_skipped: ContextVar[dict[str, int] | None] = ContextVar("skipped", default=None)


@contextlib.contextmanager
def skipping_bad_records(skip: bool = True) -> Iterator[dict[str, int]]:
    """Holds for whatever is read inside. Yields the counts so far, by file."""
    counts: dict[str, int] = {}
    token = _skipped.set(counts if skip else None)
    try:
        yield counts
    finally:
        _skipped.reset(token)


def converted(name: str, rows: Iterable[Row], convert: Callable[[Any], Value]) -> Iterator[tuple[Row, Value]]:
    """A ValueError from `convert` gives the cause, and the place is added here."""
    counts, bad, first = _skipped.get(), 0, ""
    try:
        for row in rows:
            try:
                if isinstance(row.fields, ValueError):
                    raise row.fields
                value = convert(row.fields)
            except ValueError as error:
                if counts is None or isinstance(error, NewerFormat):
                    raise UserError(f"{name}, {row.place}: {str(error).removesuffix('.')}.") from error
                bad, first = bad + 1, first or f"{row.place}: {error}"
                continue
            yield row, value
    except MemoryError:
        raise UserError(f"There is too little memory to read {name}. Free some, or split it. {LIMITS}.") from None
    if bad and counts is not None and name not in counts:
        counts[name] = bad
        _logger.warning("Skipped %d bad record(s) in %s. The first, %s.", bad, name, first)
