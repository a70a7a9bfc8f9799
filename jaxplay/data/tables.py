"""The rows of CSV, TSV and Parquet files."""

import contextlib
import csv
import itertools
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from jaxplay.data.corpus import MAX_DOCUMENT_CHARS, TEXT_KEYS, TITLE_KEY, key_of
from jaxplay.data.streams import LIMITS, MAX_RECORD_CHARS, NOT_DECODED, PADDING, Row, Stream, undecoded
from jaxplay.errors import UserError

SEPARATORS, HEADER_WITHIN = ",\t;|", 30  # Lines.
_BATCH_ROWS, _BATCH_BYTES = 256, 2**23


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


def _reader(lines: Iterable[str], separator: str, strict: bool = True, most: int = MAX_RECORD_CHARS) -> Any:
    csv.field_size_limit(most)
    return csv.reader(lines, delimiter=separator, strict=strict, skipinitialspace=separator != "\t")


def _cells(stream: Stream, header: Header, most: int) -> Iterator[tuple[int, list[str]]]:
    """With their first line. Tab-separated text often has no quoting: a line that is a whole row is taken as it is."""
    separator = (
        "\t" if len(header.names) == 1 and ".tsv" in stream.name.rpartition("/")[2].lower() else header.separator
    )
    lines, number = itertools.islice(stream.lines(), header.line, None), header.line + 1
    for line in lines:
        whole = separator == "\t" and line.count("\t") == len(header.names) - 1 > 0 and not _opens_last_cell(line)
        reader = _reader([line] if whole else itertools.chain([line], lines), separator, most=most)
        try:
            yield number, next(reader, [])
        except csv.Error as error:
            if "field limit" in str(error) and not whole:
                raise UserError(
                    f"{stream.name}, line {number}: a cell is too long, or a quotation mark is not closed. {LIMITS}."
                ) from error
            if not whole:
                raise UserError(
                    f"{stream.name}, line {number}: the quotation marks do not pair up ({error}). Put the whole cell "
                    "in quotation marks, and double those inside it."
                ) from error
            yield number, line.rstrip("\n").split("\t")
        number += reader.line_num


def _opens_last_cell(line: str) -> bool:
    """Whether that cell is quoted, and goes on in the next line."""
    return bool(re.fullmatch(r'"(?:[^"]|"")*+', line.rpartition("\t")[2]))


def table_rows(stream: Stream, header: Header, keys: Collection[str], is_corpus: bool) -> Iterator[Row]:
    """Blank rows, and a header that is repeated where files were joined, are passed over."""
    names = [key_of(name) for name in header.names]
    if twice := [name for name in names if name in keys and names.count(name) > 1]:
        raise UserError(f"{stream.name}, line {header.line}: two columns are named {twice[0]!r}. Rename one.")
    width = max(i for i, name in enumerate(names, 1) if name)
    most = 2 * MAX_DOCUMENT_CHARS if is_corpus else MAX_RECORD_CHARS  # `csv` holds four bytes a character.
    for number, cells in _cells(stream, header, most):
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


def parquet_rows(stream: Stream, is_corpus: bool) -> Iterator[Row]:
    import pyarrow.parquet

    with contextlib.nullcontext(stream.file) if stream.direct else tempfile.TemporaryFile() as file:
        if not stream.direct:  # Parquet is read from its end, and what is packed cannot go back.
            shutil.copyfileobj(stream.file, file)
        try:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            batches = _batches(stream.name, table, is_corpus)
            for number, fields in enumerate((row for batch in batches for row in _plain(batch)), 1):
                yield Row(f"row {number}", fields)
        except (pyarrow.ArrowException, OSError) as error:
            raise stream.damaged(error) from error


def _batches(name: str, table: Any, is_corpus: bool) -> Iterator[Any]:
    """A row group gives the mean size of its rows, but counts a repeated value once. So each batch sizes the next."""
    names, columns = table.schema_arrow.names, None
    if is_corpus and any(key_of(each) in TEXT_KEYS for each in names):  # Others may hold images or embeddings.
        columns = [each for each in names if key_of(each) in (*TEXT_KEYS, TITLE_KEY)]
    for number in range(table.num_row_groups):
        group = table.metadata.row_group(number)
        chunks = map(group.column, range(group.num_columns))
        total = sum(each.total_uncompressed_size for each in chunks if not columns or each.path_in_schema in columns)
        mean = total // max(group.num_rows, 1)
        if mean > (4 * MAX_DOCUMENT_CHARS if is_corpus else MAX_RECORD_CHARS):  # In UTF-8, up to 4 bytes each.
            raise UserError(f"{name}, row group {number + 1}: its rows have {mean:,} bytes on average. {LIMITS}.")
        for batch in table.iter_batches(1, [number], columns, use_threads=False):
            size = max(mean, batch.nbytes // max(len(batch), 1), 1)
            table.reader.set_batch_size(max(1, min(_BATCH_ROWS, 4 * len(batch), _BATCH_BYTES // size)))
            yield batch


def _plain(batch: Any) -> list[dict[str, Any]]:
    """A float32 of 0.1 should read as that, and not as 0.10000000149."""
    import pyarrow

    for place, column in enumerate(batch.schema):
        if column.type == pyarrow.float32():
            batch = batch.set_column(place, column.name, batch[place].cast("string").cast("double"))
    return batch.to_pylist()
