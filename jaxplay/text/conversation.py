"""Builds a conversation token by token, so that training scores exactly the ids that were sampled."""

import functools
from array import array
from collections.abc import Sequence

from jaxplay.text.template import Message
from jaxplay.text.tokenizer import Tokenizer

_Turns = tuple[tuple[str, str], ...]  # (role, text), hashable.
_CACHED_CHARS = 2048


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
        self._thinking = thinking
        self._system: _Turns = () if system is None else (("system", system),)
        self._turns = list(self._system)
        self._new: _Turns = ()  # The turns since the last reply.
        self._context: list[int] = []  # The ids up to the end of the last reply.
        self._closed: bool | None = None  # Whether the last reply ended in a stop id; None before the first.
        self._next: tuple[list[int], Sequence[int]] | None = None  # The prompt, as kept context and new ids.
        self._history = None if keep_reasoning else _History(tokenizer, thinking)

    @property
    def messages(self) -> list[dict[str, str]]:
        """Everything that was said, reasoning included."""
        return [{"role": role, "content": text} for role, text in self._turns]

    def add_user(self, text: str) -> None:
        self._turns.append(("user", text))
        self._new += (("user", text),)
        self._next = None

    def prompt(self) -> list[int]:
        """The whole context, up to and including the generation prompt."""
        kept, new = self._prepare()
        return [*kept, *new]

    def add_reply(self, tokens: Sequence[int]) -> str:
        """Appends the ids sampled after `prompt()`, with the stop id if there was one, and returns their text."""
        ids = list(map(int, tokens))
        self._context, new = self._prepare()
        self._context.extend(new)
        self._context.extend(ids)
        self._closed = bool(ids) and ids[-1] in self._tokenizer.stop_ids
        text = self._tokenizer.decode(ids[:-1] if self._closed else ids)
        self._turns.append(("assistant", text))
        self._new, self._next = (), None
        if self._history:
            self._history.add_reply(text)
        return text

    def _prepare(self) -> tuple[list[int], Sequence[int]]:
        if self._next is None:
            if self._history:
                extends, ids = self._history.advance(self._turns, self._closed)
                self._next = (self._context if extends else [], ids)
            else:
                short = sum(len(text) for _, text in self._system + self._new) <= _CACHED_CHARS
                extension = _cached_extension if short else _extension
                new = extension(self._tokenizer, self._system, self._new, self._thinking, self._closed)
                self._next = (self._context, new)
        return self._next


class _History:
    """Renders the whole conversation each turn, to notice when the template changes what came before."""

    def __init__(self, tokenizer: Tokenizer, thinking: bool) -> None:
        self._tokenizer = tokenizer
        self._thinking = thinking
        self._messages: list[Message] = []
        self._prompt = ""  # The latest rendering.
        self._context = ""  # The text that the ids up to the end of the last reply stand for.
        self._known: dict[str, list[int]] = {}  # So that a rewrite tokenizes only the turns that it changed.

    def add_reply(self, text: str) -> None:
        self._context = self._prompt + self._tokenizer.template.escape(text)

    def advance(self, turns: Sequence[tuple[str, str]], closed: bool | None) -> tuple[bool, Sequence[int]]:
        """(True, the ids to append to the context), or (False, the ids to replace it with)."""
        template = self._tokenizer.template
        self._messages += _escaped(self._tokenizer, turns[len(self._messages) :])
        self._prompt = text = template.render(
            self._messages, add_generation_prompt=True, enable_thinking=self._thinking
        )
        if extends := text.startswith(self._context):
            text = text[len(self._context) :]
            text = template.without_end_of_turn(text) if closed else text
        return extends, _tokenize(self._tokenizer, text, self._known)


def _extension(tokenizer: Tokenizer, system: _Turns, new: _Turns, thinking: bool, closed: bool | None) -> Sequence[int]:
    """The ids from the end of the last reply (or the very start, if `closed` is None) to the start of the next."""
    template, first, rest = tokenizer.template, _escaped(tokenizer, system), _escaped(tokenizer, new)
    if closed is None:
        text = template.render(first + rest, add_generation_prompt=True, enable_thinking=thinking)
    else:
        text = template.render_next(first, rest, add_generation_prompt=True, enable_thinking=thinking)
    return array("i", _tokenize(tokenizer, template.without_end_of_turn(text) if closed else text, {}))


# The plays of one game repeat each other's short observations, and rendering costs more than the rest of a turn.
_cached_extension = functools.lru_cache(maxsize=8192)(_extension)


def _escaped(tokenizer: Tokenizer, turns: Sequence[tuple[str, str]]) -> list[Message]:
    return [{"role": role, "content": tokenizer.template.escape(text)} for role, text in turns]


def _tokenize(tokenizer: Tokenizer, rendering: str, known: dict[str, list[int]]) -> list[int]:
    """Merges never cross a control token, so the text between two of them can be tokenized on its own."""
    ids: list[int] = []
    for index, part in enumerate(tokenizer.template.split(rendering)):
        if index % 2:
            ids.append(tokenizer.controls[part])
        elif part:
            if part not in known:
                known[part] = tokenizer.encode(tokenizer.template.unescape(part))
            ids += known[part]
    return ids
