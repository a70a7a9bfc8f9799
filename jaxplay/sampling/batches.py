"""Turns the scheduler's plans into arrays, padded to a fixed set of shapes."""

import bisect
from typing import Any

import numpy as np

from jaxplay.sampling.drafts import CONTEXT, HitRate
from jaxplay.sampling.paged_attention import Runs
from jaxplay.sampling.pages import SCRATCH_PAGE
from jaxplay.sampling.scheduler import Chunk, Decode, Sequence
from jaxplay.sampling.settings import MAX_STOP_IDS
from jaxplay.sampling.step_functions import IN_FLIGHT, STOPPED, DecodeBatch, Ends, PrefillBatch, Programs, Tokens

MAX_SHAPES = 7


def _halvings(largest: int, smallest: int) -> set[int]:
    return {largest} | {size for i in range(MAX_SHAPES) if (size := -(-largest // 2**i)) >= smallest}


def _column(values: list[Any], size: int, fill: Any, dtype: Any = np.int32) -> Any:
    return np.array(values + [fill] * (size - len(values)), dtype)


def _ending_at(sequence: Sequence, start: int, end: int) -> list[int]:
    """The tokens from `start` to `end`, after the CONTEXT - 1 before them. Zeros stand before the first."""
    return [0] * (CONTEXT - 1 - start) + sequence.tokens[max(0, start - CONTEXT + 1) : end]


class Batcher:
    """Each shape is a program to compile, so there is none for a batch so small that reading the weights dwarfs it."""

    def __init__(self, programs: Programs) -> None:
        self.config, self._programs, self._ridge = programs.config, programs, programs.backend.ridge_tokens
        slots, prefill = self.config.max_sequences, self.config.prefill_tokens
        self.prefill_sizes = sorted({*_halvings(-(-5 * prefill // 8), 40), prefill})
        drafting = min(programs.drafting_tokens, slots * (1 + self.config.draft_tokens))
        largest = max(slots, 2 ** (drafting.bit_length() - 1))
        powers = [2**i for i in range(largest.bit_length()) if 2**i >= max(2, self._ridge // 32)][-MAX_SHAPES:]
        between = [largest // 32 * 24] * (largest >= programs.drafting_tokens)  # Where a halving would waste the most.
        self.decode_sizes = sorted({*powers, *between, largest})
        self.copy_size = max(1, slots // 8)

    def prefill_size(self, chunks: list[Chunk]) -> int:
        tokens = sum(end - start for _, start, end in chunks)
        return self.prefill_sizes[bisect.bisect_left(self.prefill_sizes, tokens)] if chunks else 0

    def decode_size(self, sequences: int, hits: HitRate) -> int:
        """The size that yields the most tokens a second. So drafts that fail get little room."""

        def pace(size: int) -> float:
            """A step's fixed costs, such as attention, are taken to equal reading all the weights."""
            read = 1 - (1 - self._programs.backend.active_share) ** size
            tokens = hits.tokens_a_step(sequences, size, self._programs.most_drafts(size))
            return tokens / (1 + read + size / self._ridge)

        return max((size for size in self.decode_sizes if size >= sequences), key=pace) if sequences else 0

    def copies(self, pairs: list[tuple[int, int]], part: int = 0) -> np.ndarray:
        own = pairs[part * self.copy_size : (part + 1) * self.copy_size]
        return _column(own, self.copy_size, (SCRATCH_PAGE, SCRATCH_PAGE))

    def prefill(self, chunks: list[Chunk], table: np.ndarray, size: int) -> PrefillBatch:
        """With no chunks, it runs one token, which it writes to the scratch page."""
        longest, page_size = self._programs.longest_run, self.config.page_size
        runs = [(s, at, min(at + longest, end)) for s, start, end in chunks for at in range(start, end, longest)]
        positions, slots, groups = np.zeros((3, size), np.int32)
        ngrams, starts, run_slots = np.full((size, CONTEXT + 1), STOPPED, np.int32), [0], []
        for sequence, start, end in sorted(runs, key=lambda run: -run[2]):
            own, text = slice(starts[-1], starts[-1] + end - start), np.array(_ending_at(sequence, start, end + 1))
            ngrams[own] = text[np.arange(end - start)[:, None] + np.arange(CONTEXT + 1)]
            assert sequence.slot is not None
            positions[own], slots[own], groups[own] = np.arange(start, end), sequence.slot, sequence.client.group
            starts.append(own.stop)
            run_slots.append(sequence.slot)
        most_runs, pages = min(size, size // longest + self.config.max_sequences), table[slots, positions // page_size]
        pages[starts[-1] :] = SCRATCH_PAGE
        in_use: Any = np.int32(max(1, len(runs)))
        inputs: Any = (
            np.maximum(ngrams[:, -2], 0),
            positions,
            pages * page_size + positions % page_size,
            Runs(_column(starts, most_runs + 1, max(1, starts[-1])), table[_column(run_slots, most_runs, 0)], in_use),
        )
        return PrefillBatch(Tokens(*inputs), groups, ngrams)  # type: ignore[arg-type]

    def decode(self, plan: Decode, table: np.ndarray, size: int) -> DecodeBatch:
        sequences, rows = plan.sequences, min(size, self.config.max_sequences)
        positions = [IN_FLIGHT if s.steps_ahead > plan.steps else len(s.tokens) - 1 for s in sequences]
        recent = [_ending_at(s, len(s.tokens) - 1, len(s.tokens)) for s in sequences]
        slots, no_stops = _column([s.slot for s in sequences], rows, len(table)), (STOPPED,) * MAX_STOP_IDS
        return DecodeBatch(
            steps=np.int32(plan.steps),  # type: ignore[arg-type]
            ends=Ends(_column(positions, rows, STOPPED), _column(recent, rows, [0] * CONTEXT)),
            limits=_column([s.limit for s in sequences], rows, 0),
            slots=slots,
            pages=table.take(slots, axis=0, mode="clip"),
            groups=_column([s.client.group for s in sequences], rows, 0),
            seeds=_column([s.seed for s in sequences], rows, 0, np.uint64).view(np.uint32).reshape(rows, 2),
            temperature=_column([s.sampling.temperature for s in sequences], rows, 0, np.float32),
            top_k=_column([min(s.sampling.top_k, 2**30) for s in sequences], rows, 0),
            top_p=_column([s.sampling.top_p for s in sequences], rows, 1, np.float32),
            stop_ids=_column([(s.stop_ids + no_stops)[:MAX_STOP_IDS] for s in sequences], rows, no_stops),
        )
