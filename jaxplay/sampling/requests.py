"""The requests that one replica of one set of weights has to answer, from their arrival to their completion."""

import asyncio
from collections import Counter
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from jaxplay import kept_sets
from jaxplay.sampling.drafts import HitRate
from jaxplay.sampling.scheduler import Decode, Scheduler, Sequence
from jaxplay.sampling.settings import Client, Completion, SamplerConfig
from jaxplay.sampling.step_functions import STOPPED, Sampled
from jaxplay.sampling.usage import Usage
from jaxplay.text import Tokenizer
from jaxplay.text.reasoning import OPEN, first_stop


class Requests:
    """Attributes:
    asking: How many replies each client waits for.
    lockstep: The clients without whose next request nothing is dispatched.
    """

    def __init__(self, config: SamplerConfig, read_routes: Callable[[list[int]], list[Any]]) -> None:
        self.config, self.scheduler, self.hits, self._read_routes = config, Scheduler(config), HitRate(), read_routes
        self.asking, self.lockstep = Counter[Client](), set[Client]()
        self._futures: dict[Sequence, asyncio.Future[Completion]] = {}
        self._cancelled: list[Sequence] = []

    async def answer(self, sequence: Sequence) -> Completion:
        future = self._futures[sequence] = asyncio.get_running_loop().create_future()
        self.asking[sequence.client] += 1
        self.scheduler.add(sequence)
        try:
            return await future
        except asyncio.CancelledError:
            self._cancelled.append(sequence)
            raise

    def drop_cancelled(self) -> None:
        while self._cancelled:
            if (sequence := self._cancelled.pop()) in self._futures:
                self._remove(sequence)

    def restart(self) -> None:
        """For an empty pool. The replies that have begun go on from where they are, once their text is prefilled."""
        self.scheduler, self.hits = self.scheduler.emptied(), HitRate()

    def fail(self, error: Exception) -> None:
        for sequence in list(self._futures):
            if not (future := self._remove(sequence)).done():
                future.set_exception(error)
        self.restart()

    def commit(self, plan: Decode, sampled: Sampled, tokenizer: Tokenizer, usage: Usage) -> None:
        """Gives each sequence its new tokens, and answers the requests that these end."""
        rows = sampled.rows.ravel()
        order = np.argsort(rows, kind="stable")[np.count_nonzero(rows == STOPPED) :]
        starts = np.searchsorted(rows[order], np.arange(len(plan.sequences) + 1)).tolist()
        tokens, logprobs = sampled.tokens.ravel()[order].tolist(), sampled.logprobs.ravel()[order].tolist()
        kept, live = sampled.kept.reshape(len(rows), -1), int(sampled.live.sum())
        for sequence, start, end in zip(plan.sequences, starts, starts[1:], strict=False):
            if sequence not in self._futures:
                continue  # It ended while this dispatch was in flight.
            stop = _find_stop_string(sequence, tokens[start:end], tokenizer) if sequence.sampling.stop else None
            end = start + stop if stop else end
            sequence.advance(tokens[start:end], plan.steps)
            sequence.logprobs += logprobs[start:end]
            if sequence.sampling.truncated:
                sequence.kept.append(kept[order[start:end]])
            if sequence.listener:
                sequence.listener(tokens[start:end])
            usage.sampled_tokens += end - start
            usage.keys_seen += (end - start) * len(sequence.tokens)
            if stop or sequence.tokens[-1] in sequence.stop_ids:
                self._finish(sequence, "stop", usage)
            elif len(sequence.tokens) == sequence.limit:
                is_length = len(sequence.logprobs) == sequence.sampling.max_tokens
                self._finish(sequence, "length" if is_length else "context", usage)
        if plan.drafted:
            self.hits.add(int(sampled.hits.sum()), live)
        usage.count_decode(int(np.count_nonzero(sampled.live)), live, self.config.max_sequences * plan.contended)

    def _finish(self, sequence: Sequence, end: Literal["stop", "length", "context"], usage: Usage) -> None:
        if self.config.replay_routes:  # Queued before any work that reuses the pages.
            sequence.routes = self._read_routes(sequence.pages[sequence.routes_from // self.config.page_size :])
        usage.preemptions += sequence.preemptions
        start = len(sequence.tokens) - len(sequence.logprobs)
        kept = kept_sets.encode(np.concatenate(sequence.kept), start) if sequence.kept else b""
        if not (future := self._remove(sequence)).done():
            future.set_result(Completion(sequence.tokens[start:], sequence.logprobs, end, kept=kept))

    def _remove(self, sequence: Sequence) -> asyncio.Future[Completion]:
        self.scheduler.remove(sequence)
        self.asking[sequence.client] -= 1
        if not self.asking[sequence.client]:
            del self.asking[sequence.client]
        return self._futures.pop(sequence)


def _find_stop_string(sequence: Sequence, new: list[int], tokenizer: Tokenizer) -> int | None:
    """How many of the `new` tokens it takes to complete a stop string."""
    stops = sequence.sampling.stop
    # A token has at least one byte, so no stop string reaches further back, even from a false start of <think>.
    reach = min(len(sequence.logprobs), max(len(stop.encode()) for stop in stops) + len(OPEN))
    before = sequence.tokens[len(sequence.tokens) - reach :]

    def spelled(count: int) -> bool:
        text = tokenizer.decode(before + new[:count])
        return any(stop in text for stop in stops)

    def stopped(count: int) -> bool:
        start = len(sequence.tokens) - len(sequence.logprobs)
        opened = tokenizer.opens_reasoning(sequence.tokens[:start])
        text = tokenizer.decode(sequence.tokens[start:] + new[:count])
        return bool(first_stop(text, stops, opened, final=False))

    if not (spelled(len(new)) and stopped(len(new))):
        return None
    return next(filter(stopped, filter(spelled, range(1, len(new) + 1))))
