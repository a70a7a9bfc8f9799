"""Numbers as a text spells them, and other numbers in the same spelling."""

import random
import re
from collections.abc import Mapping
from fractions import Fraction

# A minus is a sign only where it cannot be a subtraction. Digits in a name, or in an endless number, are left alone.
_START, _END = r"(?:(?<![\w.)\]}])-)?(?<![A-Za-z_\d])(?<!\d\.)", r"(?:\.\d{1,60})?(?!\d|\.\d)"
IN_PROSE = re.compile(_START + r"(?:[1-9]\d{0,2}(?:,\d{3}){1,20}|\d{1,60})" + _END, re.ASCII)
IN_CODE = re.compile(_START + r"\d{1,60}" + _END, re.ASCII)  # There, a comma separates numbers.
MAX_DECIMALS = 20


def value(numeral: str) -> Fraction:
    return Fraction(numeral.replace(",", ""))


def values(text: str) -> list[Fraction]:
    return [value(numeral) for numeral in IN_PROSE.findall(text)]


def decimals(number: Fraction) -> int:
    return next((places for places in range(MAX_DECIMALS) if (number * 10**places).denominator == 1), MAX_DECIMALS)


def render(number: Fraction, like: str) -> str:
    """With the thousands separators or leading zeros of `like`, and at least its decimals."""
    places = max(len(like.partition(".")[2]), decimals(number))
    whole, part = divmod(round(abs(number) * 10**places), 10**places)
    width = len(padded[0]) if (padded := re.match(r"0\d+", like.removeprefix("-"))) else 1
    return (
        "-" * (number < 0)
        + format(whole, "," if "," in like else f"0{width}")
        + (f".{part:0{places}d}" if places else "")
    )


def nudge(numeral: str, rng: random.Random, flip: bool = False) -> str:
    """One more or less, twice as much, or two digits swapped. Only with `flip` may the sign change."""
    plain = render(number := value(numeral), "")
    pairs = [match.start() for match in re.finditer(r"\d(?=\d)", plain)]
    swapped = value(plain[: (i := rng.choice(pairs))] + plain[i + 1] + plain[i] + plain[i + 2 :]) if pairs else number
    choices = [each for each in (number + 1, number - 1, 2 * number, swapped) if (each < 0) == (number < 0)]
    return render(rng.choice([each for each in choices + [-number] * flip if each != number]), numeral)


def replaced(text: str, match: re.Match[str], new: str) -> str:
    return text[: match.start()] + new + text[match.end() :]


def carry(text: str, changes: Mapping[Fraction, Fraction], pattern: re.Pattern[str] = IN_PROSE) -> str:
    """Every number that `changes` names gives way to its new value."""
    return pattern.sub(lambda m: render(changes[value(m[0])], m[0]) if value(m[0]) in changes else m[0], text)
