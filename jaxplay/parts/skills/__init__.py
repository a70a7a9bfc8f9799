"""A bank of skill cards: lessons from failures, which are retrieved by similarity and shown to a solver."""

from jaxplay.parts.skills.bank import Bank, BankConfig
from jaxplay.parts.skills.cards import Card, Meta, parse_card, read_cards
from jaxplay.parts.skills.starters import starter_cards

__all__ = ["Bank", "BankConfig", "Card", "Meta", "parse_card", "read_cards", "starter_cards"]
