"""Builds a conversation token by token, so that training scores exactly the ids that were sampled."""

import functools
import itertools
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from jaxplay.errors import UserError
from jaxplay.text.tokenizer import Tokenizer

_Turns = tuple[tuple[str, str], ...]  # (role, text), hashable.
_CACHED_CHARS = 2048


class _Format(NamedTuple):
    """All that decides how new turns are spelled. The earlier turns do not, so a turn's cost does not grow."""

    tokenizer: Tokenizer
    system: _Turns
    thinking: bool

    def render(self, new: _Turns, closed: bool | None) -> str:
        """From the end of a reply, or the very start if `closed` is None, through `new` and the generation prompt."""
        template = self.tokenizer.template
        system, rest = (
            [{"role": role, "content": template.escape(text)} for role, text in turns] for turns in (self.system, new)
        )
        options = {"add_generation_prompt": True, "enable_thinking": self.thinking}
        if closed is None:
            return template.render(system + rest, **options)
        text = template.render_next(system, rest, **options)
        return template.without_end_of_turn(text) if closed else text

    def ids(self, new: _Turns, closed: bool | None) -> Sequence[int]:
        return _tokenize(self.tokenizer, self.render(new, closed))


# The plays of one game repeat each other's short observations, and rendering costs more than the rest of a turn.
_cached_ids = functools.lru_cache(maxsize=8192)(_Format.ids)


class Conversation:
    """Alternate `add_user`, `prompt` and `add_reply`. Each prompt extends the last prompt and its reply.

    Args:
        system: The system message. Without one, a template may write its own.
        thinking: The template's `enable_thinking`.
        keep_reasoning: Some templates rewrite history; Qwen3's removes the reasoning of earlier turns. True ignores
            that and keeps extending. False follows the template, and a rewritten prompt does not extend the last.
    """

    def __init__(
        self, tokenizer: Tokenizer, *, system: str | None = None, thinking: bool = False, keep_reasoning: bool = True
    ) -> None:
        self._tokenizer = tokenizer
        self._format = _Format(tokenizer, () if system is None else (("system", system),), thinking)
        self._keep_reasoning = keep_reasoning
        self._turns = list(self._format.system)
        self._context: list[int] = []  # The ids up to the end of the last reply.
        self._reply: list[int] = []  # That reply's ids.
        self._closed: bool | None = None  # Whether it ended in a stop id; None before the first reply.
        self._new: _Turns = ()  # The turns since.
        self._new_ids: Sequence[int] | None = None  # Their ids and the generation prompt's, once asked for.
        # How far the template has had its say: the lengths of _context and _turns there, and _closed.
        self._settled: tuple[int, int, bool | None] = (0, len(self._turns), None)

    @property
    def messages(self) -> list[dict[str, str]]:
        """Everything that was said, reasoning included."""
        return [{"role": role, "content": text} for role, text in self._turns]

    def add_user(self, text: str) -> None:
        turn = ("user", text)
        if not self._keep_reasoning and self._closed is not None and not self._new:
            self._rewrite_last_exchange((turn,))
        self._turns.append(turn)
        self._new, self._new_ids = (*self._new, turn), None

    def prompt(self) -> list[int]:
        """The whole context, up to and including the generation prompt."""
        return [*self._context, *self._extension()]

    def add_reply(self, tokens: Sequence[int]) -> str:
        """Appends the ids sampled after `prompt()`, with the stop id if there was one, and returns their text."""
        self._reply = ids = list(map(int, tokens))
        self._context.extend(self._extension())
        self._context.extend(ids)
        self._closed = bool(ids) and ids[-1] in self._tokenizer.stop_ids
        text = self._tokenizer.decode(ids[:-1] if self._closed else ids)
        self._turns.append(("assistant", text))
        self._new, self._new_ids = (), None
        return text

    def _extension(self) -> Sequence[int]:
        if self._new_ids is None:
            short = sum(len(text) for _, text in self._format.system + self._new) <= _CACHED_CHARS
            self._new_ids = (_cached_ids if short else _Format.ids)(self._format, self._new, self._closed)
        return self._new_ids

    def _rewrite_last_exchange(self, new: _Turns) -> None:
        """Spells the turns since the last user message as the template does once `new` follows them."""
        length, turns, closed = self._settled
        whole = self._format.render((*self._turns[turns:], *new), closed)
        following = self._format.render(new, closed=False)
        if not whole.endswith(following):
            raise UserError("This chat template spells a turn by what came before it. Set keep_reasoning=True.")
        text = whole.removesuffix(following)
        kept_text, kept_ids = self._surviving_reply(text)
        self._context[length:] = [*_tokenize(self._tokenizer, text.removesuffix(kept_text)), *kept_ids]
        self._closed = self._closed and bool(kept_ids)
        self._settled = (len(self._context), len(self._turns), self._closed)

    def _surviving_reply(self, rendering: str) -> tuple[str, list[int]]:
        """The part of the reply that ends `rendering`, so that it keeps its ids: all, the answer alone, or nothing."""
        tokenizer, ids = self._tokenizer, self._reply
        if rendering.endswith(text := tokenizer.template.escape(self._turns[-1][1])):
            return text, ids
        tag = tokenizer.encode("</think>")[-1]
        answer = ids[len(ids) - ids[::-1].index(tag) :] if tag in ids else []
        answer = list(itertools.dropwhile(lambda i: tokenizer.decode([i]).isspace(), answer))
        text = tokenizer.template.escape(tokenizer.decode(answer))
        return (text, answer) if rendering.endswith(text) else ("", [])


def _tokenize(tokenizer: Tokenizer, rendering: str) -> Sequence[int]:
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
