"""Parts an answer's value from what follows it: a unit, a base, a per cent sign, or a word such as "million"."""

import re
from fractions import Fraction
from typing import NamedTuple

from jaxplay.parts.maths.notation import WRAPPED, is_word

_LONGEST = 500  # Characters. A longer answer is taken as it stands, since the patterns here backtrack.
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SPELLINGS = """
mm millimeter millimetre, cm centimeter centimetre, dm decimeter decimetre, m meter metre, km kilometer kilometre,
in inch inche, ft foot feet, yd yard, mi mile, mg milligram, g gram gm, kg kilogram, lb pound, oz ounce,
ml milliliter millilitre, l liter litre, gal gallon, ms millisecond, s sec second, min minute, h hr hour, day, week,
month, yr year, deg degree, rad radian, dollar usd, cent, ^2 sq square squared, ^3 cu cubic cubed, / per,
% percent pct percentage, am, pm, hz hertz, kw kilowatt, kj kilojoule, kwh, mol mole, ohm, kpa, ev, th st nd rd
"""
_UNITS = {name: names.split()[0] for names in _SPELLINGS.split(",") for name in names.split()}
_SPELLED_OUT = {"mph": "mi/h", "kph": "km/h", "kmph": "km/h", "cc": "cm^3", "per cent": "%"}
_NO_UNITS = {"or", "and", "not", "to", "plus", "minus", "pi", "sqrt", "sin", "cos", "tan", "log", "ln", "e", "i"}
_JOINING = {"and", "to"}  # Between other words they are part of a noun, as in "boys and girls".
_PARTS = {"half", "third", "quarter"}
_PRODUCTS = {"mg", "gm", "ml", "ms"}  # Units that are also common products of variables.

_SPACE = re.compile(r"(\\\\)|\\[,;: ]|~|\\quad\b|\s")  # The group ends a row of a matrix.
_VECTOR = re.compile(r"\\mathbf ?\{([A-Za-z])\}")
_NO_VARIABLES = re.compile(r".*=|\\(?:text|begin|end)\{[^{}]*\}|\\[A-Za-z]+")
_DEGREES = re.compile(r"\^ ?\{? ?\\circ(?:(?<=\{\\circ)\})?|°|\\degree\b")
_WITH_POWERS = re.compile(r"\\(?:text|mathrm)\{((?:[A-Za-z ./]|\^\{-?\d\})+)\}")
_TOKEN = re.compile(r"[a-z]+|\^-?\d|[/%]")
_TEXT, _POWER = r"\\text\{[A-Za-z ./^\d()'-]*\}", r"(?:\^(?:\d|\{-?\d\}))?"
_MARKED = re.compile(rf"(?<=[\w}})!%]) ?((?:{_TEXT}{_POWER}(?: ?(?:/|\\cdot))? ?){{1,6}})\.?(?=[,;)\]]|$)")
_NUMERAL = r"(?:[-+\d.,/(){}^ ]|\\(?:[dt]?frac|sqrt|pi|times|cdot)(?![A-Za-z]))+"
_BARE = re.compile(rf"((?:[A-Za-z] ?= ?)?{_NUMERAL})([A-Za-z][A-Za-z ./]*{_POWER})")
_BASE = re.compile(r"\(?(\d[\dA-Fa-f.]*|[A-F][\dA-F]+)\)? ?_ ?\{?\(?(\d+)\)?\}?")
_PERCENT = re.compile(r"([^%]*?) ?\\?%\.?")


class Quantity(NamedTuple):
    value: str
    units: frozenset[str] = frozenset()
    scale: Fraction = Fraction(1)
    percent: bool = False
    dozens: bool = False


def quantities(first: str, second: str) -> tuple[Quantity, Quantity]:
    """Letters that one of them has as variables are no unit in the other."""
    variables = [set(_NO_VARIABLES.sub("", _quantity(each, set()).value)) for each in (first, second)]
    return _quantity(first, variables[1]), _quantity(second, variables[0])


def _quantity(answer: str, variables: set[str]) -> Quantity:
    if len(answer) > _LONGEST:
        return Quantity(answer)
    text = " ".join(_SPACE.sub(r"\1 ", _VECTOR.sub(r" \1", answer)).split()).removeprefix("\\approx").strip()
    text = _WITH_POWERS.sub(lambda match: rf"\text{{{re.sub('[{}]', '', match[1])}}}", text)
    if (whole := WRAPPED.fullmatch(text)) and re.match(r" ?(\\?\$)?-?\d", whole[1]):
        text = whole[1].strip()
    if base := _BASE.fullmatch(text):
        return Quantity(base[1], frozenset([f"_{int(base[2])}"]))
    words = ["dollar"] * text.startswith("\\$")
    text = WRAPPED.sub(r"\\text{\1}", text.removeprefix("\\$"))

    def take(match: re.Match[str]) -> str:
        if _goes_on(found := _words(match[1])) or re.search(r"(?<![-^{])\d", match[1]):
            return match[0]
        words.extend(found)
        return ""

    text = _DEGREES.sub(r"\\text{deg}", text).replace("²", "^2").replace("³", "^3")
    text = _MARKED.sub(take, re.sub(rf"({_TEXT}{_POWER}),", r"\1, ", text))  # Or 60°,120° would become 60,120.
    if (bare := _BARE.fullmatch(text)) and re.search(r"\d|\\pi", bare[1]) and _is_unit(bare[1], bare[2], variables):
        text = bare[1]
        words += _words(bare[2])
    if percent := _PERCENT.fullmatch(text):
        text = percent[1]
    scale = Fraction(1)
    for word in words:
        scale *= _SCALES.get(word, 1)
    units = frozenset(words) - {"%", *_SCALES}
    return Quantity(text.strip(), units, scale, bool(percent) or "%" in words, "dozen" in words)


def units_agree(first: Quantity, second: Quantity) -> bool:
    """One may leave out words, but not a part of a measure, such as the hour of km/h. Nothing is converted."""
    fewer, more = sorted((first.units, second.units), key=len)
    measures = set(_UNITS.values()) - {"dollar"}
    return fewer <= more and not (fewer & measures and (more - fewer) & measures)


def _words(unit: str) -> list[str]:
    text = re.sub(r"\\text|\\cdot|[{}.]", lambda match: " " * (match[0] in ("\\text", "\\cdot")), unit.lower())
    text = re.sub(rf"\b(?:{'|'.join(_SPELLED_OUT)})\b", lambda match: _SPELLED_OUT[match[0]], text)
    return [_UNITS.get(word) or _UNITS.get(one := word.removesuffix("s"), one) for word in _TOKEN.findall(text)]


def _goes_on(words: list[str]) -> bool:
    """Whether the words say more about the value, as "or more" and "and a half" do."""
    inside = set(words[1:-1]) - {*words[:1], *words[-1:]} if _PARTS.isdisjoint(words) else set()
    return bool(_NO_UNITS.intersection(words) - (_JOINING & inside))


def _is_unit(number: str, letters: str, variables: set[str]) -> bool:
    """Bare letters after a number may be variables, so one letter, or an unknown word, needs a space before it."""
    first = re.split(r"[^A-Za-z]", letters)[0]
    known, spaced = _words(first)[0] in _UNITS, number.endswith(" ")
    if _goes_on(_words(letters)) or set(re.findall("[A-Za-z]", letters)) <= variables:
        return False
    if (len(first) == 1 and "\\" in number) or (first in _PRODUCTS and ("\\" in number or not spaced)):
        return False
    return (known and len(first) > 1) or (spaced and (known or (len(first) > 2 and is_word(first))))
