"""Decides what the next dispatch computes. Plain host Python, and no JAX.

The device runs dispatches in order, so a page may be shared, freed or reused as soon as the work that touches it
has been planned. That lets the scheduler plan one dispatch ahead of the tokens that it has seen.
"""

import bisect
import time
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np

from jaxplay.sampling.pages import SCRATCH_PAGE, PagePool
from jaxplay.sampling.settings import ANYONE, Client, SamplerConfig, Sampling


@dataclass(eq=False)
class Sequence:
    """Prefill computes every token but the last; each decode step then feeds the last one and samples another."""

    tokens: list[int]  # The prompt, then the tokens that have come back.
    limit: int  # The length at which it is cut off.
    sampling: Sampling
    stop_ids: tuple[int, ...]
    seed: int
    client: Client = ANYONE
    prompt: "array[int] | None" = None  # A packed copy, if there is one: it is quicker to hash than the list.
    routes_from: int = 0  # The first position whose routes to the experts are wanted.
    listener: Callable[[list[int]], None] | None = None
    logprobs: list[float] = field(default_factory=list)
    kept: list[Any] = field(default_factory=list)  # Rows of `kept_sets`, a dispatch at a time.
    routes: list[Any] = field(default_factory=list)  # Pages of them, on their way from the device.
    slot: int | None = None  # Its row in the page table, while it runs.
    pages: list[int] = field(default_factory=list)
    computed: int = 0  # Of `tokens`, those whose keys and values are in the pool, or planned to be.
    steps_ahead: int = 0  # Planned, but their tokens have not come back.
    published: int = 0  # Whole pages that the prefix cache has been told of.
    key: int = 0  # Of the last of those.
    preemptions: int = 0

    def advance(self, tokens: list[int], steps: int) -> None:
        self.tokens += tokens
        self.computed, self.steps_ahead = len(self.tokens) - 1, self.steps_ahead - steps


Chunk = tuple[Sequence, int, int]  # With its start and end.
_age = attrgetter("client.place")


@dataclass
class Prefill:
    copies: list[tuple[int, int]] = field(default_factory=list)  # (From page, to page), before the chunks run.
    chunks: list[Chunk] = field(default_factory=list)
    more: bool = False  # Whether another must come before the next decode.
    recomputed: int = 0
    lookup_seconds: float = 0.0


@dataclass
class Decode:
    sequences: list[Sequence] = field(default_factory=list)  # Longest first. `steps_ahead` already counts the steps.
    steps: int = 0
    contended: bool = False  # Whether it left a request waiting.
    drafted: bool = False


class Scheduler:
    def __init__(self, config: SamplerConfig) -> None:
        self.config = config
        self.pool = PagePool(config.pool_pages, config.page_size)
        self.waiting: list[Sequence] = []  # The oldest client's first.
        self.running: dict[Sequence, None] = {}  # In order of admission.
        self.page_table = np.full((config.max_sequences, config.pages_per_sequence), SCRATCH_PAGE, np.int32)
        self._free_slots = list(range(config.max_sequences))

    def add(self, sequence: Sequence) -> None:
        bisect.insort(self.waiting, sequence, key=_age)

    def remove(self, sequence: Sequence) -> None:
        """Takes a sequence out, and leaves what it computed in the prefix cache."""
        if sequence.slot is None:
            self.waiting.remove(sequence)
            return
        self._publish(sequence, sequence.computed)
        self.pool.release(sequence.pages)
        self._free_slots.append(sequence.slot)
        del self.running[sequence]
        sequence.slot = None

    def emptied(self) -> "Scheduler":
        """One with an empty pool, in which every sequence waits."""
        other = Scheduler(self.config)
        for sequence in (*self.running, *self.waiting):
            sequence.slot, sequence.steps_ahead = None, 0
            other.add(sequence)
        return other

    def plan_prefill(self) -> Prefill:
        """Admits as many sequences as there is room for, and plans the next chunks of their prompts."""
        plan, budget = Prefill(), self.config.prefill_tokens
        unwritten: set[int] = set()  # Pages that this plan fills. Its copies run first, so they cannot read these.

        def add_chunk(sequence: Sequence) -> int:
            start, end = sequence.computed, min(len(sequence.tokens) - 1, sequence.computed + budget)
            if end <= start:
                return 0
            plan.chunks.append((sequence, start, end))
            unwritten.update(sequence.pages[start // self.config.page_size :])
            sequence.computed = end
            self._publish(sequence, end, prefilled=end - start)
            return end - start

        if self.running:  # Only the newest can be half done, as nothing is admitted once the budget is spent.
            budget -= add_chunk(next(reversed(self.running)))
        deferred = 0
        while budget and deferred < min(len(self.waiting), len(self._free_slots)):
            sequence, started = self.waiting[deferred], time.perf_counter()
            prefix = self.pool.match(
                (sequence.tokens if sequence.logprobs else sequence.prompt or sequence.tokens)[:-1]
            )
            plan.lookup_seconds += time.perf_counter() - started
            if prefix.partial_page in unwritten:
                deferred += 1
                continue
            new_pages = self._pages_for(len(sequence.tokens)) - len(prefix.pages)
            # A spare page for each running sequence keeps a newcomer from being preempted at once.
            if new_pages + self.pool.unheld(prefix.pages) + len(self.running) > self.pool.free:
                break
            self.running[self.waiting.pop(deferred)] = None
            self.pool.share(prefix.pages)
            sequence.slot, sequence.pages, sequence.computed = self._free_slots.pop(), prefix.pages, prefix.length
            sequence.published, sequence.key = len(prefix.pages), prefix.key
            self.page_table[sequence.slot, : len(prefix.pages)] = prefix.pages
            self._grow(sequence, len(sequence.tokens))
            if prefix.partial_page is not None:
                plan.copies.append((prefix.partial_page, sequence.pages[sequence.published]))
            budget -= add_chunk(sequence)
        plan.more, plan.recomputed, self.pool.recomputed = bool(deferred or not budget), self.pool.recomputed, 0
        return plan

    def plan_decode(self) -> Decode:
        """Of every running sequence, once a prefill has left no `more`. It is empty if tokens must come back first."""
        while self.running:
            steps = min(self.config.decode_steps, min([s.limit - len(s.tokens) - s.steps_ahead for s in self.running]))
            if steps <= 0:
                break  # One is about to end, and its slot or its next turn may change the batch.
            width, size = 1 + self.config.draft_tokens, self.config.page_size
            reaches = [(s, min(s.limit - 1, s.computed + (s.steps_ahead + steps) * width)) for s in self.running]
            growing = [(s, reach) for s, reach in reaches if reach > len(s.pages) * size]
            if sum([self._pages_for(reach) - len(s.pages) for s, reach in growing]) <= self.pool.free:
                for sequence in self.running:
                    sequence.steps_ahead += steps
                for pair in growing:
                    self._grow(*pair)
                return Decode(sorted(self.running, key=attrgetter("computed"), reverse=True), steps, bool(self.waiting))
            if any(sequence.steps_ahead for sequence in self.running):
                break
            # The oldest is never preempted, since the pool holds one whole context: it always makes progress.
            youngest = max(reversed(self.running), key=_age)
            self.remove(youngest)
            bisect.insort_left(self.waiting, youngest, key=_age)
            youngest.preemptions += 1
        return Decode()

    def _pages_for(self, tokens: int) -> int:
        return -(-tokens // self.config.page_size)

    def _grow(self, sequence: Sequence, tokens: int) -> None:
        for index in range(len(sequence.pages), self._pages_for(tokens)):
            sequence.pages.append(self.pool.allocate())
            self.page_table[sequence.slot, index] = sequence.pages[index]

    def _publish(self, sequence: Sequence, end: int, prefilled: int = 0) -> None:
        start = sequence.published * self.config.page_size
        if end > start:
            tokens, pages = sequence.tokens[start:end], sequence.pages[sequence.published :]
            sequence.key = self.pool.publish(tokens, pages, start, sequence.key, prefilled)
            sequence.published = end // self.config.page_size
