"""Finds the answer, the action or the program in a reply. A model can write anything, so all take linear time."""

import ast
import io
import re
import textwrap
import warnings
from typing import NamedTuple

_BRACES = re.compile(r"(?P<box>\\boxed\s*\{)|\\\\(?!boxed)|\\[{}]|[{}]")  # LaTeX's \{ and \} do not nest.
_FLAT_BOXES = [re.compile(r"\\boxed" + r"\{" * depth + r"([^{}]*)" + r"\}" * depth) for depth in (1, 2, 3)]
_OPENING_FENCE = re.compile(r"```[ \t]*python3?[ \t]*\r?\n", re.IGNORECASE)
_FENCE_LINE = re.compile(r"(?m)^[ \t]*```")
_FIELD = re.compile(r"\{\{[^{}]*\}\}|\{([^{}]*)\}")
_REPAIR_ROUNDS = 20
_REPAIR_CHARS = 200_000  # More than any reply budget allows a real program.


def last_boxed(text: str) -> str | None:
    r"""The contents of the last `\boxed{...}` whose braces balance."""
    return text[span] if (span := last_box_span(text)) else None


def last_box_span(text: str) -> slice | None:
    opened: list[int | None] = []  # For each open brace, where its contents start if it is a box.
    start = end = -1
    for match in _BRACES.finditer(text):
        if match["box"] or match[0] == "{":
            opened.append(match.end() if match["box"] else None)
        elif match[0] == "}" and opened and (box := opened.pop()) is not None and box > start:
            start, end = box, match.start()
    return slice(start, end) if start >= 0 else None


def first_boxed(text: str) -> str | None:
    r"""The contents of the first simple `\boxed{...}`.

    Doubled and tripled braces come next, since models copy them from f-strings, and then the last box of any shape.
    """
    match = next(filter(None, (pattern.search(text) for pattern in _FLAT_BOXES)), None)
    return match[1] if match else last_boxed(text)


def boxed_action(reply: str) -> str:
    """What a game's `step` receives: the first box, boxed again because games parse it themselves, or the reply."""
    action = first_boxed(reply)
    return reply.strip() if action is None else f"\\boxed{{{action.strip()}}}"


class Block(NamedTuple):
    before: str
    code: str


def last_python_block(reply: str) -> Block | None:
    """The last fenced `python` block that is closed and not blank."""
    found, start = None, 0
    while (opening := _OPENING_FENCE.search(reply, start)) and (closing := _FENCE_LINE.search(reply, opening.end())):
        found, start = (opening, closing) if reply[opening.end() : closing.start()].strip() else found, closing.end()
    if not found:
        return None
    return Block(reply[: found[0].start()], textwrap.dedent(reply[found[0].end() : found[1].start()]).strip())


def extract_program(reply: str) -> str:
    """The first fenced `python` block, or else the whole reply, with stray f-string braces repaired. Runs nothing."""
    source = _fenced(reply).strip()
    if len(source) > _REPAIR_CHARS:
        return source
    with warnings.catch_warnings(action="ignore"):  # The parser warns of every invalid escape.
        return _repaired(source)


def _fenced(reply: str) -> str:
    opening = _OPENING_FENCE.search(reply)
    if not opening:
        return reply
    line = reply[: opening.start()].rpartition("\n")[2]
    indent = len(line) - len(line.lstrip(" \t"))
    body = reply[opening.end() :]
    # A fence that is indented further, or in mid-line, is more likely part of a string in the program.
    closing = re.search(rf"(?m)^[ \t]{{0,{indent}}}```", body) or re.search(r"(?m)```[ \t\r]*$", body)
    body = body[: closing.start()] if closing else body
    return textwrap.dedent(body) if indent else body


def _repaired(source: str) -> str:
    r"""Rescues f-strings such as f"Reply \\boxed{<your move>}". If that fails, errors should quote the original."""
    lines = io.StringIO(source, newline="").readlines()
    for _ in range(_REPAIR_ROUNDS):
        error = _parse_error("".join(lines))
        if error is None:
            return "".join(lines)
        if not (isinstance(error, SyntaxError) and _repair_line(lines, error)):
            return source
    return source if _parse_error("".join(lines)) else "".join(lines)


def _repair_line(lines: list[str], error: SyntaxError) -> bool:
    last = min(error.lineno or 0, len(lines)) - 1
    if last < 0:
        return False
    # Python 3.11 blames the end of a string that spans lines, so the fault may lie above the line it names.
    suspects = range(last, -1, -1) if "f-string" in error.msg else [last]
    for bare_too in (False, True):  # A bare {} is more often an empty dict than a fault, so it is the last resort.
        for index in suspects:
            if (line := _double_braces(lines[index], bare_too)) != lines[index]:
                lines[index] = line
                return True
    return False


def _double_braces(line: str, bare_too: bool) -> str:
    def double(match: re.Match[str]) -> str:
        inner = match[1]
        if inner is None:
            keep = True
        elif inner.strip():  # A set, a dict, or a field with its format.
            keep = any(not _parse_error(code) for code in (match[0], f"f'''{match[0]}'''", f'f"""{match[0]}"""'))
        else:
            keep = not (bare_too or line[match.start() - 1 : match.start()].isalnum())
        return match[0] if keep else f"{{{match[0]}}}"

    return _FIELD.sub(double, line)


def _parse_error(source: str) -> Exception | None:
    try:
        ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return error
    return None
