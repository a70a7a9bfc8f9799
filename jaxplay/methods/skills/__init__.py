"""A bank of skill cards: lessons from failures, which are retrieved by similarity and shown to a solver."""

from jaxplay.methods.skills.bank import Bank, BankConfig
from jaxplay.methods.skills.cards import Card, Meta, parse_card, read_cards
from jaxplay.methods.skills.starters import starter_cards

__all__ = ["Bank", "BankConfig", "Card", "Meta", "parse_card", "read_cards", "starter_cards"]
