"""A corpus of files, which is checked once in full and then read a document at a time."""

import contextlib
import itertools
import os
import struct
import tempfile
import zlib
from typing import IO

from etils import epath

from jaxplay.data import tfds
from jaxplay.data.corpus import TEXT_KEYS, Corpus, document_text
from jaxplay.data.formats import file_rows
from jaxplay.data.json_rows import parse_line
from jaxplay.data.scanning import converted
from jaxplay.data.sources import list_files
from jaxplay.errors import UserError

MAX_OPEN_FILES, SAMPLED_DOCUMENTS = 64, 100
_ENTRY = struct.Struct("<BQII")  # The file (0 is the copy), the offset, the size, and a checksum of the text.


def open_corpus(source: epath.PathLike) -> Corpus:
    """Opens a file, a folder, a pattern or `tfds:NAME`; see docs/data.md."""
    if not str(source):
        raise UserError("No corpus was given. Name a file, a folder, a pattern or tfds:NAME.")
    try:
        if dataset := tfds.find_dataset(str(source)):
            return tfds.TfdsCorpus(dataset)
        return _FileCorpus(str(source))
    except OSError as error:
        raise UserError(f"Cannot read the corpus {source}: {error.strerror or error}.") from error


def check_corpus(source: str) -> None:
    """A corpus elsewhere may be large. So of a bucket it reads only the first documents, and of the hub none."""
    if source.startswith("hf://"):
        return
    if not source.startswith("gs://") or tfds.find_dataset(source):
        return open_corpus(source).close()
    path = list_files(source, with_text=True)[0]
    rows = itertools.islice(file_rows(path, TEXT_KEYS, is_corpus=True), SAMPLED_DOCUMENTS)
    if not list(converted(str(path), rows, document_text)):
        raise UserError(f"{path} starts with no documents.")


class _FileCorpus(Corpus):
    """Local JSON Lines are read where they lie. Other documents, and the index, go to nameless temporary files."""

    def __init__(self, source: str) -> None:
        self._source, self._count = source, 0
        with contextlib.ExitStack() as self._stack:
            self._index, copy = (self._stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
            self._files: list[IO[bytes]] = [copy]
            for path in list_files(source, with_text=True):
                self._add(path)
            if not self._count:
                raise UserError(f'{source} holds no documents. Write one {{"text": "..."}} on each line.')
            self._index.flush()
            copy.flush()
            self._stack = self._stack.pop_all()

    def _add(self, path: epath.Path) -> None:
        own, may_stay = len(self._files), "://" not in str(path) and len(self._files) < MAX_OPEN_FILES
        for row, text in converted(str(path), file_rows(path, TEXT_KEYS, is_corpus=True), document_text):
            data = text.encode()
            if row.span and may_stay and own == len(self._files):
                self._files.append(self._stack.enter_context(open(path, "rb")))  # noqa: SIM115
            try:
                place = (
                    (own, *row.span)
                    if row.span and may_stay
                    else (0, self._files[0].tell(), self._files[0].write(data))
                )
                self._index.write(_ENTRY.pack(*place, zlib.crc32(data)))
            except OSError as error:
                raise UserError(
                    f"Cannot index {path} under {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a larger disk."
                ) from error
            self._count += 1

    def __len__(self) -> int:
        return self._count

    def close(self) -> None:
        self._stack.close()

    def _read(self, index: int) -> str:
        file, start, size, checksum = _ENTRY.unpack(os.pread(self._index.fileno(), _ENTRY.size, index * _ENTRY.size))
        text = os.pread(self._files[file].fileno(), size, start).decode(errors="replace")
        with contextlib.suppress(ValueError):
            text = document_text(parse_line(text)) if file else text
            if zlib.crc32(text.encode()) == checksum:
                return text
        raise UserError(f"{self._source} changed after it was opened. Restore it, or start again.")
