"""The records of JSON Lines, and of JSON as a whole, each read a piece at a time."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from jaxplay.data.streams import MOST_RECORD_CHARS, NOT_DECODED, PADDING, Row, Stream, undecoded
from jaxplay.errors import UserError

_DECODER = json.JSONDecoder(strict=False)  # A raw tab inside a string can mean only one thing.
_SPACE = re.compile(f"[{PADDING}]*")
_BLOCK = 2**20
_TOO_DEEP = "the record is nested too deeply"


def json_lines(stream: Stream) -> Iterator[Row]:
    """Only a newline ends a line: U+2028 and its kin are legal inside a string."""
    start = 0
    for number, line in enumerate(stream.lines("\n"), 1):
        size = len(line) if line.isascii() or not stream.plain else len(line.encode(errors="surrogateescape"))
        if line.strip(PADDING):
            yield Row(f"line {number}", parse_line(line), (start, size) if stream.plain else None)
        start += size


def parse_line(line: str) -> Any:
    """Returns its ValueError."""
    if undecoded(line) is not None:
        return ValueError(NOT_DECODED)
    try:
        return _DECODER.decode(line.strip(PADDING))
    except RecursionError:
        return ValueError(_TOO_DEEP)
    except json.JSONDecodeError as error:
        if "\r" in error.doc:
            return ValueError(f"{_invalid(error)}. Its lines end in a bare carriage return; save it with LF or CRLF")
        return ValueError(f"{_invalid(error)} in {error.doc[:40]!r}. Each line must be one whole object")
    except ValueError as error:  # A number of thousands of digits.
        return error


def _invalid(error: json.JSONDecodeError) -> str:
    return f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"


def json_values(stream: Stream) -> Iterator[Row]:
    """Objects one after another, or in arrays. An array may end with a comma."""
    with stream.text() as text:
        cursor = _Cursor(text, str(stream.path))
        while first := cursor.peek():
            if first != "[":
                yield cursor.row()
                continue
            cursor.advance()
            while cursor.peek() != "]":
                yield cursor.row()
                if cursor.peek() == ",":
                    cursor.advance()
                elif cursor.peek() != "]":
                    raise cursor.error("a comma or a closing ] is missing. The file may be cut short")
            cursor.advance()


class _Cursor:
    def __init__(self, file: IO[str], name: str) -> None:
        self._file, self._name, self._text, self._at, self._line, self._rows = file, name, "", 0, 1, 0

    def peek(self) -> str:
        """The next character that is no padding, or "" at the end."""
        while True:
            self.advance(len(_SPACE.match(self._text, self._at)[0]))  # type: ignore[index]
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def advance(self, count: int = 1) -> None:
        self._line += self._text.count("\n", self._at, self._at + count)
        self._at += count

    def row(self) -> Row:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                break
            except RecursionError:
                raise self.error(_TOO_DEEP) from None
            except json.JSONDecodeError as error:
                unfinished = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if not (unfinished and self._more()):
                    self.advance(error.pos - self._at)
                    raise self.error(f"not valid JSON ({error.msg.removesuffix(' starting at')})") from None
            except ValueError as error:
                raise self.error(str(error)) from None
        self._rows += 1
        sound, place = undecoded(self._text[self._at : end]) is None, f"line {self._line}, record {self._rows}"
        self.advance(end - self._at)
        return Row(place, value if sound else ValueError(NOT_DECODED))

    def error(self, cause: str) -> UserError:
        return UserError(f"{self._name}, line {self._line}: {cause}.")

    def _more(self) -> bool:
        if (held := len(self._text) - self._at) > MOST_RECORD_CHARS:
            raise self.error(f"a record may have {MOST_RECORD_CHARS:,} characters")
        if block := self._file.read(max(_BLOCK, held)):
            self._text, self._at = self._text[self._at :] + block, 0
        return bool(block)
