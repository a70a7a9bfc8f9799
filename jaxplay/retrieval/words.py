"""Cuts text of any script into the terms that a search matches."""

import functools
import itertools
import re
import threading
import unicodedata
from collections.abc import Callable, Iterable

import Stemmer

Terms = Callable[[str, bool], list[str]]  # From a text, and whether it is a query.

# Lucene's for English, without "a", which also names a vitamin. A stored index depends on them.
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "an and are as at be but by for if in into is it no not of on or such that the their then there these they "
        "this to was will with",
    )
)
# The article stands before a word, and is a capital only after none. The others are the ends of "owl's" and "don't".
_NO_WORDS = re.compile(r"""(?:a|A(?<!\w A))(?<![^\s"(].)(?=\s+["'(]?\w)|['\u2019](?<=\w.)[sStdm]\b""")
# Scripts whose words are not set apart by spaces, as the names of their letters begin. In the first, one is a word.
_SYLLABLES = ("CJK", "IDEOGRAPHIC", "HANGUL", "YI ", "TANGUT", "NUSHU")
_LETTERS = (
    *("HIRAGANA", "KATAKANA", "BOPOMOFO", "THAI", "LAO", "KHMER", "MYANMAR", "TAI ", "NEW TAI", "AHOM"),
    *("JAVANESE", "BALINESE", "BUGINESE", "BATAK"),
)
_ACCENTS = re.compile("[\u0300-\u036f]")
_POINTED = range(0x590, 0x700)  # Hebrew and Arabic, whose marks most writers leave out.
_ASCII_WORD = re.compile(r"\w+")


class _Stemmers(threading.local):
    """One stemmer must not serve two threads."""

    def __init__(self) -> None:
        self.stem = Stemmer.Stemmer("english", 0).stemWords


_stemmers = _Stemmers()


def terms(text: str, query: bool = False) -> list[str]:
    """Stemmed words, in a passage also without accents. Where spaces part no words, letters and their pairs."""
    text = _NO_WORDS.sub(" ", text)
    return _stemmed(_ASCII_WORD.findall(text.lower()) if text.isascii() else _words(text, query))


def version_1_terms(text: str, query: bool = False) -> list[str]:
    """Those of an index in format version 1."""
    return _stemmed(re.findall(r"\w\w+|\d", text.lower()))


def _stemmed(words: Iterable[str]) -> list[str]:
    return _stemmers.stem([word for word in words if word not in _STOP_WORDS])


def _words(text: str, query: bool) -> Iterable[str]:
    unseen, runs, letter = _alphabet()
    text = unicodedata.normalize("NFC", text).translate(unseen)
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).replace("i\u0307", "i")  # İ.
    for unspaced, word in runs.findall(text):
        if word:
            yield word
            if not (query or word.isascii()) and _ACCENTS.search(apart := unicodedata.normalize("NFD", word)):
                yield unicodedata.normalize("NFC", _ACCENTS.sub("", apart))
        else:
            letters = letter.findall(unspaced)
            yield from map("".join, itertools.pairwise(letters))
            if query and len(letters) > 1:  # Nearly every passage in an alphabet has each of its letters.
                letters = [each for each in letters if unicodedata.name(each[0]).startswith(_SYLLABLES)]
            yield from letters


@functools.cache
def _alphabet() -> tuple[dict[int, str], re.Pattern[str], re.Pattern[str]]:
    """What to take out of a text, and the patterns of its runs of letters and of one letter with its marks."""
    unseen, marks, unspaced = {}, [], []
    for code in itertools.chain(range(0x40000), range(0xE0000, 0xE0200)):
        category, name = unicodedata.category(chr(code)), unicodedata.name(chr(code), "")
        if (category == "So" and "RADICAL" not in name) or code in (0x200B, 0x200C):  # NFKC would spell ™ into a word.
            unseen[code] = " "
        elif category == "Cf" or "VARIATION SELECTOR" in name or (code in _POINTED and category in ("Mn", "Lm")):
            unseen[code] = ""
        elif category[0] == "M":
            marks.append(code)
        elif category[0] == "L" and name.startswith(_SYLLABLES + _LETTERS):
            unspaced.append(code)
    mark, dense = _ranges(marks), _ranges(unspaced)
    runs = re.compile(f"([{dense}][{dense}{mark}]*)|((?:[^\\W{dense}]+[{mark}]*)+)")
    return unseen, runs, re.compile(f".[{mark}]*")


def _ranges(codes: list[int]) -> str:
    """As they stand in a pattern's brackets."""
    runs = ([code for _, code in run] for _, run in itertools.groupby(enumerate(codes), lambda at: at[1] - at[0]))
    return "".join(f"{chr(run[0])}-{chr(run[-1])}" for run in runs)
