"""Turns a reply's tokens, as they come, into reasoning, text and tool calls."""

import json
import uuid
from collections.abc import Sequence
from typing import Any

from jaxplay.serving.requests import Asked
from jaxplay.text import Tokenizer, tool_calls
from jaxplay.text.reasoning import CLOSE, OPEN, first_stop

_CALL_STARTS = ("<tool_call>", "<function_calls>", "<function=")


class Reply:
    """Its deltas add up to the same message however the tokens arrive, since what may yet change is held back."""

    def __init__(self, asked: Asked, tokenizer: Tokenizer, index: int = 0) -> None:
        self._asked, self._tokenizer, self._may_stop = asked, tokenizer, False
        self._opening = asked.opening or OPEN * tokenizer.opens_reasoning(asked.prompts[index // asked.n])
        self._tokens: list[int] = []
        self._text, self._anchor, self._read = "", 0, 0  # Tokens from the anchor are decoded together.
        self.parts = {"reasoning_content": "", "content": ""}
        self.calls: list[dict[str, Any]] = []

    def add(self, tokens: Sequence[int], last: bool = False) -> dict[str, Any]:
        """What is new, as a chat delta."""
        known = len(self._text)
        self._decode(tokens, last)
        text, stops = self._text, self._asked.sampling.stop
        self._may_stop = self._may_stop or any(stop in text[max(0, known - len(stop)) :] for stop in stops)
        if self._may_stop and (end := first_stop(text, stops, self._opening == OPEN, last)):
            text = text[: end - max(len(stop) for stop in stops if text.endswith(stop, 0, end))]
        elif not last:  # A stop may yet count in what has begun like a <think>.
            text = "" if stops and OPEN.startswith(text.lstrip()) else _without_start_of(text, stops)
        reasoning, content = self._split(self._opening + text, last) if self._asked.chat else ("", text)
        delta: dict[str, Any] = {}
        for name, whole in zip(self.parts, (reasoning, content), strict=True):
            if new := whole[len(self.parts[name]) :]:
                delta[name], self.parts[name] = new, whole
        return delta | (
            {"tool_calls": [call | {"index": i} for i, call in enumerate(self.calls)]} if self.calls else {}
        )

    def message(self) -> dict[str, Any]:
        message = {"role": "assistant", "content": self.parts["content"] or (None if self.calls else "")}
        extra = {"reasoning_content": self.parts["reasoning_content"], "tool_calls": self.calls}
        return message | {name: value for name, value in extra.items() if value}

    def _decode(self, tokens: Sequence[int], last: bool) -> None:
        """A token's text can depend on the one before it, and a character can span several."""
        self._tokens += [token for token in tokens if token not in (self._asked.sampling.stop_ids or ())]
        known = self._tokenizer.decode(self._tokens[self._anchor : self._read])
        text = self._tokenizer.decode(self._tokens[self._anchor :])
        if len(text) > len(known) and (last or not text.endswith("\ufffd")):
            self._text, self._anchor, self._read = self._text + text[len(known) :], self._read, len(self._tokens)

    def _split(self, text: str, last: bool) -> tuple[str, str]:
        reasoning, text = "", text.lstrip()
        if text.startswith(OPEN):
            reasoning, closed, text = text.removeprefix(OPEN).partition(CLOSE)
            reasoning = (reasoning if closed or last else _without_start_of(reasoning, [CLOSE])).strip()
            text = text.lstrip()
        elif not last and OPEN.startswith(text):
            return "", ""
        if not self._asked.tools:
            return reasoning, text
        start = (
            0 if text.startswith("{") else min((i for tag in _CALL_STARTS if (i := text.find(tag)) >= 0), default=None)
        )
        if not last:
            return reasoning, _without_start_of(text[:start], _CALL_STARTS).rstrip()
        if not (calls := tool_calls(text, self._asked.tools)):  # One that does not parse stays text.
            return reasoning, text
        for call in calls[: 1 if self._asked.one_call else None]:
            function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
            self.calls.append({"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": function})
        return reasoning, text[:start].rstrip()


def _without_start_of(text: str, marks: Sequence[str]) -> str:
    """Drops an ending that may grow into one of `marks`."""
    held = max((size for mark in marks for size in range(1, len(mark)) if text.endswith(mark[:size])), default=0)
    return text[: len(text) - held]
