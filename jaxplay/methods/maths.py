"""Whether two maths answers are the same: as text, then as numbers, then symbolically in the sandbox."""

import re
from fractions import Fraction

from jaxplay.sandbox import Sandbox
from jaxplay.text.replies import last_boxed, spoken

_WRAPPED = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}")
_DECORATION = re.compile(r"\\(?:left|right)\b|\\[!,;: $%]|[\s$%]")
_GAP = re.compile(r"(\d,?) +(?=\d)")  # It parts two numbers.
_FRACTION = re.compile(r"(-?)\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_NUMBER = re.compile(r"[-+]?(?:\d{1,300}(?:\.\d{1,300}|/0{0,300}[1-9]\d{0,300})?|\.\d{1,300})", re.ASCII)
_CHOICE = re.compile(r"\(?([A-J])\)?")
_SYMBOLIC = """
from math_verify import parse, verify

def same(gold, answer):
    gold, answer = (parse(f"\\\\boxed{{{text}}}", parsing_timeout=None) for text in (gold, answer))
    return bool(verify(gold, answer, timeout_seconds=None))
"""


def boxed_answer(reply: str) -> str | None:
    """The last box outside the reasoning."""
    return (last_boxed(spoken(reply)) or "").strip() or None


def gold_answer(reference: str) -> str:
    """Of a worked solution, what follows GSM8K's `####` or stands in the last box."""
    return (reference.rpartition("####")[2] if "####" in reference else last_boxed(reference) or reference).strip()


def canonical(answer: str) -> Fraction | str:
    """A number's value, a choice's letter, or else the text without spaces and decoration. Evaluates nothing."""
    text = _GAP.sub(r"\1~", _WRAPPED.sub(r"\1", answer))
    text = _DECORATION.sub("", text).replace("{,}", ",").removesuffix(".")
    if match := _FRACTION.fullmatch(text):
        text = f"{match[1]}{match[2]}/{match[3]}"
    text = text.replace(",", "") if _GROUPED.fullmatch(text) else text
    if _NUMBER.fullmatch(text):
        return Fraction(text)
    return choice[1] if (choice := _CHOICE.fullmatch(text)) else text


async def same_answer(sandbox: Sandbox, answer: str | None, gold: str) -> bool:
    """An answer that makes the comparison hang or crash is wrong."""
    ours, theirs = canonical(answer or ""), canonical(gold)
    if ours == "" or ours == theirs:
        return ours != ""
    if isinstance(ours, Fraction) and isinstance(theirs, Fraction):
        return False
    if isinstance(theirs, str) and _CHOICE.fullmatch(theirs):
        return False
    return (await sandbox.run(_SYMBOLIC, call="same", args=[gold, answer])).value is True
