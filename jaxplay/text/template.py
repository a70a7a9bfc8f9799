"""Renders a checkpoint's chat template, keeping what the template wrote apart from what the messages said.

A rendering is one string, in which `<|im_end|>` could come from either. So messages are *escaped* on the way in: the
first character of each control token they spell becomes ESCAPE and its code point. Every control token left in the
rendering is the template's own. The template still sees the rest of each message, and can trim or cut it as it likes.
"""

import contextlib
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
PROBED_TOOL = {
    "type": "function",
    "function": {"name": "probed_schema", "description": "", "parameters": {"type": "object", "properties": {}}},
}
_PROBED_LENGTHS = (1, 3, 5, 7, 9, 19, 63)  # Of the histories that show whether a template looks back.
_DICT_ATTRIBUTES = frozenset(dir(dict))


def plain_template(named: Collection[str]) -> str:
    """For base models. It uses only the tokens in `named`, because transformers may fill in defaults for the rest."""
    bos, eos = ("{{ " + name + " }}" if name in named else "" for name in ("bos_token", "eos_token"))
    return (
        bos + "{% for message in messages %}"
        "{% if message.role == 'assistant' %}{{ 'Assistant:' + message.content }}" + eos + "{% else %}"
        "{{ message.role | capitalize }}: {{ message.content }}{% endif %}{{ '\\n\\n' }}"
        "{% endfor %}{% if add_generation_prompt %}Assistant:{% endif %}"
    )


class ChatTemplate:
    """One compiled template. `variables` are the named tokens that it may use, such as `bos_token`.

    Attributes:
        end_of_turn: The control token that closes a reply, if any.
        end_of_chat: The one that closes a last reply, if that is another, as in OLMo-3.
        for_tools: Whether it is meant only for conversations with tools, and so may fail without any.
        looks_back: Whether it writes a turn by what came before it, as one that numbers its turns does.
    """

    def __init__(
        self,
        source: str,
        controls: Collection[str],
        variables: Mapping[str, str],
        now: datetime.datetime,
        for_tools: bool = False,
    ) -> None:
        self.for_tools = for_tools
        try:
            self._template = _Environment().from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise UserError(f"Line {error.lineno} of the chat template is not valid Jinja: {error.message}") from error
        # A flat dict is quicker to copy per render. The clock stands still, or midnight would rewrite history.
        clock = {"strftime_now": now.strftime}
        tools = [PROBED_TOOL] if for_tools else None
        self._template.globals = {**self._template.globals, **clock, **variables, "tools": tools}
        self._tag_names = frozenset(name[1:-1].removeprefix("/") for name in controls)
        self._controls = re.compile(f"({any_of(controls)})")
        firsts = sorted({name[0] for name in controls})
        spelled = [f"{re.escape(c)}(?={any_of(name[1:] for name in controls if name[0] == c)})" for c in firsts]
        self._to_escape = re.compile("|".join([*spelled, ESCAPE]))
        last = self._closing_token(_EXCHANGE)
        self.end_of_turn = last and (self._closing_token([*_EXCHANGE, _EXCHANGE[0]]) or last)
        self.end_of_chat = None if last == self.end_of_turn else last
        self.looks_back = len(set(map(self._turn_after, _PROBED_LENGTHS))) > 1

    def escape(self, text: str, but: tuple[str, ...] = ()) -> str:
        """The control tokens in `but` are left to be those tokens."""
        return self._to_escape.sub(lambda at: at[0] if text.startswith(but, at.start()) else _escaped(at[0]), text)

    def escape_json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._escape_key(key): self.escape_json(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.escape_json(item) for item in value]
        return self.escape(value) if isinstance(value, str) else value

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
        except Exception as error:  # A template is a program, and fails as one does on what it did not expect.
            roles = ", ".join(message["role"] for message in messages)
            raise UserError(f"The chat template cannot render the turns [{roles}]: {error}") from error

    def render_next(self, before: Sequence[Message], new: Sequence[Message], **variables: Any) -> str:
        """What follows the reply to `before` when `new` comes next."""
        return self._after_reply([*before, _EXCHANGE[1], *new], **variables)

    def without_end_of_turn(self, rendering: str) -> str:
        """Drops the token that closes a reply from the start of `rendering`, for a reply that closed itself."""
        for token in (self.end_of_turn, self.end_of_chat):
            if token and (rest := rendering.lstrip()).startswith(token):
                return rest[len(token) :]
        return rendering

    def _escape_key(self, key: str) -> str:
        """Some templates write a schema as XML, where the key `|im_end|` would become a control token."""
        return "".join(map(_escaped, key)) if key in self._tag_names else self.escape(key)

    def _turn_after(self, length: int) -> str | None:
        history = [{"role": ("user", "assistant")[i % 2], "content": f"{i} of {length}"} for i in range(length)]
        with contextlib.suppress(UserError):  # A conversation that comes so far will raise it.
            return self.render_next(history, _EXCHANGE[:1], add_generation_prompt=True)
        return None

    def _closing_token(self, messages: Sequence[Message]) -> str | None:
        parts = self.split(self._after_reply(messages, add_generation_prompt=False))
        return parts[1] if len(parts) > 1 and not parts[0].strip() else None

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
        self.globals.update(raise_exception=_refuse, documents=None)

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


def _escaped(char: str) -> str:
    return f"{ESCAPE}{ord(char):06x}"
