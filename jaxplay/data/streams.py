"""A file's bytes and text, whatever its compression and its encoding."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from etils import epath

from jaxplay.errors import UserError

MOST_RECORD_CHARS = 2**28  # LiveCodeBench keeps a problem's tests on one line, which takes tens of megabytes.
JSON_SUFFIXES, TABLE_SUFFIXES = (".jsonl", ".ndjson", ".json"), (".csv", ".tsv")
DATA_SUFFIXES, TEXT_SUFFIXES = (*JSON_SUFFIXES, ".parquet", *TABLE_SUFFIXES), (".txt", ".md", ".markdown", ".rst")
PADDING = " \t\r\n\ufeff\x1a\xa0"  # Files joined with `cat` have byte-order marks inside; DOS tools end with Ctrl-Z.
PACKED = re.compile(r"\.(gz|gzip|zst|zstd|bz2|xz)$")
NOT_DECODED = "the text is not valid UTF-8. Save the file as UTF-8"

_SURROGATE = re.compile("[\ud800-\udfff]")


class Row(NamedTuple):
    place: str  # Such as "line 3".
    fields: Any  # A ValueError, if this row cannot be read but the next can.
    span: tuple[int, int] | None = None  # Its offset and size in bytes, if it is a line of JSON in a plain file.


def _zstandard(file: IO[bytes]) -> Any:
    import pyarrow

    return io.BufferedReader(pyarrow.CompressedInputStream(file, "zstd"))


_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _zstandard,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}


def suffix(path: epath.Path) -> str:
    """In lower case, and without that of a compression."""
    name = PACKED.sub("", path.name.lower())
    return name[name.rfind(".") :] if "." in name else ""


class Stream:
    """Attributes:
    head: The first bytes, unpacked.
    plain: Whether it is UTF-8 and not compressed, so that an offset in the text is one in the file.
    """

    def __init__(self, path: epath.Path) -> None:
        self.path = path
        with path.open("rb") as file:
            magic = file.read(8)
        self._unpack = next((unpack for start, unpack in _COMPRESSIONS.items() if re.match(start, magic)), None)
        with self.bytes() as file:
            self.head: bytes = file.read(2**18)
        self.encoding = _encoding(self.head)
        self.plain = self.encoding == "utf-8" and not self._unpack

    @contextlib.contextmanager
    def bytes(self) -> Iterator[Any]:
        with self.path.open("rb") as file:
            try:
                yield self._unpack(file) if self._unpack else file
            except (EOFError, OSError, zlib.error, lzma.LZMAError, UnicodeDecodeError) as error:
                if isinstance(error, OSError) and not self._unpack:
                    raise
                raise UserError(f"{self.path} is damaged or cut short: {error}. Copy or download it again.") from error

    @contextlib.contextmanager
    def text(self, newline: str | None = None) -> Iterator[IO[str]]:
        """What does not decode becomes a surrogate, which `undecoded` finds."""
        errors = "surrogateescape" if self.encoding == "utf-8" else "surrogatepass"
        with self.bytes() as file, io.TextIOWrapper(file, self.encoding, errors, newline) as text:
            yield text

    def lines(self, newline: str | None = None) -> Iterator[str]:
        with self.text(newline) as text:
            for number, line in enumerate(iter(lambda: text.readline(MOST_RECORD_CHARS + 1), ""), 1):
                if len(line) > MOST_RECORD_CHARS:
                    raise UserError(f"{self.path}, line {number}: a line may have {MOST_RECORD_CHARS:,} characters.")
                yield line


def undecoded(text: str) -> int | None:
    """Where the first byte stands that was no text."""
    return None if text.isascii() or not (match := _SURROGATE.search(text)) else match.start()


def _encoding(head: bytes) -> str:
    """By byte-order mark or, as a data file starts with ASCII, by where the zero bytes fall."""
    for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        width = len("a".encode(encoding))
        first = head[: 2 * width].decode(encoding, "replace")
        if first.startswith("\ufeff") or (len(first) == 2 and first.isascii() and "\0" not in first):
            return encoding
    return "utf-8"
