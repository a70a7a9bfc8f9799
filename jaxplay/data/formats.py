"""Tells a file's format, by its content before its name, and gives its rows."""

import re
from collections.abc import Collection, Iterator, Mapping

from etils import epath

from jaxplay.data.corpus import MOST_DOCUMENT_CHARS, any_case, key_of
from jaxplay.data.json_rows import json_lines, json_values
from jaxplay.data.streams import (
    JSON_SUFFIXES,
    NOT_DECODED,
    PADDING,
    TABLE_SUFFIXES,
    TEXT_SUFFIXES,
    Row,
    Stream,
    suffix,
    undecoded,
)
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
_OPENS_LINE = re.compile(r"[^\n]*?[{\[,][ \t]*\r?\n")  # As the first line of indented JSON does.


def file_rows(path: epath.Path, keys: Collection[str]) -> Iterator[Row]:
    """`keys` are those that the caller looks for, in lower case. A text file is one row, under "text"."""
    stream, ending = Stream(path), suffix(path)
    if stream.head.startswith(b"PAR1"):
        return parquet_rows(stream)
    if kind := next((kind for magic, kind in _UNREAD.items() if stream.head.startswith(magic)), None):
        raise UserError(f"{path} is {kind}.")
    whole = stream.head.decode(stream.encoding, "replace")
    head = whole.lstrip(PADDING)
    if "\0" in head[:1000] and ("\ufffd" in head[:1000] or ending not in TABLE_SUFFIXES) and not _JSON.match(head):
        raise UserError(f"{path} holds no text, and is in no format that jaxplay reads. See docs/data.md.")
    if _JSON.match(head) or (ending in JSON_SUFFIXES and re.match(r'\{|\[\s*["\[\]]', head)):
        indented = head.startswith("[") or (_OPENS_LINE.match(head) and not re.match(r"[^\n]*\n\{", head))
        return _unwrapped((json_values if indented else json_lines)(stream), keys)
    if ending in JSON_SUFFIXES and '\n{"' in head:  # Its first line is damaged.
        return json_lines(stream)
    header = None if ending in TEXT_SUFFIXES[1:] else find_header(whole, keys)
    if ending in TEXT_SUFFIXES and not _plainly_a_table(header):
        return _document(stream)
    if header:
        return table_rows(stream, header, keys)
    if ending in JSON_SUFFIXES or not head:
        return json_lines(stream)
    problem = "has no header" if ending in TABLE_SUFFIXES else "is not JSON, Parquet, .txt or .md, nor a table"
    raise UserError(
        f"{path}, line 1: the file {problem} that names one of the columns {', '.join(keys)}. "
        f"It starts with {head.partition(chr(10))[0][:80]!r}."
    )


def _plainly_a_table(header: Header | None) -> bool:
    """A spreadsheet saves its tab-separated text as .txt. A book may open with its table of contents."""
    if header is None or len(header.names) < 2 or header.line > 1 or "contents" in map(key_of, header.names[:1]):
        return False
    return all(re.fullmatch(r"[\w.-]*", name) for name in header.names)


def _document(stream: Stream) -> Iterator[Row]:
    with stream.text() as file:
        text = file.read(MOST_DOCUMENT_CHARS + 2).removeprefix("\ufeff")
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
