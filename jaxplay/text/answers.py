"""Compares short answers, by the rules of SQuAD and Search-R1, but without changing a number."""

import re
import string
import unicodedata
from collections.abc import Iterable

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_HALF_WIDTH = {0xFEE0 + code: code for code in range(0x21, 0x7F)}
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_DASH = re.compile("[\u2010-\u2015\u2212]")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_BARE_POINT = re.compile(r"(?<![\w.])\.(?=\d)")
_TERM = re.compile(r"\w+|[-+*/^=<>]")
_MARK = re.compile(r"(?P<kept>(?<=\d)[./:](?=\d)|(?<![\w-])-(?=[$€£]?\d))|(?P<gap>(?<=\d)[-,](?=\d))|[^\w\s]|_")


def normalize_answer(text: str) -> str:
    """SQuAD's form, by which questions are told apart. Saved runs hold digests of it."""
    return " ".join(_ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split())


def task_key(text: str) -> str:
    """The same for two copies of a task, whatever their case, spacing and punctuation. Operators count."""
    return " ".join(_TERM.findall(_ARTICLES.sub(" ", unicodedata.normalize("NFKC", text).casefold())))


def exact_match(prediction: str, answers: Iterable[str]) -> bool:
    """A blank prediction never matches."""
    words = _words(prediction)
    return bool(words) and words in map(_words, answers)


def _words(text: str) -> list[str]:
    """Without punctuation and articles, unless the text has nothing else."""
    text = _DASH.sub("-", unicodedata.normalize("NFC", text).translate(_HALF_WIDTH).lower())
    bare = _MARK.sub(_what_stays, _BARE_POINT.sub("0.", _THOUSANDS.sub("", text)))
    return _ARTICLES.sub(" ", bare).split() or bare.split() or text.split()


def _what_stays(mark: re.Match[str]) -> str:
    if mark["gap"]:
        return " "
    is_punctuation = mark[0] in string.punctuation + "\u00b4" or unicodedata.category(mark[0]).startswith("P")
    return "" if is_punctuation and not mark["kept"] else mark[0]
