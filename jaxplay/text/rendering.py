"""Renders a few turns as text and as ids, without the cost of the turns before them."""

import functools
import itertools
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from jaxplay.text.reasoning import CLOSE
from jaxplay.text.tokenizer import Tokenizer
from jaxplay.text.tools import Toolkit

Turns = tuple[tuple[str, str], ...]  # (role, text), hashable.
_CACHED_CHARS = 2048
_ANY_HISTORY: Turns = (("user", "?"),)


class Format(NamedTuple):
    """All that decides how new turns are rendered."""

    tokenizer: Tokenizer
    system: tuple[tuple[str, str], ...]  # The fields of the system message, if there is one.
    toolkit: Toolkit
    thinking: bool
    before: Turns = _ANY_HISTORY  # What led to the last reply.

    def after(self, turns: Sequence[tuple[str, str]]) -> "Format":
        """For what follows `turns`. Few templates look back, and with the others a turn's cost does not grow."""
        return self._replace(before=tuple(turns[:-1])) if self.toolkit.template.looks_back else self

    def render(self, new: Turns, closed: bool | None, generation_prompt: bool = True) -> str:
        """From the end of a reply, or the very start if `closed` is None, through `new` and the generation prompt."""
        template = self.toolkit.template
        system = [{key: template.escape(text) for key, text in self.system}] if self.system else []
        options = {
            "add_generation_prompt": generation_prompt,
            "enable_thinking": self.thinking,
            "tools": self.toolkit.variable(),
        }
        if closed is None:
            return template.render(system + self._messages(new), **options)
        text = template.render_next(system + self._messages(self.before), self._messages(new), **options)
        return template.without_end_of_turn(text) if closed else text

    def ids(self, new: Turns, closed: bool | None) -> Sequence[int]:
        short = (
            len(self.toolkit.schemas) + sum(len(text) for _, text in self.system + self.before + new) <= _CACHED_CHARS
        )
        return (_cached_ids if short else _ids)(self, new, closed)

    def _messages(self, turns: Turns) -> list[dict[str, str]]:
        escape, tags = self.toolkit.template.escape, self.tokenizer.tags
        return [{"role": role, "content": escape(text, tags * (role == "assistant"))} for role, text in turns]


def _ids(form: Format, new: Turns, closed: bool | None) -> Sequence[int]:
    return tokenize(form.tokenizer, form.render(new, closed))


# The plays of one game repeat each other's short observations, and rendering costs more than the rest of a turn.
_cached_ids = functools.lru_cache(maxsize=8192)(_ids)


def tokenize(tokenizer: Tokenizer, rendering: str) -> Sequence[int]:
    """Merges never cross a control token, so the text between two of them can be tokenized on its own."""
    ids = array("i")
    for index, part in enumerate(tokenizer.template.split(rendering)):
        if index % 2:
            ids.append(tokenizer.controls[part])
        elif part:
            ids.extend(_encode(tokenizer, part))
    return ids


@functools.lru_cache(maxsize=1024)
def _encode(tokenizer: Tokenizer, escaped: str) -> Sequence[int]:
    """Cached because a group shares its long prompt, and a rewrite meets the last observation again."""
    return array("i", tokenizer.encode(tokenizer.template.unescape(escaped)))


def tokenize_with_reply(form: Format, rendering: str, text: str, ids: list[int]) -> tuple[list[int], bool]:
    """The ids of a rendering that ends in what the template left of a reply, and whether a stop id closes them.

    All of the reply keeps its sampled `ids`, or the answer alone, or nothing if the template edited that too.
    """
    tokenizer, template = form.tokenizer, form.toolkit.template
    if not rendering.endswith(kept := template.escape(text, tokenizer.tags)):
        tag = tokenize(tokenizer, CLOSE)[-1]
        ids = ids[len(ids) - ids[::-1].index(tag) :] if tag in ids else []
        ids = list(itertools.dropwhile(lambda i: tokenizer.decode([i]).isspace(), ids))
        if not rendering.endswith(kept := template.escape(tokenizer.decode(ids), tokenizer.tags)):
            kept, ids = "", []
    if template.end_of_chat and ids[-1:] == [tokenizer.controls[template.end_of_chat]]:
        ids = ids[:-1]
    closed = bool(ids) and ids[-1] in tokenizer.stop_ids
    return [*tokenize(tokenizer, rendering.removesuffix(kept)), *ids], closed
