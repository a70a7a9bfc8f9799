"""The ways to write a number, a time of day or a word. Nothing here evaluates anything."""

import re
from fractions import Fraction

LETTER = re.compile(r"\(?([A-J])\)?")
WRAPPED = re.compile(r"\\(?:text(?:bf|it|rm|normal)?|mathrm|mathbf|mbox) ?\{([^{}]*)\}")

_DECORATION = re.compile(r"\\(?:left|right)\b|\\[!,;: $%]|[\s$%]")
_GAP = re.compile(r"(\d,?) +(?=\d)")  # It parts two numbers.
_FRACTION = re.compile(r"(-?)\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_NUMBER = re.compile(r"[-+]?(?:\d{1,300}(?:\.\d{1,300}|/0{0,300}[1-9]\d{0,300})?|\.\d{1,300})", re.ASCII)
_SCIENTIFIC = re.compile(r"([-+]?\d{1,300}(?:\.\d{1,300})?)(?:\\times|\\cdot|\*|\u00d7)10\^(?:\{([-+]?\d{1,3})\}|(\d))")
_E_NOTATION = re.compile(r"(?<=\d)\.?(?:[eE]|\\(?:text|mathrm)\{[eE]\})([-+]?)0{0,3}(\d{1,9})(?![\w.^])")
_EULER = re.compile(r"(?<![A-Za-z])e(?![A-Za-z])")
_RUNS = ("abcdef", "ijklmn", "pqrstuvwxyz")  # Of letters that name variables together.
_TIME = re.compile(r"([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d))?(?:([ap])\.?m)?", re.IGNORECASE)
_HALF_WIDTH = {0xFEE0 + code: code for code in range(0x21, 0x7F)} | {0x3000: 0x20, 0x2212: 0x2D}


def half_width(answer: str) -> str:
    """Full-width digits and signs, and the minus sign, as ASCII. NFKC would also turn a square into a 2."""
    return answer.translate(_HALF_WIDTH)


def canonical(answer: str) -> Fraction | str:
    """A number's value, a choice's letter, or else the text without spaces and decoration."""
    text = _GAP.sub(r"\1~", WRAPPED.sub(r"\1", half_width(answer)))
    text = _DECORATION.sub("", text).replace("{,}", ",").removesuffix(".")
    if match := _FRACTION.fullmatch(text):
        text = f"{match[1]}{match[2]}/{match[3]}"
    text = text.replace(",", "") if _GROUPED.fullmatch(text) else text
    if _NUMBER.fullmatch(text):
        return Fraction(text)
    if match := _SCIENTIFIC.fullmatch(text):
        return Fraction(f"{match[1]}e{match[2] or match[3]}")
    return choice[1] if (choice := LETTER.fullmatch(text)) else text


def without_e_notation(answer: str, other: str) -> str:
    """`2e-1` is 0.2, unless the answer that it is compared with has Euler's number."""
    if _EULER.search(_E_NOTATION.sub("", other)):
        return answer
    return _E_NOTATION.sub(r"\\times10^{\1\2}", answer).replace("10^{+", "10^{")


def same_time(answer: str, gold: str) -> bool | None:
    """None unless both can be times of day. One of them may leave out a.m. or p.m."""
    texts = (str(canonical(text)).replace("~", "").replace("{:}", ":") for text in (answer, gold))
    ours, theirs = map(_TIME.fullmatch, texts)
    if not (ours and theirs):
        return None
    if (ours[2], ours[3] or "00") != (theirs[2], theirs[3] or "00"):
        return False
    hours = [int(each[1]) % 12 + 12 * (each[4] in "pP") if each[4] else int(each[1]) for each in (ours, theirs)]
    return hours[0] == hours[1] or (int(ours[1]) == int(theirs[1]) and not (ours[4] and theirs[4]))


def is_word(text: str) -> bool:
    """Whether letters are a word, and not a product of variables such as `xy`, `bca` or `mgh`."""
    if WRAPPED.search(text):
        return True
    letters = set(re.findall("[a-z]", text.lower()))
    if letters <= set("abcxyz") or any("".join(sorted(letters)) in run for run in _RUNS):
        return False
    return bool(letters & set("eiou" if len(letters) < 3 else "aeiou"))
