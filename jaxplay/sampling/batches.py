"""Turns the scheduler's plans into arrays, padded to a fixed set of shapes."""

import bisect
from typing import Any

import numpy as np

from jaxplay.sampling.paged_attention import Runs
from jaxplay.sampling.pages import SCRATCH_PAGE
from jaxplay.sampling.scheduler import Sequence
from jaxplay.sampling.settings import MAX_STOP_IDS, SamplerConfig
from jaxplay.sampling.step_functions import IN_FLIGHT, STOPPED, DecodeBatch, PrefillBatch

MAX_SHAPES = 6


def _halvings(largest: int, smallest: int) -> list[int]:
    return sorted({max(-(-largest // 2**i), min(smallest, largest)) for i in range(MAX_SHAPES)})


def _fit(size: int, sizes: list[int]) -> int:
    return sizes[bisect.bisect_left(sizes, size)]


def _column(values: list[Any], size: int, fill: Any, dtype: Any = np.int32) -> Any:
    return np.array(values + [fill] * (size - len(values)), dtype)


class Batcher:
    def __init__(self, config: SamplerConfig, longest_run: int) -> None:
        self.config, self._longest_run = config, longest_run
        self.prefill_sizes = sorted({*_halvings(-(-5 * config.prefill_tokens // 8), 40), config.prefill_tokens})
        between = _halvings(-(-3 * config.max_sequences // 4), 1)[-2:]  # Where a halving would waste the most.
        self.decode_sizes = sorted({*_halvings(config.max_sequences, 1), *between})
        self.copy_size = max(1, config.max_sequences // 8)

    def copies(self, pairs: list[tuple[int, int]]) -> list[tuple[np.ndarray, np.ndarray]]:
        padded = np.array(pairs + [(SCRATCH_PAGE, SCRATCH_PAGE)] * (-len(pairs) % self.copy_size), np.int32)
        return [(part[:, 0], part[:, 1]) for part in padded.reshape(-1, self.copy_size, 2)]

    def prefill(self, chunks: list[tuple[Sequence, int, int]], table: np.ndarray, at_least: int = 0) -> PrefillBatch:
        """With no chunks, it runs one token, which it writes to the scratch page."""
        longest, page_size = self._longest_run, self.config.page_size
        runs = [(s, at, min(at + longest, end)) for s, start, end in chunks for at in range(start, end, longest)]
        tokens: list[int] = []
        positions: list[int] = []
        slots: list[int | None] = []
        starts, run_slots = [0], []
        for sequence, start, end in sorted(runs, key=lambda run: -run[2]):
            tokens += sequence.tokens[start:end]
            positions += range(start, end)
            slots += [sequence.slot] * (end - start)
            starts.append(len(tokens))
            run_slots.append(sequence.slot)
        size = _fit(max(len(tokens), at_least), self.prefill_sizes)
        most_runs, at = min(size, size // longest + self.config.max_sequences), _column(positions, size, 0)
        pages = table[_column(slots, size, 0), at // page_size]
        pages[len(tokens) :] = SCRATCH_PAGE
        in_use: Any = np.int32(max(1, len(runs)))
        return PrefillBatch(
            _column(tokens, size, 0),
            at,
            pages * page_size + at % page_size,
            Runs(_column(starts, most_runs + 1, max(1, len(tokens))), table[_column(run_slots, most_runs, 0)], in_use),
        )

    def decode(self, sequences: list[Sequence], steps: int, table: np.ndarray, at_least: int = 0) -> DecodeBatch:
        size = _fit(max(len(sequences), at_least), self.decode_sizes)
        positions = [s.computed - steps for s in sequences]
        tokens = [s.tokens[at] if at < len(s.tokens) else IN_FLIGHT for s, at in zip(sequences, positions, strict=True)]
        slots = _column([s.slot for s in sequences], size, len(table))
        no_stops, step_count = (STOPPED,) * MAX_STOP_IDS, np.int32(steps)
        return DecodeBatch(
            steps=step_count,  # type: ignore[arg-type]
            tokens=_column(tokens, size, STOPPED),
            positions=_column(positions, size, 0),
            slots=slots,
            pages=table.take(slots, axis=0, mode="clip"),
            seeds=_column([s.seed for s in sequences], size, 0, np.uint64).view(np.uint32).reshape(size, 2),
            temperature=_column([s.sampling.temperature for s in sequences], size, 0, np.float32),
            top_k=_column([min(s.sampling.top_k, 2**30) for s in sequences], size, 0),
            top_p=_column([s.sampling.top_p for s in sequences], size, 1, np.float32),
            stop_ids=_column([(s.stop_ids + no_stops)[:MAX_STOP_IDS] for s in sequences], size, no_stops),
        )
