"""Numbers as spreadsheets write them. `2,5` may be one number or two, and beside it `1,250` may be less than 2."""

import re
from collections.abc import Sequence

from jaxplay.errors import UserError

_GAPS = "[. '\u2019\u00a0\u202f]"
_BEFORE, _AFTER = r"(?:\w ?= ?|[A-Z]{3} )?[^\w,()\[\]{}\\]*", r"(?:[eE][-+]?\d+)?[^\d,()\[\]{}\\]*"  # Signs and units.
_NUMBER = re.compile(rf"({_BEFORE})([1-9]\d{{0,2}}(?:{_GAPS}\d{{3}})+|\d+)(?:,(\d+))?({_AFTER})")
_ACCOUNTED = re.compile(r"\(\d+(\.\d+)?\)|\d[\d.,]*-")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


def with_decimal_point(answer: str) -> str:
    if not (match := _NUMBER.fullmatch(answer)):
        return answer
    before, whole, fraction, after = match.groups()
    return before + re.sub(_GAPS, "", whole) + f".{fraction}" * bool(fraction) + after


def require_plain_numbers(name: str, answers: Sequence[tuple[str, str]], is_table: bool) -> None:
    """`2,5` is two numbers in a file that has more answers in LaTeX or with lists. A table needs ten times as many,
    since a spreadsheet writes decimal commas unasked. Each answer comes after its place.
    """
    if 2 * sum(not re.search(r"[\d\\]", answer) for _, answer in answers) > len(answers):
        return  # Among words, `2,4-D` is a name and `1952-` a span of years.
    doubtful, formulas = [], 0
    for place, answer in answers:
        if is_table and _ACCOUNTED.fullmatch(answer):
            raise UserError(
                f"{name}, {place}: the answer {answer!r:.60} may be negative. If so, put the minus sign first. To keep "
                "it as it is, add :decimal=point to the path."
            )
        if not (match := _NUMBER.fullmatch(answer)):
            formulas += bool(re.search(r"\\|\d, -?\d|[(\[]-?\d+,", answer))
        elif match[3] and not _THOUSANDS.fullmatch(f"{match[2]},{match[3]}"):
            doubtful.append((place, answer))
    if doubtful and len(doubtful) * (10 if is_table else 1) >= formulas:
        place, answer = doubtful[0]
        raise UserError(
            f"{name}, {place}: the answer {answer!r:.60} may have a decimal comma. If so, add :decimal=comma to the "
            "path. If it is two numbers, add :decimal=point."
        )
