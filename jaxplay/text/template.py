"""Renders a checkpoint's chat template, keeping what the template wrote apart from what the messages said.

A rendering is one string, in which `<|im_end|>` could come from either. So messages are *escaped* on the way in: the
first character of each control token they spell becomes ESCAPE and its code point. Every control token left in the
rendering is the template's own. The template still sees the rest of each message, and can trim or cut it as it likes.
"""

import datetime
import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.nodes
import jinja2.parser
import jinja2.sandbox

from jaxplay.errors import UserError
from jaxplay.text.vocabulary import any_of

Message = Mapping[str, Any]

ESCAPE = "\ufdd0"  # A Unicode noncharacter, reserved for uses such as this.
_ESCAPED = re.compile(ESCAPE + "([0-9a-f]{6})")
_REPLY = ESCAPE + "reply"  # No escaped message can hold this.
_EXCHANGE = ({"role": "user", "content": "?"}, {"role": "assistant", "content": _REPLY})
_DICT_ATTRIBUTES = frozenset(dir(dict))

PLAIN_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "{% if message.role == 'assistant' %}{{ 'Assistant:' + message.content }}{{ eos_token }}"
    "{% else %}{{ message.role | capitalize }}: {{ message.content }}{% endif %}{{ '\\n\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}Assistant:{% endif %}"
)


class ChatTemplate:
    """One compiled template. `variables` are the named tokens that it may use, such as `bos_token`."""

    def __init__(self, source: str, controls: Collection[str], variables: Mapping[str, str]) -> None:
        try:
            self._template = _Environment().from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise UserError(f"Line {error.lineno} of the chat template is not valid Jinja: {error.message}") from error
        self._template.globals = {**self._template.globals, **variables}  # A flat dict is quicker to copy per render.
        self._controls = re.compile(f"({any_of(controls)})")
        firsts = sorted({name[0] for name in controls})
        spelled = [f"{re.escape(c)}(?={any_of(name[1:] for name in controls if name[0] == c)})" for c in firsts]
        self._to_escape = re.compile("|".join([*spelled, ESCAPE]))
        parts = self.split(self._after_reply(_EXCHANGE, add_generation_prompt=False))
        self.end_of_turn = parts[1] if len(parts) > 1 and not parts[0].strip() else None

    def escape(self, text: str) -> str:
        return self._to_escape.sub(lambda match: f"{ESCAPE}{ord(match[0]):06x}", text)

    @staticmethod
    def unescape(text: str) -> str:
        return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), text) if ESCAPE in text else text

    def split(self, rendering: str) -> list[str]:
        """Escaped text at the even positions, control tokens at the odd ones."""
        return self._controls.split(rendering)

    def render(self, messages: Sequence[Message], **variables: Any) -> str:
        """`messages` must be escaped already."""
        try:
            return self._template.render(messages=messages, **variables)
        except (jinja2.TemplateError, TypeError) as error:
            roles = ", ".join(message["role"] for message in messages)
            raise UserError(f"The chat template cannot render the turns [{roles}]: {error}") from error

    def render_next(self, system: Sequence[Message], new: Sequence[Message], **variables: Any) -> str:
        """What follows a reply when `new` comes next. One made-up exchange stands for the history, however long."""
        return self._after_reply([*system, *_EXCHANGE, *new], **variables)

    def without_end_of_turn(self, rendering: str) -> str:
        """Drops the token that closes a reply from the start of `rendering`, for a reply that closed itself."""
        if self.end_of_turn and (rest := rendering.lstrip()).startswith(self.end_of_turn):
            return rest[len(self.end_of_turn) :]
        return rendering

    def _after_reply(self, messages: Sequence[Message], **variables: Any) -> str:
        _, found, rest = self.render(messages, **variables).partition(_REPLY)
        if not found:
            raise UserError("The chat template leaves out the assistant's messages, so it cannot hold a conversation.")
        return rest


class _GenerationTag(jinja2.ext.Extension):
    """`{% generation %}` marks the assistant's text for supervised masks. Ours come from the sampled ids."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        line = next(parser.stream).lineno
        return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


class _Environment(jinja2.sandbox.ImmutableSandboxedEnvironment):
    """What templates written for transformers expect. A template is downloaded code, hence the sandbox."""

    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, jinja2.ext.loopcontrols])
        self.filters["tojson"] = _to_json
        self.globals.update(raise_exception=_refuse, strftime_now=_now, tools=None, documents=None)

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Reads `message.role` without the AttributeError that Jinja would raise and catch first."""
        if type(obj) is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        return super().getattr(obj, attribute)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter sorts keys and escapes HTML, which is not what the model saw in training."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _now(layout: str) -> str:
    return datetime.datetime.now().strftime(layout)
