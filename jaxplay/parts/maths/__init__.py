"""Whether two maths answers are the same: as text, then as numbers, then symbolically in the sandbox."""

import logging
import re
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

from jaxplay.parts.maths.notation import LETTER, canonical, half_width, is_word, same_time, without_e_notation
from jaxplay.parts.maths.units import Quantity, quantities, units_agree
from jaxplay.sandbox import Sandbox, StalledError
from jaxplay.text import after_reasoning
from jaxplay.text.replies import last_boxed

_SYMBOLIC = Path(__file__).with_name("symbolic.py").read_text()
_HARMLESS = r"\frac{x}{\sqrt{2}}"  # An answer that takes the comparison through all of its stages.

_logger = logging.getLogger(__name__)


def boxed_answer(reply: str) -> str | None:
    """The last box outside the reasoning."""
    return (last_boxed(after_reasoning(reply)) or "").strip() or None


def gold_answer(reference: str) -> str:
    """Of a worked solution, what follows GSM8K's `####` or stands in the last box."""
    return (reference.rpartition("####")[2] if "####" in reference else last_boxed(reference) or reference).strip()


async def any_same(sandbox: Sandbox, answer: str | None, golds: Sequence[str]) -> bool | None:
    """None if no gold answer is the same and one could not be compared."""
    verdicts = [await same_answer(sandbox, answer, gold) for gold in golds]
    return any(verdicts) or (None if None in verdicts else False)


async def same_answer(sandbox: Sandbox, answer: str | None, gold: str) -> bool | None:
    """None, with a warning, if the comparison ran out of time through no fault of the answer.

    An answer that makes the comparison hang or crash is wrong.
    """
    if not answer or canonical(answer) == "":
        return False
    answer, gold = half_width(answer), half_width(gold)
    if canonical(answer) == canonical(gold):
        return True
    if (verdict := same_time(answer, gold)) is not None:
        return verdict
    ours, theirs = quantities(without_e_notation(answer, gold), without_e_notation(gold, answer))
    if not units_agree(ours, theirs):
        return False
    pairs = [(a, b) for a in _readings(ours, theirs) for b in _readings(theirs, ours)]
    if None not in (verdicts := [_plainly_same(*pair) for pair in pairs]) or any(verdicts):
        return any(verdicts)
    return await _symbolically_same(sandbox, pairs)


def _readings(own: Quantity, other: Quantity) -> list[str]:
    """A per cent sign that only one side has may have been left out by the other, or worked into its value."""
    value, (name, equals, amount) = canonical(own.value), own.value.rpartition("=")
    factors = [own.scale, *[own.scale / 100] * (own.percent and not other.percent)]
    factors += [own.scale / 12] * (own.dozens and not other.dozens)  # A question may ask how many dozens.
    return [
        own.value
        if by == 1
        else str(value * by)
        if isinstance(value, Fraction)
        else rf"{name}{equals}({amount}) \cdot ({by})"
        for by in factors
    ]


def _plainly_same(answer: str, gold: str) -> bool | None:
    """None if it takes algebra to tell."""
    ours, theirs = canonical(answer), canonical(gold)
    if ours == theirs or (isinstance(ours, Fraction) and isinstance(theirs, Fraction)):
        return ours == theirs
    if isinstance(theirs, str) and LETTER.fullmatch(theirs):
        return False
    if re.fullmatch("[A-Za-z]{2,}=[A-Za-z]{2,}", f"{ours}={theirs}") and (is_word(answer) or is_word(gold)):
        return str(ours).lower() == str(theirs).lower()
    return None


async def _symbolically_same(sandbox: Sandbox, pairs: list[tuple[str, str]]) -> bool | None:
    """A failure is the answer's doing only if the same gold answer can be compared with a harmless one."""
    answer, gold = pairs[0]
    try:
        result = await sandbox.run(_SYMBOLIC, call="same", args=[pairs])
        if not result.fault:
            return result.value is True
        cause: object = (await sandbox.run(_SYMBOLIC, call="same", args=[[(_HARMLESS, gold)]])).fault
    except StalledError as error:
        cause = error
    if cause:
        _logger.warning("An answer has no score, since it could not be compared with %.60r: %s.", gold, cause)
        return None
    _logger.warning("The answer %.60r counts as wrong, since it cannot be worked out: %s.", answer, result.fault)
    return False
