"""The order in which a fixed pool is trained on."""

import random

from jaxplay.jobs import derive_seed


def shuffled(places: range, size: int, seed: int) -> list[int]:
    """What stands at `places` in an endless sequence of passes over the pool, each in an order of its own."""
    passes = {place // size for place in places}
    orders = {each: random.Random(derive_seed(seed, "pass", each)).sample(range(size), size) for each in passes}
    return [orders[place // size][place % size] for place in places]
