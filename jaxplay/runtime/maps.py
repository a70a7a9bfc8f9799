"""One call of `run.map`: its jobs, who takes each, and what has come of this host's share."""

import asyncio
import pickle
from collections import Counter
from collections.abc import Awaitable, Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax

from jaxplay.runtime.jobs import Job, derive_seed
from jaxplay.runtime.settings import Source
from jaxplay.sampling.settings import FAMILY_SIZE

# A map is cut into at least so many shares for each replica. Few keep groups together, and many even out the work.
# Replicas in one program step at the pace of the fullest, and draft from each other's text wherever it is written.
SHARES, JOINT_SHARES = 4, 24

Outcome = dict[int, Any] | Exception  # The results are by rank.


@dataclass(eq=False)
class Parent:
    """A running job, as the maps that it starts see it."""

    job: Job
    map: "Map"
    rank: int
    maps: int = 0  # That it has started.


def deal(items: int, copies: int, replicas: int, loads: Counter[int], joint: bool = False) -> list[int]:
    """The replica of each job. Each run of neighbours, who share prompts and drafts, goes to the least loaded."""
    most = -(-items * copies // ((JOINT_SHARES if joint else SHARES) * replicas))
    span = max(copies, most - most % copies)  # Whole groups. One that is larger than a share is cut into equal parts.
    size, dealt = -(-span // -(-span // most)), list[int]()
    for first in range(0, items * copies, span):
        for start in range(first, end := min(first + span, items * copies), size):
            replica, count = min(range(replicas), key=loads.__getitem__), min(size, end - start)
            dealt += [replica] * count
            loads[replica] += count
    return dealt


@dataclass(eq=False)
class Map:
    """A job is known by its rank, which counts through the copies of each item in turn."""

    role: str | None
    source: Source | None  # The weights that its jobs need the engines to hold.
    play: Callable[[Job, Any], Awaitable[Any]]
    items: Sequence[Any]
    n: int | None
    seed: tuple[int, int]  # The round's or the parent's, and the map's number there.
    parent: Parent | None
    share: dict[int, int] = field(default_factory=dict)  # This host's jobs, each with its replica among this host's.
    feed: "Map | None" = None  # Whose results are its items, which are unknown until they come.
    unreleased: set[int] = field(default_factory=set)  # Of the share.
    early: dict[int, Any] = field(default_factory=dict)  # Results of all hosts so far, if it feeds a map.
    awaited: bool = False  # Until it is, its jobs run only in the phases of other maps.
    lag: int = 0  # Updates since it began.
    results: dict[int, Any] = field(default_factory=dict)
    error: BaseException | None = None
    outcomes: dict[int, Outcome] = field(default_factory=dict)  # By host, as they are exchanged.
    ended_on: set[int] = field(default_factory=set)  # Hosts that have said so since the last exchange.
    reports: dict[tuple[Any, ...], list[Any]] = field(default_factory=dict)  # For `Dispatcher.report`.
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)
    ended: asyncio.Event = field(default_factory=asyncio.Event)  # On this host.

    def __post_init__(self) -> None:
        self.copies, parent = 1 if self.n is None else self.n, self.parent
        # Orders maps whatever their timing.
        self.path: tuple[int, ...] = (*((*parent.map.path, parent.rank) if parent else ()), self.seed[1])
        self.root: Map = parent.map.root if parent else self

    def group(self, rank: int) -> int:
        """An item's copies are one group, with all the jobs that they start. All groups are one family."""
        if self.parent:
            return self.parent.map.group(self.parent.rank)
        return derive_seed(self.seed[1], rank // self.copies) % FAMILY_SIZE

    def item(self, index: int) -> Any:
        if not (feed := self.feed):
            return self.items[index]
        copies = [feed.early[rank] for rank in feed.ranks(index)]
        return copies if feed.n is not None else copies[0]

    def ranks(self, index: int) -> range:
        return range(index * self.copies, (index + 1) * self.copies)

    def take_ready(self) -> list[int]:
        """The unreleased jobs whose items are known."""
        feed, ready = self.feed, sorted(self.unreleased)
        if feed:
            ready = [rank for rank in ready if all(each in feed.early for each in feed.ranks(rank // self.copies))]
        self.unreleased -= set(ready)
        return ready

    def stop(self, error: BaseException | None = None) -> None:
        """Cancels the jobs that run, and drops those that wait."""
        self.error, self.share, self.unreleased = self.error or error, {}, set()
        for task in self.tasks:
            task.cancel()
        self.check_end()

    def check_end(self) -> None:
        if not self.tasks and len(self.results) >= len(self.share):
            self.ended.set()

    def outcome(self) -> Outcome:
        """This host's results or its error, in a form that can reach the other hosts."""
        if self.error is None:
            return self.results
        if not isinstance(self.error, Exception) or isinstance(self.error, jax.errors.JaxRuntimeError):
            raise self.error  # The run is ending, or the devices may be in no state to carry it.
        return self.error if self.parent or jax.process_count() == 1 else _portable(self.error)

    def gathered(self) -> list[Any]:
        """The results of all hosts, as `run.map` returns them, or the first host's error."""
        by_rank: dict[int, Any] = {}
        for _, outcome in sorted(self.outcomes.items()):
            if isinstance(outcome, Exception):
                raise outcome
            by_rank |= outcome
        groups = [[by_rank[rank] for rank in self.ranks(i)] for i in range(len(self.items))]
        return groups if self.n is not None else [only for (only,) in groups]


@dataclass(eq=False)
class Started:
    """What `run.start` gives. Awaiting it gives the map's results."""

    map: Map
    finish: Callable[[Map], Awaitable[list[Any]]]

    def __await__(self) -> Generator[Any, None, list[Any]]:
        return self.finish(self.map).__await__()


def _portable(error: Exception) -> Exception:
    """The error if it can be pickled, and else its text. All hosts must raise the same type."""
    error.add_note(f"Raised on host {jax.process_index()}.")
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error
