"""Counts how well the engine uses the device."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass
class Usage:
    prompt_tokens: int = 0
    prefilled_tokens: int = 0
    sampled_tokens: int = 0
    decode_steps: int = 0
    preemptions: int = 0
    contended_slots: int = 0  # Slots times steps, in dispatches that left a request waiting.
    contended_tokens: int = 0  # What those slots produced.
    busy_seconds: float = 0.0  # With work to do, as opposed to waiting for callers.
    host_seconds: float = 0.0
    overlapped_seconds: float = 0.0  # The part of `host_seconds` that began while the device was at work.

    @contextlib.contextmanager
    def scheduling(self, overlapped: bool) -> Iterator[None]:
        started = time.perf_counter()
        yield
        seconds = time.perf_counter() - started
        self.host_seconds += seconds
        self.overlapped_seconds += seconds * overlapped

    def count_decode(self, steps: int, tokens: int, contended_slots: int) -> None:
        self.decode_steps += steps
        self.sampled_tokens += tokens
        if contended_slots:
            self.contended_slots += steps * contended_slots
            self.contended_tokens += tokens

    def metrics(self) -> dict[str, float]:
        metrics: dict[str, float] = {
            "sampler/prompt_tokens": self.prompt_tokens,
            "sampler/prefilled_tokens": self.prefilled_tokens,
            "sampler/sampled_tokens": self.sampled_tokens,
            "sampler/preemptions": self.preemptions,
        }
        if self.contended_slots:
            metrics["sampler/slot_use"] = self.contended_tokens / self.contended_slots
        return metrics
