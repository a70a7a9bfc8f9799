"""Compares short answers, by the rules of SQuAD and Search-R1."""

import re
import string
from collections.abc import Iterable

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


def normalize_answer(text: str) -> str:
    return " ".join(_ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split())


def exact_match(prediction: str, answers: Iterable[str]) -> bool:
    """A prediction of which nothing is left after normalising never matches."""
    normalized = normalize_answer(prediction)
    return bool(normalized) and normalized in map(normalize_answer, answers)
