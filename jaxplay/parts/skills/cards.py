"""A skill card, as a distiller writes it, a file stores it and a solver reads it."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from jaxplay.data import Record, read_records
from jaxplay.errors import require_readable
from jaxplay.text import after_reasoning
from jaxplay.text.answers import normalize_answer
from jaxplay.text.tags import escape_tags

FORMAT_VERSION = 1
MAX_TEMPLATES = 3
SHOWN = """\
Lesson: {description}
Applies when: {triggers}
Avoid: {avoid}
How to tell: {distinction}
Queries to try: {query_templates}

"""

_POSSESSIVE = re.compile("['\u2019]s\\b")


@dataclass
class Meta:
    origin: str = "distilled"  # Or "starter", which is never removed, or "bootstrap".
    source_id: str = ""  # Of the question that it was distilled from.
    created_step: int = 0
    retrieved: int = 0
    helpful: int = 0
    hurt: int = 0


@dataclass
class Card:
    CATEGORIES = ("bridge", "comparison", "temporal", "numeric", "namesake", "alias", "reformulation", "other")
    TEMPLATE = SHOWN

    category: str
    description: str
    triggers: list[str]
    avoid: list[str]
    distinction: str
    query_templates: list[str]
    meta: Meta = field(default_factory=Meta)
    id: int = 0  # Given by the bank.

    @property
    def key(self) -> str:
        """What is embedded."""
        return " ".join([self.description, *self.triggers, self.distinction])

    def shown(self, template: str = SHOWN) -> str:
        parts = {name: "; ".join(getattr(self, name)) for name in ("triggers", "avoid", "query_templates")}
        parts |= {"description": self.description, "distinction": self.distinction}
        return template.format(**{name: escape_tags(text) for name, text in parts.items()})

    def record(self) -> dict[str, Any]:
        """As a bank's file stores it."""
        return {"format_version": FORMAT_VERSION} | msgspec.to_builtins(self)

    def mentions(self, answer: str) -> bool:
        """As whole words, after normalising."""
        text = " ".join([self.key, *self.avoid, *self.query_templates])
        words = normalize_answer(_POSSESSIVE.sub("", answer))
        return bool(words) and f" {words} " in f" {normalize_answer(_POSSESSIVE.sub('', text))} "


def _card(record: Record) -> Card:
    category = record.text("category", default="").lower()
    return Card(
        category if category in Card.CATEGORIES else "other",
        record.text("description"),
        record.texts("triggers"),
        record.texts("avoid"),
        record.text("distinction", default=""),
        record.texts("query_templates")[:MAX_TEMPLATES],
    )


def parse_card(reply: str) -> Card | None:
    """The reply's first JSON object, if it has every field. A model has no say in the metadata."""
    text = after_reasoning(reply)
    try:
        return _card(Record(json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))[0]))
    except (ValueError, RecursionError):
        return None


def starter_cards() -> list[Card]:
    """What a primed bank starts with. A language model wrote these cards; they are not the paper's."""
    return msgspec.json.decode(Path(__file__).with_name("starters.json").read_bytes(), type=list[Card])


def read_cards(source: str, setting: str) -> list[Card]:
    def convert(record: Record) -> Card:
        require_readable("this card", int(record.text("format_version", default="1")), FORMAT_VERSION)
        card = _card(record)
        try:
            card.meta = msgspec.convert(record.structure("meta") or {}, Meta)
        except msgspec.ValidationError as error:
            raise ValueError(f"in 'meta': {error}") from error
        return card

    return read_records(source, convert, setting, ["description"])
