"""Reads tool calls in the syntax of each model family. One pass, left to right, which ends at the first fault."""

import ast
import dataclasses
import json
import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jaxplay.text.reasoning import after_reasoning
from jaxplay.text.schemas import allows

_MAX_DEPTH = 64  # Whatever copies or serializes the arguments later will recurse.
_TAG = re.compile("</?tool_call>|</?function_calls>|<function=")
_SURROGATE = re.compile("[\ud800-\udfff]")
_NAME = r"[\w.-]++"
_SCALAR = "|".join([r"[rR]?'''(?:\\.|(?!''')[^\\])*+'''", r'[rR]?"""(?:\\.|(?!""")[^\\])*+"""'])
_SCALAR += r"""|[rR]?'(?:\\.|[^'\\])*+'|[rR]?"(?:\\.|[^"\\])*+"|[-+]?[\d.][\d._]*+(?:[eE][-+]?\d++)?|[A-Za-z]++"""
_PYTHON_WORDS = {"True": True, "False": False, "None": None}
_JSON = json.JSONDecoder()


@dataclasses.dataclass(frozen=True)
class ToolCall:
    """`arguments` holds JSON values only."""

    name: str
    arguments: dict[str, Any]


def tool_calls(reply: str, tools: Sequence[Mapping[str, Any]] | None = None) -> list[ToolCall] | None:
    """The calls that follow the reasoning: [] if none was attempted, None if any of them does not parse.

    Qwen's XML form does not tell 7 from "7". A value is read as JSON if it can be, unless `tools` asks for a string.
    """
    text = after_reasoning(reply).strip().removeprefix("<|python_tag|>")
    try:
        calls = list(_bare(_Cursor(text))) or list(_tagged(_Cursor(text), tools or ()))
    except (ValueError, SyntaxError, RecursionError):
        return None
    return calls if all(_is_json([call.name, call.arguments], _MAX_DEPTH) for call in calls) else None


class _Cursor:
    """Each read skips whitespace first. One that must succeed and does not raises ValueError."""

    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0

    def take(self, pattern: str) -> re.Match[str] | None:
        match = re.compile(rf"\s*+(?:{pattern})", re.DOTALL).match(self.text, self.at)
        self.at = match.end() if match else self.at
        return match

    def need(self, pattern: str) -> re.Match[str]:
        if not (match := self.take(pattern)):
            raise ValueError(f"Expected {pattern}")
        return match

    def json(self) -> Any:
        value, self.at = _JSON.raw_decode(self.text, self.need("").end())
        return value

    def items(self, closing: str) -> Iterator[None]:
        """Yields before each item of a comma-separated list, for the caller to read it."""
        closing = re.escape(closing)
        while not self.take(closing):
            yield
            self.need(f",|(?={closing})")


def _bare(cursor: _Cursor) -> Iterator[ToolCall]:
    """Llama's form has no tag, so its keys must tell it from an answer that happens to be JSON."""
    if not (cursor.take(r"(?=\{)") and '"name"' in cursor.text and re.search('"(parameters|arguments)"', cursor.text)):
        return
    first = cursor.json()
    if "name" in first and not first.keys().isdisjoint(("parameters", "arguments")):
        yield _from_json(first)
        while cursor.take(r"[;,]?\s*+(?=\{)"):
            yield _from_json(cursor.json())


def _tagged(cursor: _Cursor, tools: Sequence[Mapping[str, Any]]) -> Iterator[ToolCall]:
    """A block may lack its closing tag at the very end of the reply, as long as the call in it is whole."""
    while tag := _TAG.search(cursor.text, cursor.at):
        cursor.at = tag.end()
        if tag[0] == "<tool_call>":
            yield _xml(cursor, tools) if cursor.take("<function=") else _from_json(cursor.json())
            cursor.need(r"</tool_call>|\Z")
        elif tag[0] == "<function=":
            yield _xml(cursor, tools)
            cursor.take("</tool_call>")
        elif tag[0] == "<function_calls>":
            yield _python(cursor)
            while not cursor.take(r"[;,]?\s*+(?:</function_calls>|\Z)"):
                cursor.take("[;,]")
                yield _python(cursor)
        else:
            raise ValueError("A closing tag that nothing opened")


def _from_json(call: Any) -> ToolCall:
    if not isinstance(call, dict):
        raise ValueError("Not an object")
    name, arguments = call.get("name"), call.get("arguments", call.get("parameters", {}))
    if isinstance(arguments, str):
        arguments = json.loads(arguments)
    if not (name and isinstance(name, str) and isinstance(arguments, dict)):
        raise ValueError("Not a name with arguments")
    return ToolCall(name, arguments)


def _xml(cursor: _Cursor, tools: Sequence[Mapping[str, Any]]) -> ToolCall:
    name, arguments = cursor.need(f"({_NAME})>")[1], {}
    schema = next((tool["function"].get("parameters") for tool in tools if tool["function"]["name"] == name), None)
    while not cursor.take("</function>"):
        key, text = cursor.need(r"<parameter=([^<>\n]++)>\n?((?:(?!<parameter=).)*?)\n?</parameter>").groups()
        arguments[key] = next((v for v in (_untyped(text), text) if allows(schema, {key: v})), _untyped(text))
    return ToolCall(name, arguments)


def _untyped(text: str) -> Any:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return _PYTHON_WORDS.get(text, text)
    return value if not isinstance(value, str) and _is_json(value, _MAX_DEPTH) else text


def _python(cursor: _Cursor) -> ToolCall:
    """Not by `ast.parse`: OLMo writes `true` and `null`, and a schema may name things `from` or `get-weather`."""
    name = cursor.need(rf"({_NAME})\s*+\(")[1]
    return ToolCall(name, {cursor.need(rf"({_NAME})\s*+=")[1]: _literal(cursor) for _ in cursor.items(")")})


def _literal(cursor: _Cursor) -> Any:
    if cursor.take(r"\["):
        return [_literal(cursor) for _ in cursor.items("]")]
    if cursor.take(r"\("):
        items = [(_literal(cursor), cursor.take("(?=,)")) for _ in cursor.items(")")]
        return items[0][0] if len(items) == 1 and not items[0][1] else [item for item, _ in items]  # (1) is no tuple.
    if cursor.take(r"\{"):
        return {str(_scalar(cursor.need(rf"({_SCALAR})\s*+:")[1])): _literal(cursor) for _ in cursor.items("}")}
    return _scalar(cursor.need(f"({_SCALAR})")[1])


def _scalar(source: str) -> Any:
    try:
        return json.loads(source)
    except ValueError:
        with warnings.catch_warnings(action="ignore"):  # Python warns of every invalid escape.
            return ast.literal_eval(source)


def _is_json(value: Any, depth: int) -> bool:
    """Whether `value` can be written as strict JSON in UTF-8, no more than `depth` levels deep."""
    if isinstance(value, dict | list):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return depth > 0 and all(_is_json(item, depth - 1) for item in items)
    if isinstance(value, str):
        return not _SURROGATE.search(value)
    return math.isfinite(value) if isinstance(value, float) else value is None or isinstance(value, int)
