"""Checksums of the data files that are read, by which a run notices that one has changed."""

import contextlib
import zlib
from collections.abc import Iterable, Iterator
from contextvars import ContextVar

import fsspec
from etils import epath

_checksums: ContextVar[dict[str, int] | None] = ContextVar("checksums", default=None)


@contextlib.contextmanager
def keeping_checksums(keep: bool = True) -> Iterator[dict[str, int]]:
    """Yields the checksum of each source that is read inside, by the name that the user gave it."""
    checksums: dict[str, int] = {}
    token = _checksums.set(checksums if keep else None)
    try:
        yield checksums
    finally:
        _checksums.reset(token)


def note_contents(source: str, parts: Iterable[bytes]) -> None:
    """`parts` is only read if someone keeps checksums."""
    if (checksums := _checksums.get()) is not None:
        checksum = 0
        for part in parts:
            checksum = zlib.crc32(part, checksum)
        checksums[source] = checksum


def contents(files: Iterable[epath.Path]) -> Iterator[bytes]:
    """A bucket keeps a checksum of each file, which then stands for it."""
    for file in files:
        if str(file).startswith("gs://"):
            yield fsspec.filesystem("gcs").info(str(file))["crc32c"].encode()
        else:
            with file.open("rb") as stream:
                while part := stream.read(2**20):
                    yield part
