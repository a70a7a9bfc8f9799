"""Counts how well the engine uses the device."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass


@dataclass
class Usage:
    prompt_tokens: int = 0
    prefilled_tokens: int = 0
    recomputed_tokens: int = 0  # Prefilled although they had been computed before, under the same weights.
    sampled_tokens: int = 0
    keys_seen: int = 0  # Summed over the tokens prefilled and sampled.
    decode_steps: int = 0
    sequence_steps: int = 0  # Summed over the sequences that took part in each.
    preemptions: int = 0
    contended_slots: int = 0  # Slots times steps, in dispatches that left a request waiting.
    contended_steps: int = 0  # Those of them in which a sequence took part.
    busy_seconds: float = 0.0  # Summed over replicas: with work to do, as opposed to waiting for callers.
    host_seconds: float = 0.0  # CPU time spent planning, dispatching and taking results.
    overlapped_seconds: float = 0.0  # The part of `host_seconds` that began while the device was at work.
    turns: int = 0
    turn_seconds: float = 0.0  # In the template, the tokenizer and the prefix cache's look-up.

    @classmethod
    def total(cls, parts: Iterable["Usage"]) -> "Usage":
        return cls(*map(sum, zip(*map(astuple, parts), strict=True)))

    @contextlib.contextmanager
    def scheduling(self, overlapped: bool) -> Iterator[None]:
        started = time.thread_time()
        yield
        seconds = time.thread_time() - started
        self.host_seconds += seconds
        self.overlapped_seconds += seconds * overlapped

    @contextlib.contextmanager
    def turn_work(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.turn_seconds += time.perf_counter() - started

    def count_prefill(self, spans: Iterable[tuple[int, int]], recomputed: int, lookup_seconds: float) -> None:
        for start, end in spans:
            self.prefilled_tokens += end - start
            self.keys_seen += (end - start) * (start + end + 1) // 2
        self.recomputed_tokens += recomputed
        self.turn_seconds += lookup_seconds

    def count_decode(self, steps: int, sequence_steps: int, contended_slots: int) -> None:
        self.decode_steps += steps
        self.sequence_steps += sequence_steps
        if contended_slots:
            self.contended_slots += steps * contended_slots
            self.contended_steps += sequence_steps

    def metrics(self) -> dict[str, float]:
        metrics: dict[str, float] = {
            "sampler/prompt_tokens": self.prompt_tokens,
            "sampler/prefilled_tokens": self.prefilled_tokens,
            "sampler/sampled_tokens": self.sampled_tokens,
            "sampler/preemptions": self.preemptions,
        }
        if distinct := self.prefilled_tokens - self.recomputed_tokens:
            metrics["sampler/prefill_ratio"] = self.prefilled_tokens / distinct
        if self.decode_steps and self.host_seconds:
            metrics["time/host_ms_per_decode_step"] = 1e3 * self.host_seconds / self.decode_steps
            metrics["time/host_overlap"] = self.overlapped_seconds / self.host_seconds
        if self.sequence_steps:
            metrics["sampler/tokens_per_step"] = self.sampled_tokens / self.sequence_steps
        if self.turns:
            metrics["time/host_ms_per_turn"] = 1e3 * self.turn_seconds / self.turns
        if self.contended_slots:
            metrics["sampler/slot_use"] = self.contended_steps / self.contended_slots
        return metrics
