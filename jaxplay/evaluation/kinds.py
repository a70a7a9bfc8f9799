"""What every kind of suite has: items, a way to attempt one, and perhaps a judge."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from jaxplay.data.layouts import Example, read_examples
from jaxplay.episodes import Episode
from jaxplay.parts.search import SearchCorpus
from jaxplay.runtime.jobs import Job
from jaxplay.runtime.run import Run
from jaxplay.sampling import ChatConfig
from jaxplay.sandbox import SandboxConfig

Config = TypeVar("Config")


@dataclass(frozen=True)
class Item:
    text: str
    answer: Any  # Whatever its grader needs.
    source: str = ""  # The set that it belongs to. Each set counts equally.
    hints: Any = None  # Skill cards.


@dataclass
class Attempt:
    """As it is saved."""

    score: float | None  # None if a server or the judge failed, or the grader ran out of time.
    answer: str | None = None  # What was read from the reply.
    note: str = ""  # Why it is wrong, or has no score.
    exact: bool | None = None
    judged: bool = False  # Whether it went before the judge.
    verdicts: list[Any] = field(default_factory=list)
    cut_off: bool = False
    tokens: int = 0
    messages: list[dict[str, str]] = field(default_factory=list)
    item: int = 0  # Its place in the suite's files, from 0.
    sample: int = 0
    source: str = ""

    @classmethod
    def of(cls, episode: Episode, score: float | None, answer: str | None = None, note: str = "") -> "Attempt":
        return cls(
            score, answer, note, cut_off=episode.cut_off, tokens=episode.sampled_tokens, messages=episode.messages
        )


@dataclass(frozen=True)
class Kind(abc.ABC):
    JUDGE: ClassVar[str] = "never"  # Or "optional", or "required".

    chat: ChatConfig
    sandbox: SandboxConfig  # The run's.
    method_config: Any = None  # Of the run, whose prompts the model knows.
    search_corpus: SearchCorpus | None = None

    def own(self, kind: type[Config]) -> Config:
        """The run's settings if they are of this type, and otherwise the defaults."""
        return self.method_config if isinstance(self.method_config, kind) else kind()

    @abc.abstractmethod
    def read(self, source: str, setting: str) -> list[Item]: ...

    def limits(self) -> SandboxConfig:
        """Of the sandbox in which its attempts are graded."""
        return self.sandbox

    @abc.abstractmethod
    async def attempt(self, run: Run, job: Job, item: Item) -> Attempt: ...

    async def judge(self, run: Run, pairs: Sequence[tuple[Item, Attempt]]) -> None:  # noqa: B027
        """Fills in the scores that take a judge."""


class RecordKind(Kind):
    """Each record of its files is an item."""

    LAYOUT: ClassVar[str]  # The kind in the table of layouts.

    def read(self, source: str, setting: str) -> list[Item]:
        searching = self.LAYOUT == "qa" and self.search_corpus is not None
        return read_examples(source, self.item, setting, self.LAYOUT, searching)

    @abc.abstractmethod
    def item(self, example: Example) -> Item: ...
