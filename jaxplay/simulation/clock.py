"""An event loop in which waiting takes no time."""

import asyncio
import selectors
from collections import Counter
from typing import Any


class Clock(selectors.SelectSelector):
    """Where the loop would sleep, it moves on.

    Attributes:
        spent: Seconds of the whole slice, by what they went to.
    """

    def __init__(self) -> None:
        super().__init__()
        self.now, self.spent = 0.0, Counter[str]()

    def select(self, timeout: float | None = None) -> list[Any]:
        if timeout is None:
            raise RuntimeError("The simulation waits for something that will never come.")
        self.now += timeout
        return []

    def block(self, cause: str, seconds: float) -> None:
        """For work during which the hosts do nothing else."""
        self.now += seconds
        self.spent[cause] += seconds  # type: ignore[assignment]

    async def until(self, time: float) -> None:
        await asyncio.sleep(time - self.now)

    def loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.SelectorEventLoop(self)
        loop.time = lambda: self.now  # type: ignore[method-assign]
        return loop
