"""Plays the jobs of every map on the engines of every host, and gathers their results in order.

The engines hold one set of weights, and all hosts must change it together. So work goes in phases. A phase runs every
job that needs those weights or none, and ends when this host has nothing left to run. The hosts then exchange the
results of the maps that have ended, and agree on the next weights.
"""

import asyncio
import contextlib
import random
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax

from jaxplay.devices import hosts
from jaxplay.errors import UserError
from jaxplay.runtime.jobs import ChatMaker, Job, OutsideChat, derive_seed, engine_chats, no_chats
from jaxplay.runtime.maps import Map, Outcome, Parent
from jaxplay.runtime.samplers import SamplerPool
from jaxplay.runtime.settings import Settings, Source
from jaxplay.sandbox import Sandbox, SandboxError

POOL_RETRIES = 2

_parent: ContextVar[Parent | None] = ContextVar("parent", default=None)


@dataclass
class _Queue:
    """The jobs that wait for one thing: the engines, an endpoint or the sandbox."""

    jobs: deque[tuple[Map, int]] = field(default_factory=deque)
    running: int = 0
    limit: int = 0


class Dispatcher:
    """Attributes:
    round: Counted from 0.
    rng: The round's random generator.
    task, activity: For the progress display.
    """

    def __init__(
        self, settings: Settings, samplers: SamplerPool, sandbox: Sandbox, tally: Callable[[str, int], None]
    ) -> None:
        self.settings, self._samplers, self._sandbox, self._tally = settings, samplers, sandbox, tally
        self.task, self.activity = "", "compiling"
        self._maps: list[Map] = []  # Those that have yet to return.
        self._held: list[Map] = []  # Those whose jobs wait for a phase.
        self._open: set[Source | None] = set()  # What a new map may need, if it is to join this phase.
        self._queues: dict[str, _Queue] = defaultdict(_Queue)
        self._outcomes: dict[tuple[int, int], dict[int, Outcome]] = defaultdict(dict)  # By a map's seed, and by host.
        self._counted_in_jobs = Counter[str]()
        self.begin(0)

    def begin(self, round: int, evaluation: bool = False) -> None:
        """Evaluations all draw the same random numbers, and none that training draws."""
        self.round, self.evaluating, self._started = round, evaluation, 0
        self._seed = derive_seed(self.settings.seed, "evaluation" if evaluation else round)
        self.rng = random.Random(self._seed)
        self._samplers.unload()  # A resumed run starts with an empty prefix cache, so every round does.

    @property
    def slots(self) -> int:
        """The sequences that all engines of all hosts decode at once."""
        return self.settings.sampler.max_sequences * len(self._samplers.engines(Source())) * jax.process_count()

    def require_idle(self, what: str) -> None:
        if self._maps:
            raise UserError(f"{what} while a run.map is still running. Await every map first.")

    def count(self, name: str, amount: int) -> None:
        name = f"eval/{name}" if self.evaluating else name
        if _parent.get():
            self._counted_in_jobs[name] += amount
        else:
            self._tally(name, amount)

    async def map(
        self, role: str | None, play: Callable[[Job, Any], Awaitable[Any]], items: Sequence[Any], n: int | None = None
    ) -> list[Any]:
        if (parent := _parent.get()) is None:
            seed, self._started = (self._seed, self._started), self._started + 1
        elif parent.role is None:
            seed, parent.maps = (parent.job.seed, parent.maps), parent.maps + 1
        else:
            raise UserError(
                f"A job of the role {parent.role!r} cannot call run.map or ask. Make both calls from a job that has no "
                "role, as in run.map(None, play_and_judge, items)."
            )
        results = []
        if items and n != 0:
            results = await self._play(Map(role, self.settings.source_of(role), play, items, n or 1, seed, parent))
        return results if n is None else [results[i * n : (i + 1) * n] for i in range(len(items))]

    async def _play(self, own: Map) -> list[Any]:
        if not self._maps:  # These belong to one event loop, and this may be a new one.
            self._turn, self._changed = asyncio.Lock(), asyncio.Event()
        self._maps.append(own)
        try:
            if own.source in self._open:
                self._release(own)
            else:
                self._held.append(own)
            self._changed.set()
            outcomes = await self._on_this_host(own) if own.parent else await self._on_all_hosts(own)
        finally:
            self._held = [each for each in self._held if each is not own]
            own.stop()
            await own.ended.wait()
            self._maps.remove(own)
        results = []
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
            results += outcome
        return results

    async def _on_this_host(self, own: Map) -> list[Outcome]:
        await own.ended.wait()
        return [own.outcome()]

    async def _on_all_hosts(self, own: Map) -> list[Outcome]:
        """Whoever waits for a map drives the phases of all."""
        outcomes = self._outcomes[own.seed]
        try:
            while len(outcomes) < jax.process_count():
                async with self._turn:
                    if len(outcomes) < jax.process_count():
                        await self._phase()
        finally:
            del self._outcomes[own.seed]
        return [outcomes[host] for host in range(jax.process_count())]

    async def _phase(self) -> None:
        await asyncio.sleep(0)  # Maps that were started together all take part.
        await self._lull()
        source, any_ended = self._exchange()
        if any_ended:  # The method goes first, and may add maps.
            return
        with self._samplers.holding(source, counted=not self.evaluating) if source else contextlib.nullcontext():
            # A job that joined the engines in mid-phase would make their batches depend on timing.
            self._open = {None} if self.settings.deterministic else {None, source}
            held, self._held = self._held, [each for each in self._held if each.source not in (None, source)]
            try:
                for each in sorted(held, key=lambda each: each.path):
                    if each.source in (None, source):
                        self._release(each)
                await self._lull()
            finally:
                self._open = set()

    async def _lull(self) -> None:
        """Waits until each job on this host has ended, or waits for a map of its own."""
        while self._is_busy():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(1):
                    while self._is_busy():
                        self._changed.clear()
                        await self._changed.wait()
            for each in self._maps:
                if not each.parent and hosts.flag_raised(str(each.path)):
                    each.stop()

    def _is_busy(self) -> bool:
        waiting = {each.parent for each in self._maps if each.parent and not each.ended.is_set()}
        return sum(queue.running for queue in self._queues.values()) > len(waiting)

    def _exchange(self) -> tuple[Source | None, bool]:
        """The weights that the first waiting map of any host needs, and whether a map has now ended on all hosts."""
        maps = {each.seed: each for each in self._maps if not each.parent and each.seed in self._outcomes}
        unsent = [each for each in maps.values() if jax.process_index() not in self._outcomes[each.seed]]
        ended = {each.seed: each.outcome() for each in unsent if each.ended.is_set()}
        wanted = [(each.path, each.source) for each in self._held if each.source]
        reports = hosts.gather((ended, sorted(wanted)[:1], self._counted_in_jobs))
        self._counted_in_jobs, wanted, any_ended = Counter(), [], False
        for host, (ended, first, counts) in enumerate(reports):
            wanted += first
            for name, amount in counts.items():
                self._tally(name, amount)
            for seed, outcome in ended.items():
                self._outcomes[seed][host] = outcome
                any_ended |= len(self._outcomes[seed]) == jax.process_count()
                if isinstance(outcome, Exception) and seed in maps:
                    maps[seed].stop()
        return min(wanted)[1] if wanted else None, any_ended

    def _release(self, own: Map) -> None:
        """No more jobs run than environments may be open, or a job in lockstep could wait for one forever."""
        limit, ranks = self.settings.sandbox.max_live, own.share
        if own.source:
            # Engines take turns, so that none idles while the others hold all the environments that may be open.
            engines = len(self._samplers.engines(own.source)) * jax.process_count()
            key, ranks = "engines", sorted(ranks, key=lambda rank: own.place(rank)[0] * engines % own.place(rank)[1])
        elif endpoint := self.settings.endpoint(own.role or ""):
            key, limit = f"endpoint {own.role}", min(limit, endpoint.max_jobs)
        else:
            key = f"depth {len(own.path)}"  # Or jobs could wait forever for the places that their parents hold.
        queue = self._queues[key]
        queue.limit = limit
        queue.jobs.extend((own, rank) for rank in ranks)
        self._admit(queue)
        own.check_end()

    def _admit(self, queue: _Queue) -> None:
        while queue.jobs and queue.running < queue.limit:
            own, rank = queue.jobs.popleft()
            if own.share:
                lockstep = contextlib.ExitStack()
                task = asyncio.create_task(self._attempt(own, rank, self._chats(own, rank, lockstep)))
                task.add_done_callback(partial(self._end, own, rank, queue, lockstep))
                own.tasks.add(task)
                queue.running += 1

    def _chats(self, own: Map, rank: int, lockstep: contextlib.ExitStack) -> ChatMaker:
        if not own.source:
            return partial(OutsideChat, endpoint) if (endpoint := self.settings.endpoint(own.role or "")) else no_chats
        engines, client = self._samplers.engines(own.source), (*own.path, rank)
        engine = engines[own.dealt(rank, len(engines) * jax.process_count()) % len(engines)]
        if self.settings.deterministic:
            lockstep.enter_context(engine.lockstep(client))
        return engine_chats(engine, self._samplers.version, client)

    async def _attempt(self, own: Map, rank: int, chats: ChatMaker) -> Any:
        """A failure of the sandbox's pool says nothing about the model, so the job starts over."""
        item, copy = divmod(rank, own.copies)
        for retries_left in range(POOL_RETRIES, -1, -1):
            job = Job(chats, self._sandbox, self._samplers.tokenizer, derive_seed(*own.seed, item, copy), copy)
            _parent.set(Parent(job, own.role, (*own.path, rank), own.place(rank)))
            try:
                return await own.play(job, own.items[item])
            except SandboxError:
                if not retries_left:
                    raise
                self._counted_in_jobs["sandbox/retries"] += 1

    def _end(self, own: Map, rank: int, queue: _Queue, lockstep: contextlib.ExitStack, task: asyncio.Task[Any]) -> None:
        lockstep.close()
        own.tasks.remove(task)
        queue.running -= 1
        try:
            own.results[rank] = task.result()
        except BaseException as error:
            if own.share:
                own.stop(error)
                if not own.parent:
                    hosts.raise_flag(str(own.path))
        if not own.parent:
            self.activity = f"{own.role or 'sandbox'} {len(own.results)}/{len(own.share)}"
        self._admit(queue)
        own.check_end()
        self._changed.set()
