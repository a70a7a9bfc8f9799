"""Tells a file's format, by its content before its name, and gives its rows."""

import re
from collections.abc import Collection, Iterator, Mapping

from etils import epath

from jaxplay.data.archives import archive_rows, is_archive
from jaxplay.data.corpus import MAX_DOCUMENT_CHARS, any_case, key_of
from jaxplay.data.json_rows import json_lines, json_values
from jaxplay.data.sources import JSON_SUFFIXES, TABLE_SUFFIXES, TEXT_SUFFIXES, suffix
from jaxplay.data.streams import NOT_DECODED, PADDING, Row, Stream, undecoded
from jaxplay.data.tables import Header, find_header, parquet_rows, table_rows
from jaxplay.errors import UserError

_UNREAD = {
    b"PK\x03\x04": "a ZIP or Office file. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Office file. Save it as CSV",
    b"ARROW1": "an Arrow file. Save it as Parquet",
    b"\xff\xff\xff\xff": "an Arrow file. Save it as Parquet",
    b"%PDF": "a PDF. Extract its text first",
    b"version https://git-lfs": "a Git LFS pointer. Fetch the file with `git lfs pull`",
}
_JSON = re.compile(r'(\[\s*)?\{\s*["}]')
_JSON_LINE = re.compile(r'^\s?(\{|\[\s*["\[\]])', re.MULTILINE)  # Enough where the name says JSON.
_NOT_LINES = re.compile(r"\[|[^\n]*?[{\[,][ \t]*\r?\n(?!\{)")  # An array, or a first line that is left open.


def file_rows(path: epath.Path, keys: Collection[str], is_corpus: bool = False) -> Iterator[Row]:
    """`keys` are those that the caller looks for, in lower case. A text file is one row, under "text"."""
    with path.open("rb") as file:
        yield from _rows(Stream(str(path), file), keys, is_corpus)


def _rows(stream: Stream, keys: Collection[str], is_corpus: bool) -> Iterator[Row]:
    with stream.reading():
        if is_archive(stream):
            yield from archive_rows(stream, lambda member: _rows(member, keys, is_corpus), with_text=is_corpus)
        elif stream.head.startswith(b"PAR1"):
            yield from parquet_rows(stream, is_corpus)
        elif kind := next((kind for magic, kind in _UNREAD.items() if stream.head.startswith(magic)), None):
            raise UserError(f"{stream.name} is {kind}.")
        else:
            yield from _text_rows(stream, keys, is_corpus)


def _text_rows(stream: Stream, keys: Collection[str], is_corpus: bool) -> Iterator[Row]:
    whole, ending = stream.head.decode(stream.encoding, "replace"), suffix(stream.name)
    head = whole.lstrip(PADDING)
    if _JSON.match(head) or (ending in JSON_SUFFIXES and "\0" not in head[:1000] and _JSON_LINE.search(head)):
        return _unwrapped((json_values if _NOT_LINES.match(head) else json_lines)(stream), keys)
    if "\0" in head[:1000] and ("\ufffd" in head[:1000] or ending not in TABLE_SUFFIXES):
        raise UserError(f"{stream.name} holds no text (it has NUL bytes), and is in no format of docs/data.md.")
    header = None if ending in TEXT_SUFFIXES[1:] else find_header(whole, keys)
    if ending in TEXT_SUFFIXES and not _plainly_a_table(header):
        return _document(stream)
    if header:
        return table_rows(stream, header, keys, is_corpus)
    if ending in JSON_SUFFIXES or not head:
        return json_lines(stream)
    problem = "has no header" if ending in TABLE_SUFFIXES else "is not JSON, Parquet, .txt or .md, nor a table"
    raise UserError(
        f"{stream.name}, line 1: the file {problem} that names one of the columns {', '.join(keys)}. "
        f"It starts with {head.partition(chr(10))[0][:80]!r}."
    )


def _plainly_a_table(header: Header | None) -> bool:
    """A spreadsheet saves its tab-separated text as .txt. A book may open with its table of contents."""
    if header is None or len(header.names) < 2 or header.line > 1 or "contents" in map(key_of, header.names[:1]):
        return False
    return all(re.fullmatch(r"[\w.-]*", name) for name in header.names)


def _document(stream: Stream) -> Iterator[Row]:
    with stream.text() as file:
        text = file.read(MAX_DOCUMENT_CHARS + 2).removeprefix("\ufeff")
    if (bad := undecoded(text)) is not None:
        yield Row(f"line {text.count(chr(10), 0, bad) + 1}", ValueError(NOT_DECODED))
    else:
        end = text.find("\n", len(text.rstrip())) + 1  # Blank lines at the end are no part of it.
        yield Row("line 1", {"text": text[: end or None]})


def _unwrapped(rows: Iterator[Row], keys: Collection[str]) -> Iterator[Row]:
    """An object such as {"data": [...]} stands for the records in its one list."""
    for row in rows:
        if isinstance(row.fields, dict) and any_case(row.fields).keys().isdisjoint(keys):
            lists = [v for v in row.fields.values() if isinstance(v, list) and v and isinstance(v[0], Mapping)]
            if len(lists) == 1 and not any_case(lists[0][0]).keys().isdisjoint(keys):
                yield from (Row(f"{row.place}, item {i}", fields) for i, fields in enumerate(lists[0], 1))
                continue
        yield row
