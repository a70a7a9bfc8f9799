"""The rows of CSV, TSV and Parquet files."""

import csv
import itertools
from collections.abc import Collection, Iterator
from typing import NamedTuple

from jaxplay.data.corpus import key_of
from jaxplay.data.streams import MOST_RECORD_CHARS, NOT_DECODED, PADDING, Row, Stream, undecoded
from jaxplay.errors import UserError

SEPARATORS, HEADER_WITHIN = ",\t;|", 30  # Lines.


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


def find_header(head: str, keys: Collection[str]) -> Header | None:
    """The first line that names one of `keys`, unless it is a title: one cell, where the next such has more."""
    found = []
    for number, line in enumerate(head.replace("\r\n", "\n").replace("\r", "\n").split("\n")[:HEADER_WITHIN], 1):
        options = [
            Header(number, each, next(csv.reader([line[:50_000].lstrip("\ufeff")], delimiter=each), []))
            for each in SEPARATORS
        ]
        if named := [option for option in options if any(key_of(name) in keys for name in option.names)]:
            found.append(max(named, key=lambda option: len(option.names)))
    if len(found) > 1 and _filled(found[0]) == 1 < _filled(found[1]) and len(found[0].names) == 1:
        return found[1]
    return found[0] if found else None


def _filled(header: Header) -> int:
    return sum(bool(name.strip()) for name in header.names)


def table_rows(stream: Stream, header: Header, keys: Collection[str]) -> Iterator[Row]:
    """Blank rows, and a header that is repeated where files were joined, are passed over."""
    names = [key_of(name) for name in header.names]
    if twice := [name for name in names if name in keys and names.count(name) > 1]:
        raise UserError(f"{stream.path}, line {header.line}: two columns are named {twice[0]!r}. Rename one.")
    width = max(i for i, name in enumerate(names, 1) if name)
    separator = "\t" if len(names) == 1 and ".tsv" in stream.path.name.lower() else header.separator
    csv.field_size_limit(MOST_RECORD_CHARS)
    reader = csv.reader(itertools.islice(stream.lines(), header.line, None), delimiter=separator, strict=True)
    while True:
        place = f"line {header.line + reader.line_num + 1}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise UserError(
                f"{stream.path}, {place}: the quotation marks do not pair up ({error}). Put the whole cell in "
                "quotation marks, and double those inside it."
            ) from error
        if cells is None:
            return
        if not any(cell.strip(PADDING) for cell in cells) or (
            all(map(_same_name, cells, names)) and len(cells) >= width
        ):
            continue
        if len(cells) < width or any(cell.strip(PADDING) for cell in cells[len(names) :]):
            cause = f"the row has {len(cells)} cell(s), but the header in line {header.line} has {width}"
            yield Row(place, ValueError(f"{cause}. Quote a cell that holds {separator!r} or a line break"))
        elif any(undecoded(cell) is not None for cell in cells):
            yield Row(place, ValueError(NOT_DECODED))
        else:
            yield Row(place, {name: cell for name, cell in zip(names, cells, strict=False) if name})


def _same_name(cell: str, name: str) -> bool:
    return len(cell) < 200 and key_of(cell) == name


def parquet_rows(stream: Stream) -> Iterator[Row]:
    import pyarrow.parquet

    try:
        with stream.bytes() as file:
            batches = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False).iter_batches(256)
            for number, fields in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
                yield Row(f"row {number}", fields)
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{stream.path} is damaged or cut short: {error}") from error
