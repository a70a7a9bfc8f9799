"""A passage, and the memory-mapped store in which an index keeps its corpus."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jaxplay.data import Corpus
from jaxplay.data.corpus import encodable


@dataclass(frozen=True)
class Passage:
    id: str  # Its place in the corpus, from 0, or what a server calls it.
    title: str
    body: str

    @classmethod
    def parse(cls, id: object, contents: str) -> "Passage":
        """In Search-R1's format, the first line is the title in quotes. Any other document has no title."""
        first, _, rest = contents.partition("\n")
        title = first.strip()
        if len(title) > 1 and title[0] == title[-1] == '"' and rest.strip():
            return cls(str(id), title[1:-1], rest.strip())
        return cls(str(id), "", contents.strip())

    @property
    def text(self) -> str:
        return f"{self.title}\n{self.body}" if self.title else self.body


class PassageStore(Corpus):
    def __init__(self, folder: Path) -> None:
        self._ends = np.load(folder / "ends.npy", mmap_mode="r")
        self._bytes = np.memmap(folder / "passages.bin", np.uint8, "r")

    @staticmethod
    def write(folder: Path, documents: Iterable[str]) -> None:
        ends = array("q", [0])
        with (folder / "passages.bin").open("wb") as file:
            for text in documents:
                ends.append(ends[-1] + file.write(encodable(text).encode()))
        np.save(folder / "ends.npy", np.asarray(ends))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def _read(self, index: int) -> str:
        return self._bytes[self._ends[index] : self._ends[index + 1]].tobytes().decode()

    def close(self) -> None:
        """The maps go with the object."""
