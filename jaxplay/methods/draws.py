"""The order in which a fixed pool is trained on."""

import random
from collections.abc import Sequence
from typing import TypeVar

from jaxplay.jobs import derive_seed
from jaxplay.run import Run

Item = TypeVar("Item")


def next_batch(run: Run, pool: Sequence[Item], size: int, index: int | None = None) -> list[Item]:
    """Batch number `index`, by default the round's, of an endless sequence of shuffled passes over `pool`."""
    first = size * (run.round if index is None else index)
    return [pool[place] for place in shuffled(range(first, first + size), len(pool), run.settings.seed)] if pool else []


def shuffled(places: range, size: int, seed: int) -> list[int]:
    """What stands at `places` in an endless sequence of passes over the pool, each in an order of its own."""
    passes = {place // size for place in places}
    orders = {each: random.Random(derive_seed(seed, "pass", each)).sample(range(size), size) for each in passes}
    return [orders[place // size][place % size] for place in places]
