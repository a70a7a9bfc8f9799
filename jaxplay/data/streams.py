"""A file's bytes and text, whatever its compression and its encoding."""

import bz2
import contextlib
import gzip
import io
import json
import lzma
import re
import sys
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

import filetype
from filetype.types import archive

from jaxplay.data.corpus import MAX_DOCUMENT_CHARS
from jaxplay.errors import UserError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_RECORD_CHARS = 2**28  # LiveCodeBench keeps a problem's tests on one line, which takes tens of megabytes.
LIMITS = f"A document may have {MAX_DOCUMENT_CHARS:,} characters, and a line or a record {MAX_RECORD_CHARS:,}"
PADDING = " \t\r\n\ufeff\x1a\xa0"  # Files joined with `cat` have byte-order marks inside; DOS tools end with Ctrl-Z.
NOT_DECODED = "the text is not valid UTF-8. Save the file as UTF-8"

_HEAD_BYTES, _PIECE_CHARS = 2**18, 2**22
_SURROGATE = re.compile("[\ud800-\udfff]")
_UNPACK: dict[Any, Callable[[Any], Any]] = {
    archive.Gz(): gzip.open,
    archive.Zstd(): zstd.open,
    archive.Bz2(): bz2.open,
    archive.Xz(): lzma.open,
}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, tarfile.TarError, UnicodeDecodeError)


class Row(NamedTuple):
    place: str  # Such as "line 3".
    fields: Any  # A ValueError, if this row cannot be read but the next can.
    span: tuple[int, int] | None = None  # Its offset and size in bytes, if it is a line of JSON in a plain file.


class Stream:
    """A file or a member of an archive, to be read once.

    Attributes:
        file: Its bytes, unpacked.
        head: The first of them.
        direct: Whether an offset in `file` is one in the file that the user named.
    """

    def __init__(self, name: str, file: Any, is_member: bool = False) -> None:
        file = io.BufferedReader(file, _HEAD_BYTES)
        unpack = _UNPACK.get(filetype.match(file.peek(), _UNPACK))
        self.name, self.direct = name, not (unpack or is_member)
        self.file = io.BufferedReader(unpack(file), _HEAD_BYTES) if unpack else file
        with self.reading():
            self.head: bytes = self.file.peek()
        self.encoding = json.detect_encoding(self.head).removesuffix("-sig")  # The mark counts in offsets.

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Names the file in what its decoders raise. Of those, gzip's and bzip2's raise an OSError with no number."""
        try:
            yield
        except (*_DAMAGE, OSError) as error:
            if isinstance(error, OSError) and (self.direct or error.errno):
                raise
            raise self.damaged(error) from error

    def damaged(self, error: Exception) -> Exception:
        """Libraries in C report a failed allocation as they report damage."""
        if isinstance(error, MemoryError) or re.search("bad_alloc|alloc.* (failed|error)|of memory", str(error), re.I):
            return MemoryError()
        cause = " ".join(str(error).split()).removesuffix(".")
        return UserError(f"{self.name} is damaged or cut short: {cause}. Copy or download it again.")

    def text(self, newline: str | None = None) -> IO[str]:
        """What does not decode becomes a surrogate, which `undecoded` finds."""
        errors = "surrogateescape" if self.encoding == "utf-8" else "surrogatepass"
        return io.TextIOWrapper(self.file, self.encoding, errors, newline)

    def lines(self, newline: str | None = None) -> Iterator[str]:
        size = min(_PIECE_CHARS, MAX_RECORD_CHARS)
        with self.text(newline) as text:
            for number, line in enumerate(iter(lambda: text.readline(size), ""), 1):
                yield line if len(line) < size else self._long_line(line, text, number)

    def _long_line(self, piece: str, text: IO[str], number: int) -> str:
        """It waits on disk until it is known to be within the limit."""
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="surrogatepass", newline="") as line:
            size = line.write(piece)
            while not piece.endswith("\n") and (piece := text.readline(_PIECE_CHARS)):
                if (size := size + line.write(piece)) > MAX_RECORD_CHARS:
                    raise UserError(f"{self.name}, line {number}: a line may have {MAX_RECORD_CHARS:,} characters.")
            line.seek(0)
            return line.read()


def undecoded(text: str) -> int | None:
    """Where the first byte stands that was no text."""
    return None if text.isascii() or not (match := _SURROGATE.search(text)) else match.start()
