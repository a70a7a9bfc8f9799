"""Tells a reply's reasoning from what it says. All of it takes linear time.

Reasoning runs from a `<think>` to the next `</think>`, or to the end. Outside it, a tag that is quoted is mere text.
"""

import re
from collections.abc import Iterator, Sequence

OPEN, CLOSE = "<think>", "</think>"

_QUOTES = (  # Each way to quote a tag: its opening and contents, and its closing.
    (r"```\w*+[ \t\r]*+\n(?:(?!```).)*+", r"```(?!\w)"),
    (r"(?<!`)`[^`\n]++", r"`(?!`)"),
    (r"<parameter=(?:(?!<parameter=|</parameter>).)*+", "</parameter>"),
    (r'"""(?:(?!""").)*+', '"""'),
    (r"(?<!\w)'''(?:(?!''').)*+", "'''"),
    (r'(?<![\d\\])"(?:\\.|[^"\\\n])*+', r'"(?!\w)'),
    (r"(?:(?<![\w)\]}\\])|(?<==r))'(?:\\.|[^'\\\n])*+", r"'(?!\w)"),  # Neither an apostrophe nor a prime.
)
_TOKENS = re.compile("|".join([OPEN, CLOSE, *map("".join, _QUOTES)]), re.DOTALL)
# Whether to stop cannot depend on what comes later, so there a quote counts from its opening on.
_TOKENS_SO_FAR = re.compile("|".join([OPEN, *(f"{start}(?:{end})?" for start, end in _QUOTES)]), re.DOTALL)
_BLANK = re.compile(r"\s*")


def after_reasoning(reply: str) -> str:
    """What follows the last reasoning that was closed, up to any that never was.

    A `</think>` alone makes all before it reasoning, since a template may have written the opening tag.
    """
    said = 0
    for start, end in _blocks(reply, _TOKENS):
        if end is None:
            return reply[said:start]
        said = end
    return reply[said:]


def with_opening(reply: str) -> str:
    """A reply whose reasoning the template opened. It gets that `<think>` if it would be misread without."""
    whole = OPEN + reply
    return reply if CLOSE in reply and after_reasoning(reply) == after_reasoning(whole) else whole


def first_stop(reply: str, stops: Sequence[str], opened: bool | None = None, final: bool = True) -> int | None:
    """Where the first of `stops` ends. Reasoning, its tags and the blank after it stop nothing, unless a tag is named.

    Args:
        opened: Whether the template opened the reasoning. None tells by the first tag.
        final: False if the reply may go on.
    """
    if opened is None:
        first = next(_blocks(reply, _TOKENS), None)
        opened = first is not None and reply.startswith(CLOSE, first[0])
    ends = [at + len(stop) for stop in stops if (OPEN in stop or CLOSE in stop) and (at := reply.find(stop)) >= 0]
    for start, end in _stoppable(reply, opened, final):
        ends += [at + len(stop) for stop in stops if (at := reply.find(stop, start, end)) >= 0]
    return min(ends, default=None)


def _stoppable(reply: str, opened: bool, final: bool) -> Iterator[tuple[int, int]]:
    """A `<think>` in mid-reply is part of these spans, since a stop cannot wait to see whether a `<` becomes one."""
    text, shift = OPEN * opened + reply, len(OPEN) * opened
    said, first = 0, _past_blank(text, 0)
    for start, end in _blocks(text, _TOKENS_SO_FAR):
        if said or not opened:
            yield max(0, said - shift), start + len(OPEN) * (start > first) - shift
        if end is None:
            return
        said = _past_blank(text, end)
    undecided = not final and OPEN.startswith(text[first:])
    yield said - shift, first if undecided else len(reply)


def _blocks(reply: str, tokens: re.Pattern[str]) -> Iterator[tuple[int, int | None]]:
    """The start and end of each block of reasoning, or of a closing tag alone. An unclosed block ends in None."""
    at, last = 0, reply.rfind("think>")
    while at < last and (match := tokens.search(reply, at)):
        at = match.end()
        if match[0] == OPEN:
            if (closing := reply.find(CLOSE, at)) < 0:
                yield match.start(), None
                return
            at = closing + len(CLOSE)
        if match[0] in (OPEN, CLOSE):
            yield match.start(), at


def _past_blank(text: str, at: int) -> int:
    return blank.end() if (blank := _BLANK.match(text, at)) else at
