"""Plays many jobs at once, on every engine of every host, and gathers their results in order."""

import asyncio
import contextlib
import pickle
import random
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from typing import Any, TypeVar, overload

import jax

from jaxplay.devices import hosts
from jaxplay.errors import UserError
from jaxplay.runtime.jobs import Job, OutsideChat, derive_seed, engine_chats, no_chats
from jaxplay.runtime.samplers import Policy
from jaxplay.runtime.settings import Settings
from jaxplay.sandbox import Sandbox, SandboxError

Item = TypeVar("Item")
Result = TypeVar("Result")

POOL_RETRIES = 2


class Dispatcher:
    """The part of a run that needs no learner, and so also serves `jaxplay eval`.

    Attributes:
        tokenizer: The model's, for limits that are given in tokens.
        round: Counted from 0.
        rng: The round's random generator. Draw from it outside `map` only, where the order of draws is fixed.
    """

    def __init__(self, settings: Settings, policy: Policy, sandbox: Sandbox, tally: Callable[[str, int], None]) -> None:
        self.settings, self.tokenizer = settings, policy.tokenizer
        self._policy, self._sandbox, self._tally = policy, sandbox, tally
        self.task, self.activity = "", "starting"  # For the progress display.
        self._mapping = False
        self.begin(0)

    @property
    def engines_per_host(self) -> int:
        return len(self._policy.engines)

    def begin(self, round: int, evaluation: bool = False) -> None:
        """Called by the loop. Evaluations all draw the same random numbers, and none that training draws."""
        self.round, self._maps, self._evaluation = round, 0, evaluation
        self._seed = derive_seed(self.settings.seed, "evaluation" if evaluation else round)
        self.rng = random.Random(self._seed)
        self._policy.unload()  # A resumed run starts with an empty prefix cache, so every round does.

    def count(self, name: str, amount: int) -> None:
        """Adds to a metric of the next update or, under `eval/`, of this evaluation."""
        self._tally(f"eval/{name}" if self._evaluation else name, amount)

    @overload
    async def map(
        self, role: str | None, play: Callable[[Job, Item], Awaitable[Result]], items: Sequence[Item]
    ) -> list[Result]: ...

    @overload
    async def map(
        self, role: str | None, play: Callable[[Job, Item], Awaitable[Result]], items: Sequence[Item], n: int
    ) -> list[list[Result]]: ...

    async def map(
        self,
        role: str | None,
        play: Callable[[Job, Item], Awaitable[Result]],
        items: Sequence[Item],
        n: int | None = None,
    ) -> list[Any]:
        """Awaits `play(job, item)` for all items at once, and returns the results in their order.

        With `n`, each item is attempted `n` times and its result is a list. The jobs are spread over the hosts,
        so a result must be picklable. An exception cancels the other jobs, and is raised on every host.
        Without a `role`, they have the sandbox but no model.
        """
        self._check_may_sample()
        if self._mapping:
            raise UserError("One run.map must end before the next begins, since the sampler holds one set of weights.")
        copies, results = 1 if n is None else n, list[Any]()
        self._maps += 1
        if items and copies:
            self._mapping = True
            try:
                with self._ready(role):
                    results = await self._on_all_hosts(self._play_share(role, play, items, copies))
            finally:
                self._mapping = False
        return results if n is None else [results[i * n : (i + 1) * n] for i in range(len(items))]

    def _check_may_sample(self) -> None:
        pass

    def _ready(self, role: str | None) -> contextlib.AbstractContextManager[None]:
        if role is None or self.settings.endpoint(role):
            return contextlib.nullcontext()
        return self._policy.sampling(
            self.settings.weights_of(role), not self._evaluation, self.settings.checkpoint_of(role)
        )

    async def _on_all_hosts(self, share: Coroutine[Any, Any, list[Result]]) -> list[Result]:
        if jax.process_count() == 1:
            return await share
        task, failed = asyncio.create_task(share), f"{self._seed}/{self._policy.roles.step}/{self.round}/{self._maps}"
        while not (await asyncio.wait([task], timeout=1))[0]:
            if hosts.flag_raised(failed):
                task.cancel()
        outcome: list[Result] | Exception
        try:
            outcome = [] if task.cancelled() else task.result()
        except jax.errors.JaxRuntimeError:
            raise  # The devices may be in no state to carry it to the others.
        except Exception as error:
            hosts.raise_flag(failed)
            outcome = _portable(error)
        results = []
        for part in hosts.gather(outcome):
            if isinstance(part, Exception):
                raise part
            results += part
        return results

    async def _play_share(
        self, role: str | None, play: Callable[[Job, Item], Awaitable[Result]], items: Sequence[Item], copies: int
    ) -> list[Result]:
        """Each engine of the pod takes a run of neighbouring jobs, so that most groups prefill their prompt once."""
        engines, total = self._policy.engines, len(items) * copies
        first, everywhere = jax.process_index() * len(engines), jax.process_count() * len(engines)
        share = {
            rank: engines[i] for rank in range(total) if 0 <= (i := rank * everywhere // total - first) < len(engines)
        }
        # Engines take turns, so that none idles while the others hold all the environments that may be open.
        ranks = iter(sorted(share, key=lambda rank: rank * everywhere % total))
        version, results = self._policy.roles.version(self.settings.weights_of(role)) if role else 0, {}
        outside, doing = self.settings.endpoint(role) if role else None, role or "sandbox"
        in_step = self.settings.deterministic and role and not outside

        async def work() -> None:
            for rank in ranks:
                item, copy = divmod(rank, copies)
                seed = derive_seed(self._seed, self._maps - 1, item, copy)
                chats = partial(OutsideChat, outside) if outside else engine_chats(share[rank], version, rank)
                with share[rank].lockstep(rank) if in_step else contextlib.nullcontext():
                    new_job = partial(Job, chats if role else no_chats, self._sandbox, seed, copy)
                    results[rank] = await self._attempt(play, items[item], new_job)
                self.activity = f"{doing} {len(results)}/{len(share)}"

        self.activity = f"{doing} 0/{len(share)}"
        # No more jobs than environments, or a job in lockstep could wait for one forever.
        at_once = min(len(share), self.settings.sandbox.max_live, outside.max_jobs if outside else len(share))
        workers = [asyncio.create_task(work()) for _ in range(at_once)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
        return [results[rank] for rank in share]

    async def _attempt(
        self, play: Callable[[Job, Item], Awaitable[Result]], item: Item, new_job: Callable[[], Job]
    ) -> Result:
        """A failure of the pool says nothing about the model, so the job starts over."""
        for _ in range(POOL_RETRIES):
            try:
                return await play(new_job(), item)
            except SandboxError:
                self._tally("sandbox/retries", 1)
        return await play(new_job(), item)


def _portable(error: Exception) -> Exception:
    """The error if it can reach the other hosts, and else its text. All of them must raise the same type."""
    error.add_note(f"Raised on host {jax.process_index()}.")
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error
