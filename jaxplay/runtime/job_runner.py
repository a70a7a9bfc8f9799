"""Runs this host's jobs, as many at once as the sandbox and the endpoints allow."""

import asyncio
import contextlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from jaxplay.progress import advance
from jaxplay.runtime.jobs import ChatMaker, Job, OutsideChat, Tools, derive_seed, no_chats
from jaxplay.runtime.maps import Map, Parent
from jaxplay.runtime.samplers import SamplerPool
from jaxplay.runtime.settings import Settings, Source
from jaxplay.sampling import Chat, ChatConfig, Client, Completion
from jaxplay.sandbox import Sandbox, SandboxError

POOL_RETRIES = 2

current_job: ContextVar[Parent | None] = ContextVar("current_job", default=None)


@dataclass
class _Queue:
    """The jobs that wait for one thing: the engines, an endpoint or the sandbox."""

    jobs: deque[tuple[Map, int]] = field(default_factory=deque)
    running: int = 0
    limit: int = 0


class JobRunner:
    """`changed` is told of a map whenever one of its jobs ends, or begins to wait for an engine.

    Attributes:
        counts: What jobs have added to the metrics.
    """

    def __init__(
        self, settings: Settings, samplers: SamplerPool, sandbox: Sandbox, changed: Callable[[Map], None]
    ) -> None:
        self._settings, self._samplers, self._sandbox, self._changed = settings, samplers, sandbox, changed
        self._queues: dict[str, _Queue] = defaultdict(_Queue)
        self._asking: dict[Source, Counter[Client]] = defaultdict(Counter)
        self._ahead: set[Map] = set()
        self.counts = Counter[str]()

    def active(self, loaded: Source | None) -> int:
        """The jobs that have begun, but for those that wait for a reply from other weights."""
        paused = sum(len(clients) for source, clients in self._asking.items() if source != loaded)
        return sum(queue.running for queue in self._queues.values()) - paused

    def release(self, own: Map) -> None:
        """No more jobs run than environments may be open, or a job in lockstep could wait for one forever."""
        limit = self._settings.sandbox.max_live
        if own.source:
            key = f"engines {own.source}"
        elif endpoint := self._settings.endpoint(own.role or ""):
            key, limit = f"endpoint {own.role}", min(limit, endpoint.max_jobs)
        else:
            key = f"depth {len(own.path)}"  # Or jobs could wait forever for the places that their parents hold.
        queue = self._queues[key]
        queue.limit = limit
        queue.jobs.extend((own, rank) for rank in own.take_ready())
        self._admit(queue)
        own.check_end()

    def _admit(self, queue: _Queue) -> None:
        while queue.jobs and queue.running < queue.limit:
            # Paused jobs keep their environments, so those that run ahead leave half of them to the rest.
            self._ahead = {each for each in self._ahead if not each.root.awaited and each.tasks}
            spare = sum(len(each.tasks) for each in self._ahead) < max(1, self._settings.sandbox.max_live // 2)
            if not (job := next((job for job in queue.jobs if spare or job[0].root.awaited or job[0].parent), None)):
                return
            queue.jobs.remove(job)
            own, rank = job
            if own.share:
                lockstep = contextlib.ExitStack()
                task = asyncio.create_task(self._attempt(own, rank, self._chats(own, rank, lockstep)))
                task.add_done_callback(partial(self._end, own, rank, queue, lockstep))
                own.tasks.add(task)
                self._ahead.add(own)
                queue.running += 1

    def _chats(self, own: Map, rank: int, lockstep: contextlib.ExitStack) -> ChatMaker:
        if not (source := own.source):
            return partial(OutsideChat, endpoint) if (endpoint := self._settings.endpoint(own.role or "")) else no_chats
        (engine, replica), asking = self._samplers.engine(source, own.share[rank]), self._asking[source]
        client = Client((*own.path, rank), own.group(rank), replica, source)
        if self._settings.deterministic:
            lockstep.enter_context(engine.lockstep(client))

        def new_chat(config: ChatConfig, system: str | None, tools: Tools, place: tuple[int, int]) -> Chat:
            async def generate(prompt: list[int], turn: int, routes_from: int) -> Completion:
                asking[client] += 1
                self._changed(own)
                try:
                    return await engine.generate(prompt, config, derive_seed(*place, turn), client, routes_from)
                finally:
                    asking[client] -= 1
                    if not asking[client]:
                        del asking[client]

            conversation = self._samplers.conversation(
                source, system=system, tools=tools, thinking=config.thinking, keep_reasoning=config.keep_reasoning
            )
            return Chat(conversation, generate, config.temperature, self._samplers.version(source), engine.usage)

        return new_chat

    async def _attempt(self, own: Map, rank: int, chats: ChatMaker) -> Any:
        """A failure of the sandbox's pool says nothing about the model, so the job starts over."""
        item, copy = divmod(rank, own.copies)
        for retries_left in range(POOL_RETRIES, -1, -1):
            job = Job(chats, self._sandbox, self._samplers.tokenizer, derive_seed(*own.seed, item, copy), copy)
            current_job.set(Parent(job, own, rank))
            try:
                return await own.play(job, own.item(item))
            except SandboxError:
                if not retries_left:
                    raise
                self.counts["sandbox/retries"] += 1

    def _end(self, own: Map, rank: int, queue: _Queue, lockstep: contextlib.ExitStack, task: asyncio.Task[Any]) -> None:
        advance()
        lockstep.close()
        own.tasks.remove(task)
        queue.running -= 1
        try:
            own.results[rank] = task.result()
        except BaseException as error:
            if own.share:
                own.stop(error)
        self._admit(queue)
        own.check_end()
        self._changed(own)
