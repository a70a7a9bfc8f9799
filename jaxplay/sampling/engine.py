"""Serves many coroutines' requests from one device, a dispatch ahead of the results."""

import asyncio
import contextlib
import time
from array import array
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Any, Literal

import jax
import numpy as np
from jax.sharding import Mesh

from jaxplay import kept_sets
from jaxplay.devices.backend import Backend
from jaxplay.devices.mesh import shardings
from jaxplay.errors import UserError
from jaxplay.models import ModelConfig, Transformer
from jaxplay.models.moe import MAX_ROUTED_EXPERTS
from jaxplay.sampling.device import Device
from jaxplay.sampling.pages import SCRATCH_PAGE
from jaxplay.sampling.scheduler import Decode, Prefill, Scheduler, Sequence
from jaxplay.sampling.settings import MAX_STOP_IDS, Completion, SamplerConfig, Sampling
from jaxplay.sampling.step_functions import STOPPED, Sampled
from jaxplay.sampling.transfer import Transfer
from jaxplay.sampling.usage import Usage
from jaxplay.text import Tokenizer
from jaxplay.text.reasoning import OPEN, first_stop

Client = tuple[int, ...]  # Who asks, such as a job by its place in the round.


def _at_work(in_flight: deque[tuple[Decode, Any, bool]]) -> bool:
    """Whether the device has yet to finish the newest dispatch."""
    return bool(in_flight) and not in_flight[-1][1].tokens.is_ready()


class Engine:
    def __init__(
        self, model: ModelConfig, tokenizer: Tokenizer, config: SamplerConfig, mesh: Mesh, backend: Backend
    ) -> None:
        model.check_tensor_shards(mesh.shape["tensor"])
        model.check_context(config.max_context)
        if config.replay_routes and not 0 < model.experts <= MAX_ROUTED_EXPERTS:
            raise UserError(
                f"sampler.replay_routes needs a model with 1 to {MAX_ROUTED_EXPERTS} experts, not {model.experts}."
            )
        self.tokenizer, self.config, self.usage = tokenizer, config, Usage()
        self.vocab_size = min(tokenizer.vocab_size, model.vocab_size)
        self._embedded_ids = model.vocab_size
        self._device = Device(model, config, self.vocab_size, mesh, backend)
        self._mesh, self._transfer = mesh, Transfer(model, backend.dtype, mesh, mesh.shape["tensor"])
        self._batcher, self._scheduler = self._device.batcher, Scheduler(config)
        self._requests: dict[Sequence, tuple[asyncio.Future[Completion], Client]] = {}
        self._arrivals: list[Sequence] = []
        self._cancelled: list[Sequence] = []
        self._lockstep: set[Client] = set()
        self._waiting_clients: Counter[Client] = Counter()
        self._changed = asyncio.Event()
        self._driver: asyncio.Task[None] | None = None

    def load(self, model: Transformer) -> None:
        """Takes a copy of the weights, and forgets every cached prefix."""
        self.unload()
        self.adopt(self._transfer(jax.device_put(model, shardings(model, self._mesh)), [self._mesh])[0])

    def adopt(self, weights: list[jax.Array]) -> None:
        """Like `load`, for weights that a `Transfer` has already brought here."""
        self.unload()
        self._device.load(weights)

    def unload(self) -> None:
        """Frees the weights and the KV pool, to make room for an update."""
        if any(not future.done() for future, _ in self._requests.values()):
            raise RuntimeError("The engine's weights cannot change while it has requests.")
        self._reset()
        self._device.unload()

    def warm_up(self) -> None:
        """Compiles every shape now, so that none compiles in mid-run."""
        table = self._scheduler.page_table
        self._device.copy(*self._batcher.copies([(SCRATCH_PAGE, SCRATCH_PAGE)])[0])
        if self.config.replay_routes:
            self._device.read_routes([SCRATCH_PAGE])
        for size in self._batcher.prefill_sizes:
            self._device.prefill(self._batcher.prefill([], table, size))
        for size in self._batcher.decode_sizes:
            jax.block_until_ready(self._device.decode(self._batcher.decode([], 0, table, size)))

    @contextlib.contextmanager
    def lockstep(self, client: Client) -> Iterator[None]:
        """While inside, nothing is dispatched unless `client` is waiting for the engine.

        With every caller in lockstep, batches no longer depend on timing, and so a run repeats bit for bit.
        """
        self._lockstep.add(client)
        try:
            yield
        finally:
            self._lockstep.remove(client)
            self._changed.set()

    async def generate(
        self,
        prompt: list[int],
        sampling: Sampling,
        seed: int = 0,
        client: Client = (),
        routes_from: int = 0,
        listener: Callable[[list[int]], None] | None = None,
    ) -> Completion:
        """Continues `prompt`. Requests that arrive together are admitted in the order of `client`.

        `listener` is given the tokens of each dispatch as they come back.
        """
        stop_ids = tuple(self.tokenizer.stop_ids if sampling.stop_ids is None else sampling.stop_ids)
        stop_ids += tuple(sorted({*self.tokenizer.ids_among(sampling.stop)} - {*stop_ids}))
        if not self._device.loaded:
            raise RuntimeError("The engine has no weights. Call load() first.")
        with self.usage.turn_work():
            prompt, packed = list(prompt), self._checked(prompt)
        if len(stop_ids) > MAX_STOP_IDS:
            raise UserError(f"A request may have {MAX_STOP_IDS} stop ids, but this one has {len(stop_ids)}.")
        if not all(0 <= i < 2**31 for i in stop_ids):
            raise UserError(f"Stop ids must be token ids, but they are {stop_ids}.")
        if len(prompt) >= self.config.max_context:
            return Completion([], [], "context")
        limit = min(len(prompt) + sampling.max_tokens, self.config.max_context)
        sequence = Sequence(prompt, limit, sampling, stop_ids, seed % 2**64, prompt=packed, routes_from=routes_from)
        sequence.listener = listener
        future = asyncio.get_running_loop().create_future()
        self._requests[sequence] = (future, client)
        self._waiting_clients[client] += 1
        self._arrivals.append(sequence)
        self.usage.prompt_tokens += len(prompt)
        if self._driver is None or self._driver.done():
            self._changed = asyncio.Event()  # An event belongs to one loop, and this may be a new one.
            self._driver = asyncio.create_task(self._drive())
        self._changed.set()
        try:
            completion = await future
        except asyncio.CancelledError:
            self._cancelled.append(sequence)
            raise
        if sequence.routes:
            routes = np.concatenate(await asyncio.to_thread(jax.device_get, sequence.routes))
            routes = routes.reshape(-1, routes.shape[-1])[routes_from % self.config.page_size :]
            completion.routes = routes[: len(sequence.tokens) - 1 - routes_from].tobytes()
        return completion

    def _checked(self, prompt: list[int]) -> "array[int]":
        with contextlib.suppress(OverflowError):
            if prompt and np.frombuffer(packed := array("I", prompt), np.uint32).max() < self._embedded_ids:
                return packed
        raise UserError(f"A prompt needs at least one token, and its ids must be below {self._embedded_ids}.")

    async def _drive(self) -> None:
        in_flight: deque[tuple[Decode, Sampled, bool]] = deque()
        started = time.perf_counter()
        try:
            while self._requests:
                await self._gather_arrivals()
                with self.usage.scheduling(overlapped=_at_work(in_flight)):
                    plan = self._scheduler.plan(bool(in_flight))
                    self.usage.turn_seconds += self._scheduler.lookup_seconds
                    self._scheduler.lookup_seconds = 0.0
                    if isinstance(plan, Prefill):
                        self._prefill(plan)
                    elif plan:
                        batch = self._batcher.decode(plan.sequences, plan.steps, self._scheduler.page_table)
                        in_flight.append((plan, self._device.decode(batch), bool(self._scheduler.waiting)))
                if len(in_flight) > (1 if plan else 0):
                    plan, sampled, contended = in_flight.popleft()
                    sampled = await asyncio.to_thread(jax.device_get, sampled)
                    with self.usage.scheduling(overlapped=_at_work(in_flight)):
                        self._commit(plan, sampled, contended)
        except Exception as error:
            for future, _ in self._requests.values():
                if not future.done():
                    future.set_exception(error)
            self._reset()
        finally:
            self.usage.busy_seconds += time.perf_counter() - started

    async def _gather_arrivals(self) -> None:
        await asyncio.sleep(0)  # Callers that were just answered get to ask again.
        while not self._lockstep <= self._waiting_clients.keys():
            started = time.perf_counter()
            self._changed.clear()
            await self._changed.wait()
            self.usage.busy_seconds -= time.perf_counter() - started
        self._scheduler.waiting.extend(sorted(self._arrivals, key=lambda sequence: self._requests[sequence][1]))
        self._arrivals.clear()
        while self._cancelled:
            if (sequence := self._cancelled.pop()) in self._requests:
                self._finish(sequence, "stop")

    def _prefill(self, plan: Prefill) -> None:
        for sources, targets in self._batcher.copies(plan.copies):
            self._device.copy(sources, targets)
        if plan.chunks:
            self._device.prefill(self._batcher.prefill(plan.chunks, self._scheduler.page_table))
            for _, start, end in plan.chunks:
                self.usage.prefilled_tokens += end - start
                self.usage.keys_seen += (end - start) * (start + end + 1) // 2
            self.usage.recomputed_tokens += self._scheduler.pool.recomputed
            self._scheduler.pool.recomputed = 0

    def _commit(self, plan: Decode, sampled: Sampled, contended: bool) -> None:
        counts = (sampled.tokens != STOPPED).sum(axis=0).tolist()
        useful = 0
        rows = counts, sampled.tokens.T.tolist(), sampled.logprobs.T.tolist(), sampled.kept.swapaxes(0, 1)
        for sequence, count, tokens, logprobs, kept in zip(plan.sequences, *rows, strict=False):
            if sequence not in self._requests:
                continue  # It ended while this dispatch was in flight.
            stop = self._find_stop_string(sequence, tokens[:count]) if sequence.sampling.stop else None
            count = stop or count
            sequence.tokens += tokens[:count]
            sequence.logprobs += logprobs[:count]
            if sequence.sampling.truncated:
                sequence.kept.append(kept[:count].copy())
            useful += count
            if sequence.listener:
                sequence.listener(tokens[:count])
            self.usage.keys_seen += count * len(sequence.tokens)
            if stop or sequence.tokens[-1] in sequence.stop_ids:
                self._finish(sequence, "stop")
            elif len(sequence.tokens) == sequence.limit:
                self._finish(
                    sequence, "length" if len(sequence.logprobs) == sequence.sampling.max_tokens else "context"
                )
        self.usage.count_decode(max(counts), useful, self.config.max_sequences if contended else 0)

    def _find_stop_string(self, sequence: Sequence, new: list[int]) -> int | None:
        """How many of the `new` tokens it takes to complete a stop string."""
        stops = sequence.sampling.stop
        # A token has at least one byte, so no stop string reaches further back, even from a false start of <think>.
        reach = min(len(sequence.logprobs), max(len(stop.encode()) for stop in stops) + len(OPEN))
        before = sequence.tokens[len(sequence.tokens) - reach :]

        def spelled(count: int) -> bool:
            text = self.tokenizer.decode(before + new[:count])
            return any(stop in text for stop in stops)

        def stopped(count: int) -> bool:
            start = len(sequence.tokens) - len(sequence.logprobs)
            opened = self.tokenizer.opens_reasoning(sequence.tokens[:start])
            text = self.tokenizer.decode(sequence.tokens[start:] + new[:count])
            return bool(first_stop(text, stops, opened, final=False))

        if not (spelled(len(new)) and stopped(len(new))):
            return None
        return next(filter(stopped, filter(spelled, range(1, len(new) + 1))))

    def _finish(self, sequence: Sequence, end: Literal["stop", "length", "context"]) -> None:
        if self.config.replay_routes and sequence.slot is not None:  # Queued before any work that reuses the pages.
            sequence.routes = self._device.read_routes(sequence.pages[sequence.routes_from // self.config.page_size :])
        self._scheduler.remove(sequence)
        self.usage.preemptions += sequence.preemptions
        future, client = self._requests.pop(sequence)
        self._waiting_clients[client] -= 1
        if not self._waiting_clients[client]:
            del self._waiting_clients[client]
        if not future.done():
            start = len(sequence.tokens) - len(sequence.logprobs)
            kept = kept_sets.encode(np.concatenate(sequence.kept), start) if sequence.kept else b""
            future.set_result(Completion(sequence.tokens[start:], sequence.logprobs, end, kept=kept))

    def _reset(self) -> None:
        self._scheduler = Scheduler(self.config)
        self._requests.clear()
        self._arrivals.clear()
        self._cancelled.clear()
        self._waiting_clients.clear()
