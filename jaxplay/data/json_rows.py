"""The records of JSON Lines, and of JSON as a whole, each read a piece at a time."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

import ijson
from ijson.backends import python as backend  # The one in C garbles the text around half a surrogate pair.

from jaxplay.data.streams import MAX_RECORD_CHARS, NOT_DECODED, PADDING, Row, Stream, undecoded
from jaxplay.errors import UserError

_DECODER = json.JSONDecoder(strict=False)  # A raw tab inside a string can mean only one thing.
_BLOCK, _MAX_DEPTH = 2**20, 500
_OBJECT = re.compile(r'(\{\s*(?:"|$))')  # The parser frees its buffer only when a piece ends outside a string.
_CONSTANTS = {"NaN": "null", "Infinity": '"Infinity"', "-Infinity": '"-Infinity"'}
_TOO_DEEP = "the record is nested too deeply"


def json_lines(stream: Stream) -> Iterator[Row]:
    """Only a newline ends a line: U+2028 and its kin are legal inside a string."""
    start, plain = 0, stream.direct and stream.encoding == "utf-8"
    for number, line in enumerate(stream.lines("\n"), 1):
        size = len(line) if line.isascii() or not plain else len(line.encode(errors="surrogateescape"))
        if line.lstrip(PADDING):
            yield Row(f"line {number}", parse_line(line), (start, size) if plain else None)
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
        invalid = f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
        if "\r" in error.doc:
            return ValueError(f"{invalid}. Its lines end in a bare carriage return; save it with LF or CRLF")
        return ValueError(f"{invalid} in {error.doc[:40]!r}. Each line must be one whole object")
    except ValueError as error:  # A number of thousands of digits.
        return error


class _AsPythonWrites:
    """Lets NaN, Infinity and a raw tab through to the parser. The lexer cuts those words at each capital letter."""

    def __init__(self, parser: Any) -> None:
        self._parser, self._held = parser, ""

    def send(self, found: tuple[int, str | None]) -> None:
        place, lexeme = found
        lexeme, self._held = lexeme and self._held + lexeme.replace("\t", r"\t"), ""
        if lexeme in ("N", "Na", "I", "-", "-I"):
            self._held = lexeme
        else:
            self._parser.send((place, lexeme and _CONSTANTS.get(lexeme, lexeme)))


def json_values(stream: Stream) -> Iterator[Row]:
    """Objects one after another, or in arrays. A record's line is its last."""
    events, builder = ijson.sendable_list(), ijson.ObjectBuilder()
    parser = backend.Lexer(_AsPythonWrites(backend.parse_value(events, multivalue=True, use_float=True)))
    number, held, in_array, spoilt = 0, 0, False, False  # `held` counts the characters since the last record.
    try:
        for line, piece in _pieces(stream):
            if (held := held + len(piece)) > MAX_RECORD_CHARS:
                raise UserError(f"{stream.name}, line {line}: a record may have {MAX_RECORD_CHARS:,} characters.")
            spoilt |= undecoded(piece) is not None
            parser.send(piece)
            for event, value in events:
                if not builder.containers and event == ("end_array" if in_array else "start_array"):
                    in_array = not in_array
                    continue
                builder.event(event, value)
                if len(builder.containers) > _MAX_DEPTH:
                    raise UserError(f"{stream.name}, line {line}: {_TOO_DEEP}.")
                if not builder.containers:
                    number += 1
                    yield Row(f"line {line}, record {number}", ValueError(NOT_DECODED) if spoilt else builder.value)
                    held, spoilt = 0, False
            events.clear()
        parser.close()
    except (ijson.JSONError, json.JSONDecodeError) as error:
        cause = re.sub(r" at(:.*| \d+)$", "", str(error))[:80]  # Its offsets are not the file's.
        raise UserError(
            f"{stream.name}, line {line}: not valid JSON ({cause}) in {piece.strip()[:40]!r}. The file may be cut "
            "short, or hold a comment or a comma too many."
        ) from error
    finally:
        with contextlib.suppress(ijson.JSONError):  # Or it would print that the rest is missing.
            parser.close()


def _pieces(stream: Stream) -> Iterator[tuple[int, str]]:
    """With their line. Each object starts a new one, so no piece belongs to two records."""
    line, opens = 1, True
    with stream.text() as text:
        while block := text.readline(_BLOCK):
            bare = block.lstrip(PADDING) if opens else block
            bare = bare.rstrip(PADDING) + "\n" if len(block) < _BLOCK else bare
            yield from ((line, piece) for piece in _OBJECT.split(bare) if piece)
            line += (opens := block.endswith("\n"))
