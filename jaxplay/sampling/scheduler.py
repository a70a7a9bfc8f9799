"""Decides what the next dispatch computes. Plain host Python, and no JAX.

The device runs dispatches in order, so a page may be shared, freed or reused as soon as the work that touches it
has been planned. That lets the scheduler plan one dispatch ahead of the tokens that it has seen.
"""

import time
from array import array
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np

from jaxplay.sampling.pages import SCRATCH_PAGE, PagePool
from jaxplay.sampling.settings import SamplerConfig, Sampling


@dataclass(eq=False)
class Sequence:
    """Prefill computes every token but the last; each decode step then feeds the last one and samples another."""

    tokens: list[int]  # The prompt, then the tokens that have come back.
    limit: int  # The length at which it is cut off.
    sampling: Sampling
    stop_ids: tuple[int, ...]
    seed: int
    logprobs: list[float] = field(default_factory=list)
    kept: list[Any] = field(default_factory=list)  # Rows of `kept_sets`, a dispatch at a time.
    slot: int | None = None  # Its row in the page table, while it runs.
    pages: list[int] = field(default_factory=list)
    computed: int = 0  # Tokens whose keys and values are in the pool, or planned to be.
    published: int = 0  # Whole pages that the prefix cache has been told of.
    key: int = 0  # Of the last of those.
    preemptions: int = 0
    prompt: "array[int] | None" = None  # A packed copy, if there is one: it is quicker to hash than the list.
    routes_from: int = 0  # The first position whose routes to the experts are wanted.
    routes: list[Any] = field(default_factory=list)  # Pages of them, on their way from the device.
    listener: Callable[[list[int]], None] | None = None


@dataclass
class Prefill:
    copies: list[tuple[int, int]] = field(default_factory=list)  # (From page, to page), before the chunks run.
    chunks: list[tuple[Sequence, int, int]] = field(default_factory=list)  # (Sequence, start, end).


@dataclass
class Decode:
    sequences: list[Sequence]  # Longest first. `computed` already counts the steps.
    steps: int


class Scheduler:
    def __init__(self, config: SamplerConfig) -> None:
        self.config = config
        self.pool = PagePool(config.pool_pages, config.page_size)
        self.waiting: deque[Sequence] = deque()
        self.running: dict[Sequence, None] = {}  # In order of admission.
        self.page_table = np.full((config.max_sequences, config.pages_per_sequence), SCRATCH_PAGE, np.int32)
        self.lookup_seconds = 0.0
        self._free_slots = list(range(config.max_sequences))

    def plan(self, in_flight: bool) -> Prefill | Decode | None:
        """Prompts go first, which keeps decode batches full. None: wait for the tokens in flight, if there are any."""
        prefill = self._plan_prefill()
        return prefill if prefill.copies or prefill.chunks else self._plan_decode(in_flight)

    def remove(self, sequence: Sequence) -> None:
        """Takes a sequence out, and leaves what it computed in the prefix cache."""
        if sequence.slot is None:
            self.waiting.remove(sequence)
            return
        self._publish(sequence, min(sequence.computed, len(sequence.tokens) - 1))
        self.pool.release(sequence.pages)
        self._free_slots.append(sequence.slot)
        del self.running[sequence]
        sequence.slot = None

    def _plan_prefill(self) -> Prefill:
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
        deferred: list[Sequence] = []
        while self.waiting and self._free_slots and budget and len(deferred) < len(self._free_slots):
            sequence = self.waiting[0]
            started = time.perf_counter()
            prefix = self.pool.match(
                (sequence.tokens if sequence.logprobs else sequence.prompt or sequence.tokens)[:-1]
            )
            self.lookup_seconds += time.perf_counter() - started
            if prefix.partial_page in unwritten:
                deferred.append(self.waiting.popleft())
                continue
            new_pages = self._pages_for(len(sequence.tokens)) - len(prefix.pages)
            # A spare page for each running sequence keeps a newcomer from being preempted at once.
            if new_pages + self.pool.unheld(prefix.pages) + len(self.running) > self.pool.free:
                break
            self.waiting.popleft()
            self.running[sequence] = None
            self.pool.share(prefix.pages)
            sequence.slot, sequence.pages, sequence.computed = self._free_slots.pop(), prefix.pages, prefix.length
            sequence.published, sequence.key = len(prefix.pages), prefix.key
            self.page_table[sequence.slot, : len(prefix.pages)] = prefix.pages
            self._grow(sequence, len(sequence.tokens))
            if prefix.partial_page is not None:
                plan.copies.append((prefix.partial_page, sequence.pages[sequence.published]))
            budget -= add_chunk(sequence)
        self.waiting.extendleft(reversed(deferred))
        return plan

    def _plan_decode(self, in_flight: bool) -> Decode | None:
        while self.running:
            steps = min(self.config.decode_steps, min([s.limit - s.computed for s in self.running]) - 1)
            if not steps:
                return None  # One is about to end, and its slot or its next turn may change the batch.
            size = self.config.page_size
            growing = [s for s in self.running if s.computed + steps > len(s.pages) * size]
            if sum([self._pages_for(s.computed + steps) - len(s.pages) for s in growing]) <= self.pool.free:
                for sequence in self.running:
                    sequence.computed += steps
                for sequence in growing:
                    self._grow(sequence, sequence.computed)
                return Decode(sorted(self.running, key=attrgetter("computed"), reverse=True), steps)
            if in_flight:
                return None
            # The oldest is never preempted, since the pool holds one whole context: it always makes progress.
            newest = next(reversed(self.running))
            self.remove(newest)
            self.waiting.appendleft(newest)
            newest.preemptions += 1
        return None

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
