"""JSON Lines: any file's records, and a corpus that is checked once in full and then read by byte offset."""

import codecs
import json
import threading
from array import array
from collections.abc import Callable, Iterator
from typing import IO, Any, TypeVar

from etils import epath

from jaxplay.data.corpus import Corpus, document_text
from jaxplay.errors import UserError

Value = TypeVar("Value")

_BLOCK = 1 << 20
_PADDING = " \t\r\n\ufeff\x1a\xa0"  # Files joined with `cat` have byte-order marks inside; DOS tools end with Ctrl-Z.
_DECODER = json.JSONDecoder(strict=False)  # A raw tab inside a string can mean only one thing.


class JsonlCorpus(Corpus):
    """Memory holds 16 bytes a document. A bad record is an error now, not hours into a run."""

    def __init__(self, path: epath.Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._starts, self._sizes = array("q"), array("q")
        self._file = path.open("rb")
        try:
            self._encoding = _encoding(self._file.read(4))
            for start, size, _ in scan(self._file, path, document_text):
                self._starts.append(start)
                self._sizes.append(size)
            if not self._starts:
                raise UserError(f'{path} holds no documents. Write one {{"text": "..."}} on each line.')
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return len(self._starts)

    def close(self) -> None:
        self._file.close()

    def _read(self, index: int) -> str:
        with self._lock:
            self._file.seek(self._starts[index])
            line = self._file.read(self._sizes[index])
        try:
            return document_text(_DECODER.decode(line.decode(self._encoding).strip(_PADDING)))
        except ValueError as error:
            raise UserError(f"{self._path} changed after it was opened. Restore it, or start again.") from error


def scan(file: IO[bytes], path: epath.Path, convert: Callable[[Any], Value]) -> Iterator[tuple[int, int, Value]]:
    """The offset, the size and the value of each record. A ValueError from `convert` is reported with its line."""
    file.seek(0)
    encoding, start = _encoding(file.read(4)), 0
    for number, line in enumerate(_lines(file, "\n".encode(encoding)), 1):
        try:
            if text := line.decode(encoding).strip(_PADDING):
                yield start, len(line), convert(_DECODER.decode(text))
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path}, line {number}: {_cause(error)}.") from error
        start += len(line)


def _lines(file: IO[bytes], newline: bytes) -> Iterator[bytes]:
    """Splits on newline alone: U+2028 and its kin are legal inside a JSON string."""
    file.seek(0)
    rest = b""
    while block := file.read(max(_BLOCK, len(rest))):
        rest += block
        start = position = 0
        while (found := rest.find(newline, position)) >= 0:
            position = found + 1
            if found % len(newline) == 0:  # In UTF-16 the same two bytes can also straddle two characters.
                position = found + len(newline)
                yield rest[start:position]
                start = position
        rest = rest[start:]
    yield rest


def _encoding(head: bytes) -> str:
    """By byte-order mark or, as JSON starts with an ASCII character, by where the zero bytes fall."""
    for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        if any(head.startswith(codecs.encode(first, encoding)) for first in "\ufeff{[ \t\r\n"):
            return encoding
    return "utf-8"


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return f"byte {error.start + 1} is not valid {error.encoding.upper()}. Save the file as UTF-8"
    if isinstance(error, json.JSONDecodeError):
        problem = f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
        if "\r" in error.doc:
            return f"{problem}. Its lines end in a bare carriage return; save it with LF or CRLF line endings"
        if error.doc.startswith("["):
            return f"{problem}. This looks like one JSON array; `jq -c '.[]'` turns it into JSON Lines"
        return f'{problem} in {error.doc[:40]!r}. Each line must be one whole object, such as {{"text": "..."}}'
    return "the record is nested too deeply" if isinstance(error, RecursionError) else str(error)
