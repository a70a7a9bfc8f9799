"""Spells a few turns as text and as ids, without looking at the turns before them."""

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


class Format(NamedTuple):
    """All that decides how new turns are spelled. The earlier turns do not, so a turn's cost does not grow."""

    tokenizer: Tokenizer
    system: tuple[tuple[str, str], ...]  # The fields of the system message, if there is one.
    toolkit: Toolkit
    thinking: bool

    def render(self, new: Turns, closed: bool | None, generation_prompt: bool = True) -> str:
        """From the end of a reply, or the very start if `closed` is None, through `new` and the generation prompt."""
        template, tags = self.toolkit.template, self.tokenizer.tags
        system = [{key: template.escape(text) for key, text in self.system}] if self.system else []
        rest = [{"role": role, "content": template.escape(text, tags * (role == "assistant"))} for role, text in new]
        options = {
            "add_generation_prompt": generation_prompt,
            "enable_thinking": self.thinking,
            "tools": self.toolkit.variable(),
        }
        if closed is None:
            return template.render(system + rest, **options)
        text = template.render_next(system, rest, **options)
        return template.without_end_of_turn(text) if closed else text

    def ids(self, new: Turns, closed: bool | None) -> Sequence[int]:
        short = len(self.toolkit.schemas) + sum(len(text) for _, text in self.system + new) <= _CACHED_CHARS
        return (_cached_ids if short else _ids)(self, new, closed)


def _ids(spelling: Format, new: Turns, closed: bool | None) -> Sequence[int]:
    return tokenize(spelling.tokenizer, spelling.render(new, closed))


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


def tokenize_with_reply(spelling: Format, rendering: str, text: str, ids: list[int]) -> tuple[list[int], bool]:
    """The ids of a rendering that ends in what the template left of a reply, and whether a stop id closes them.

    All of the reply keeps its sampled `ids`, or the answer alone, or nothing if the template edited that too.
    """
    tokenizer, template = spelling.tokenizer, spelling.toolkit.template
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
