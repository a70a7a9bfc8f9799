"""The rows of CSV, TSV and Parquet files."""

import csv
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from jaxplay.data.corpus import key_of
from jaxplay.data.streams import MOST_RECORD_CHARS, NOT_DECODED, PADDING, Row, Stream, undecoded
from jaxplay.errors import UserError

SEPARATORS, HEADER_WITHIN = ",\t;|", 30  # Lines.


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


class Cell(str):
    """Text from a table, which may stand for a list or an object."""


def find_header(head: str, keys: Collection[str]) -> Header | None:
    """The first line that names one of `keys`. If it says nothing else and the next one has more, it is a title."""
    options = []
    for number, line in enumerate(head.replace("\r\n", "\n").replace("\r", "\n").split("\n")[:HEADER_WITHIN], 1):
        if line.strip(PADDING + SEPARATORS):
            line = line[:50_000].lstrip("\ufeff")
            splits = [Header(number, each, next(_reader([line], each, strict=False))) for each in SEPARATORS]
            named = [each for each in splits if any(key_of(name) in keys for name in each.names)]
            options.append(max(named, key=lambda each: len(each.names), default=None))
    for header, following in itertools.pairwise([*options, None]):
        if header:
            return following if following and _filled(header) == 1 < _filled(following) else header
    return None


def _filled(header: Header) -> int:
    return sum(bool(name.strip()) for name in header.names)


def _reader(lines: Iterable[str], separator: str, strict: bool = True) -> Any:
    csv.field_size_limit(MOST_RECORD_CHARS)
    return csv.reader(lines, delimiter=separator, strict=strict, skipinitialspace=separator != "\t")


def _cells(stream: Stream, header: Header) -> Iterator[tuple[int, list[str]]]:
    """With their first line. Tab-separated text often has no quoting: a line that is a whole row is taken as it is."""
    separator = "\t" if len(header.names) == 1 and ".tsv" in stream.path.name.lower() else header.separator
    lines, number = itertools.islice(stream.lines(), header.line, None), header.line + 1
    for line in lines:
        whole = separator == "\t" and line.count("\t") == len(header.names) - 1 > 0 and not _opens_last_cell(line)
        reader = _reader([line] if whole else itertools.chain([line], lines), separator)
        try:
            yield number, next(reader, [])
        except csv.Error as error:
            if not whole:
                raise UserError(
                    f"{stream.path}, line {number}: the quotation marks do not pair up ({error}). Put the whole cell "
                    "in quotation marks, and double those inside it."
                ) from error
            yield number, line.rstrip("\n").split("\t")
        number += reader.line_num


def _opens_last_cell(line: str) -> bool:
    """Whether that cell is quoted, and goes on in the next line."""
    return bool(re.fullmatch(r'"(?:[^"]|"")*+', line.rpartition("\t")[2]))


def table_rows(stream: Stream, header: Header, keys: Collection[str]) -> Iterator[Row]:
    """Blank rows, and a header that is repeated where files were joined, are passed over."""
    names = [key_of(name) for name in header.names]
    if twice := [name for name in names if name in keys and names.count(name) > 1]:
        raise UserError(f"{stream.path}, line {header.line}: two columns are named {twice[0]!r}. Rename one.")
    width = max(i for i, name in enumerate(names, 1) if name)
    for number, cells in _cells(stream, header):
        place, repeated = f"line {number}", len(cells) >= width and all(map(_same_name, cells, names))
        if repeated or not any(cell.strip(PADDING) for cell in cells):
            continue
        if len(cells) < width or any(cell.strip(PADDING) for cell in cells[width:]):
            cause = f"the row has {len(cells)} cell(s), but the header in line {header.line} has {width}"
            yield Row(place, ValueError(f"{cause}. Quote a cell that holds {header.separator!r} or a line break"))
        elif any(undecoded(cell) is not None for cell in cells):
            yield Row(place, ValueError(NOT_DECODED))
        else:
            yield Row(place, {name: Cell(cell) for name, cell in zip(names, cells, strict=False) if name})


def _same_name(cell: str, name: str) -> bool:
    return len(cell) < 200 and key_of(cell) == name


def parquet_rows(stream: Stream) -> Iterator[Row]:
    import pyarrow.parquet

    try:
        with stream.bytes() as file:
            batches = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False).iter_batches(256)
            for number, fields in enumerate((row for batch in batches for row in _plain(batch)), 1):
                yield Row(f"row {number}", fields)
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{stream.path} is damaged or cut short: {error}") from error


def _plain(batch: Any) -> list[dict[str, Any]]:
    """A float32 of 0.1 should read as that, and not as 0.10000000149."""
    import pyarrow

    for place, column in enumerate(batch.schema):
        if column.type == pyarrow.float32():
            batch = batch.set_column(place, column.name, batch[place].cast("string").cast("double"))
    return batch.to_pylist()
