"""What every standard kind of suite has: a way to read items, to attempt one, and to grade the attempts."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from jaxplay.data.layouts import Example, read_examples
from jaxplay.evaluation.suites import Attempt, Item, Suite, by_reward
from jaxplay.parts.search import SearchCorpus
from jaxplay.runtime.jobs import Job
from jaxplay.runtime.run import Run
from jaxplay.sampling import ChatConfig
from jaxplay.sandbox import SandboxConfig

GREEDY = ChatConfig(4096, temperature=0.0)


@dataclass(frozen=True, kw_only=True)
class Kind(abc.ABC):
    """These fields are filled in when a suite is opened. A method gives those of a subclass."""

    NAME: ClassVar[str]
    JUDGE: ClassVar[str] = "never"  # Or "optional", or "required".

    chat: ChatConfig = GREEDY
    sandbox: SandboxConfig = field(default_factory=SandboxConfig)  # The run's.
    search_corpus: SearchCorpus | None = None
    judged: bool = False

    @abc.abstractmethod
    def read(self, source: str, setting: str) -> list[Item]: ...

    def limits(self, sandbox: SandboxConfig) -> SandboxConfig:
        """Of the sandbox in which its attempts are graded, from the run's."""
        return sandbox

    @abc.abstractmethod
    async def attempt(self, job: Job, item: Item) -> Any: ...

    async def grade(self, run: Run, pairs: Sequence[tuple[Item, Any]]) -> list[Attempt]:
        return await by_reward(run, pairs)

    def suite(self, name: str, items: Sequence[Item], samples: int = 1, **options: Any) -> Suite:
        return Suite(name, items, self.attempt, samples, grade=self.grade, judged=self.judged, kind=self, **options)


class RecordKind(Kind):
    """Each record of its files is an item."""

    LAYOUT: ClassVar[str]  # The kind in the table of layouts.

    def read(self, source: str, setting: str) -> list[Item]:
        searching = self.LAYOUT == "qa" and self.search_corpus is not None
        return read_examples(source, self.item, setting, self.LAYOUT, searching)

    @abc.abstractmethod
    def item(self, example: Example) -> Item: ...
