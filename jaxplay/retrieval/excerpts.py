"""Cuts a long document into sentences, and finds those that a query matched."""

import re

import numpy as np

from jaxplay.retrieval.passages import Passage, Span
from jaxplay.retrieval.postings import idf
from jaxplay.retrieval.words import terms

GAP = " ... "
AFTER, BEFORE = 0.6, 0.5  # The shares of a sentence's score that its neighbours get.
_STOP = r"""[.!?\u061f\u0964]["')\]\u201d]*\s|[\u3002\uff01\uff1f]|\n\s*\n"""


def sentences(text: str, longest: int) -> list[Span]:
    """They cover the text. One of over `longest` characters is broken, at a space if it has any."""
    pattern = rf"(?s)(?:.{{1,{longest}}}?(?:{_STOP}|\Z)|.{{1,{longest}}}\s|.{{1,{longest}}})\s*"
    return [match.span() for match in re.finditer(pattern, text)]


def best_sentences(passage: Passage, query: str, longest: int) -> list[Span]:
    """All of the body's, the best first, or none if nothing says where it matched.

    A word of the query counts for more the fewer sentences have it. The part that a dense index matched may share no
    word with the query, and comes just behind the sentence that shares most.
    """
    spans, wanted = sentences(passage.body, longest), sorted(set(terms(query, True)))
    words = (set(terms(passage.body[start:end])) for start, end in spans)
    holds = np.array([[term in own for term in wanted] for own in words], bool)  # [sentences, terms]
    scores = (holds * idf(holds.sum(0), len(spans))).sum(1)
    scores /= scores.max() or 1
    in_part = [start < passage.matched[1] and end > passage.matched[0] for start, end in spans]
    padded = np.pad(scores, 1)
    scores = np.max([scores, AFTER * padded[:-2], BEFORE * padded[2:], (0.8 + 0.2 * scores) * in_part], axis=0)
    return [spans[i] for i in np.argsort(-scores, kind="stable")] if scores.any() else []


def excerpt(text: str, spans: list[Span]) -> str:
    """In the text's order, with a mark wherever something before them is left out."""
    shown, at = "", 0
    for start, end in sorted(spans):
        shown, at = shown + GAP * (start > at) + text[start:end], end
    return shown
