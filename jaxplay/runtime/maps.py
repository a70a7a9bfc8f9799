"""One call of `run.map`, as one host sees it: its share of the jobs, and what has come of them."""

import asyncio
import pickle
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax

from jaxplay.runtime.jobs import Job
from jaxplay.runtime.settings import Source

Outcome = list[Any] | Exception


@dataclass(eq=False)
class Parent:
    """A running job, as the maps that it starts see it."""

    job: Job
    role: str | None
    path: tuple[int, ...]
    place: tuple[int, int]
    maps: int = 0  # That it has started.


@dataclass(eq=False)
class Map:
    """A job is known by its rank, which counts through the copies of each item in turn."""

    role: str | None
    source: Source | None  # The weights that its jobs need the engines to hold.
    play: Callable[[Job, Any], Awaitable[Any]]
    items: Sequence[Any]
    copies: int
    seed: tuple[int, int]  # The round's or the parent's, and the map's number there.
    parent: Parent | None
    results: dict[int, Any] = field(default_factory=dict)
    error: BaseException | None = None
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)
    ended: asyncio.Event = field(default_factory=asyncio.Event)  # On this host.

    def __post_init__(self) -> None:
        self.path = (*(self.parent.path if self.parent else ()), self.seed[1])  # Orders maps whatever their timing.
        ranks = range(len(self.items) * self.copies)
        self.share = [rank for rank in ranks if self.dealt(rank, jax.process_count()) == jax.process_index()]

    def place(self, rank: int) -> tuple[int, int]:
        """Where the job stands among all, as a fraction. One that another job started stays with that job."""
        return self.parent.place if self.parent else (rank, len(self.items) * self.copies)

    def dealt(self, rank: int, takers: int) -> int:
        """Each host or engine takes a run of neighbouring jobs, so that most groups prefill their prompt once."""
        before, total = self.place(rank)
        return before * takers // total

    def stop(self, error: BaseException | None = None) -> None:
        """Cancels the jobs that run, and drops those that wait."""
        self.error, self.share = self.error or error, []
        for task in self.tasks:
            task.cancel()
        self.check_end()

    def check_end(self) -> None:
        if not self.tasks and len(self.results) >= len(self.share):
            self.ended.set()

    def outcome(self) -> Outcome:
        """This host's results or its error, in a form that can reach the other hosts."""
        if self.error is None:
            return [self.results[rank] for rank in self.share]
        if not isinstance(self.error, Exception) or isinstance(self.error, jax.errors.JaxRuntimeError):
            raise self.error  # The run is ending, or the devices may be in no state to carry it.
        return self.error if self.parent or jax.process_count() == 1 else _portable(self.error)


def _portable(error: Exception) -> Exception:
    """The error if it can be pickled, and else its text. All hosts must raise the same type."""
    error.add_note(f"Raised on host {jax.process_index()}.")
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error
