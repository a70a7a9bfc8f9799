"""Retrieval, counters, admission and eviction. A bank is plain data, so it can be part of a method's state."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from jaxplay.errors import UserError, require_at_least
from jaxplay.parts.skills.cards import Card
from jaxplay.retrieval import Embedder


@dataclass(frozen=True)
class BankConfig:
    embedder: str = "intfloat/e5-base-v2"  # An E5 model, or "words", which needs none.
    shown: int = 3  # Cards for each question.
    size: int = 800
    most_similar: float = 0.93  # The highest cosine that a new card may have with any other.
    evict_after: int = 3  # Retrievals, before a card that hurts more than it helps is removed.

    def __post_init__(self) -> None:
        require_at_least(1, self, "shown", "size", "evict_after")
        if not -1 <= self.most_similar <= 1:
            raise UserError(f"most_similar is a cosine, from -1 to 1, but it is {self.most_similar}.")


@dataclass
class Bank:
    cards: list[Card] = field(default_factory=list)  # The oldest first.
    issued: int = 0  # Ids so far.

    def add(self, cards: Iterable[Card]) -> None:
        for card in cards:
            self.cards.append(replace(card, id=self.issued, meta=replace(card.meta)))
            self.issued += 1

    def retrieve(
        self, embedder: Embedder, queries: Sequence[str], k: int, sources: Sequence[str] = ()
    ) -> list[list[Card]]:
        """The `k` nearest to each query; ties go to the older. Cards distilled from its own source are passed over."""
        if not self.cards or not queries:
            return [[] for _ in queries]
        found = []
        for i, cosines in enumerate(self._cosines(embedder, embedder.queries(queries))):
            ranked = (self.cards[place] for place in np.argsort(-cosines, kind="stable"))
            found.append([card for card in ranked if not sources or card.meta.source_id != sources[i]][:k])
        return found

    def vote(self, cards: Iterable[Card], helpful: bool) -> None:
        """Counts one well-formed attempt that was shown `cards`."""
        ids = {card.id for card in cards}
        for meta in (card.meta for card in self.cards if card.id in ids):
            meta.retrieved += 1
            meta.helpful += helpful
            meta.hurt += not helpful

    def admit(self, embedder: Embedder, card: Card, most_similar: float) -> bool:
        if self.cards and self._cosines(embedder, _vector(embedder, card.key)).max() > most_similar:
            return False
        self.add([card])
        return True

    def evict(self, after: int) -> int:
        """Removes the cards that hurt more often than they help, and returns how many."""
        return self._remove([c for c in self._removable() if c.meta.retrieved >= after and _net(c) < 0])

    def cap(self, size: int) -> int:
        """Removes the least useful cards beyond `size`, the oldest first on ties, and returns how many."""
        return self._remove(sorted(self._removable(), key=_net)[: max(0, len(self.cards) - size)])

    def _removable(self) -> list[Card]:
        return [card for card in self.cards if card.meta.origin != "starter"]

    def _remove(self, cards: Sequence[Card]) -> int:
        ids = {card.id for card in cards}
        self.cards = [card for card in self.cards if card.id not in ids]
        return len(ids)

    def _cosines(self, embedder: Embedder, vectors: np.ndarray) -> np.ndarray:
        """Rounded, so that equal cards tie."""
        own = np.stack([_vector(embedder, card.key) for card in self.cards])
        return np.round(vectors.astype(np.float64) @ own.T, 6)


def _net(card: Card) -> int:
    return card.meta.helpful - card.meta.hurt


@functools.lru_cache(8192)
def _vector(embedder: Embedder, text: str) -> np.ndarray:
    return embedder.passages([text])[0]
