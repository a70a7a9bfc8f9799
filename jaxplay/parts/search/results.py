"""A search's results as a model sees them: one a line, within a budget of tokens that they share."""

import bisect
from collections.abc import Iterable, Sequence

from jaxplay.retrieval import Passage
from jaxplay.retrieval.excerpts import best_sentences, excerpt
from jaxplay.text import Tokenizer
from jaxplay.text.tags import escape_tags

LEAST_TOKENS = 32  # A smaller share says nothing, so the last hits are left out instead.
LEAST_CHARACTERS = 24  # A sentence is broken no finer, so that its words stay whole.


def show_passages(passages: Iterable[Passage]) -> str:
    """One a line. A passage can spell neither a tag nor a line of its own."""
    return "\n".join(_line(f"Doc {i}(Title: {passage.title}) {passage.body}") for i, passage in enumerate(passages, 1))


def within_budget(passages: Sequence[Passage], query: str, tokens: int, tokenizer: Tokenizer) -> list[Passage]:
    """Each has an equal share of `tokens`, and what a short one leaves goes to the longer ones."""

    def size(text: str) -> int:
        return len(tokenizer.encode(_line(text)))

    def heading(title: str) -> int:
        return size(show_passages([Passage("", title, "")])) + 1

    bodies = [size(passage.body) for passage in passages]
    needs = [heading(passage.title) + body for passage, body in zip(passages, bodies, strict=True)]
    while len(needs) > 1 and sum(min(need, LEAST_TOKENS) for need in needs) > tokens:
        needs.pop()
    if sum(needs) > tokens:
        tokens -= len(needs)  # The space before a body may take a token of its own.
    shown = {}
    for done, place in enumerate(sorted(range(len(needs)), key=needs.__getitem__)):
        passage, share = passages[place], tokens // (len(needs) - done)
        title, body = passage.title, _line(passage.body)
        if needs[place] > share:
            title = tokenizer.cut(title, max((share - heading("")) // 2, share - heading("") - bodies[place]))
            body = _matching_part(passage, query, share - heading(title), bodies[place], tokenizer)
        if body:
            shown[place] = Passage(passage.id, title, body)
            tokens -= heading(title) + size(body)
    return [shown[place] for place in sorted(shown)]


def _matching_part(passage: Passage, query: str, room: int, size: int, tokenizer: Tokenizer) -> str:
    """As many of the best sentences as fit in `room`, or else the start. The whole body takes `size` tokens."""
    longest = max(LEAST_CHARACTERS, len(passage.body) * room // (3 * size or 1))  # So one fits with both neighbours.
    best = best_sentences(passage, query, longest) if size > room > 0 else []

    def first(count: int) -> str:
        return _line(excerpt(passage.body, best[:count]))

    count = bisect.bisect(range(1, len(best) + 1)[:room], room, key=lambda n: len(tokenizer.encode(first(n))))
    return tokenizer.cut(first(max(1, count)) if best else _line(passage.body), room)


def _line(text: str) -> str:
    return escape_tags(" ".join(text.split()))
