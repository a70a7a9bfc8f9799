"""The members of a tar archive, read in one pass as the files of a folder would be."""

import logging
import posixpath
import tarfile
from collections.abc import Callable, Iterator
from typing import Any

from jaxplay.data.sources import ABOUT, DATA_SUFFIXES, HIDDEN, PACKED, TAR_SUFFIXES, TEXT_SUFFIXES, suffix
from jaxplay.data.streams import Row, Stream
from jaxplay.errors import UserError

_logger = logging.getLogger(__name__)


class _Member(tarfile.TarInfo):
    """`tarfile` takes a damaged header for the archive's end, and would drop the rest without a word."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except (tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError) as error:  # type: ignore[attr-defined]
            raise tarfile.ReadError(error) from error


def is_archive(stream: Stream) -> bool:
    """By its first header's checksum, which every tar format has."""
    try:
        return bool(tarfile.TarInfo.frombuf(stream.head[: tarfile.BLOCKSIZE], "utf-8", "replace"))
    except tarfile.HeaderError:
        return False


def archive_rows(stream: Stream, read: Callable[[Stream], Iterator[Row]], with_text: bool) -> Iterator[Row]:
    """A README or a licence waits until the end, and counts only if there were no data files."""
    names, others, about, has_data = set[str](), list[str](), list[Row](), False
    for name, file in _members(stream):
        ending, member = suffix(name), file and Stream(f"{stream.name}, {name}", file, is_member=True)
        describes = ABOUT.fullmatch(posixpath.basename(name))
        is_data = ending in DATA_SUFFIXES + TAR_SUFFIXES or (member and not ending and _holds_records(member))
        if not member or not (is_data or (with_text and ending in TEXT_SUFFIXES)):
            others += [] if describes else [name]
            continue
        if PACKED.sub("", name) in names:
            raise UserError(f"{stream.name} holds {name} twice, so its records would count twice. Unpack the archive.")
        names.add(PACKED.sub("", name))
        rows = (Row(f"{name}, {row.place}", row.fields) for row in read(member))
        if not describes:
            has_data |= bool(is_data)
            yield from rows
        elif not (is_data or has_data):
            about += rows
    if not names and others:
        raise UserError(f"{stream.name} is a tar archive with no file that jaxplay reads. It holds {others[0]}.")
    if others:
        _logger.warning(
            "%d file(s) of other kinds in %s are passed over, such as %s.", len(others), stream.name, others[0]
        )
    yield from () if has_data else about


def _holds_records(member: Stream) -> bool:
    """WikiExtractor's JSON Lines, such as AA/wiki_00, have no ending."""
    return member.head.startswith((b'{"', b"PAR1"))


def _members(stream: Stream) -> Iterator[tuple[str, Any]]:
    """The name and the bytes of each that is no folder and not hidden. A link has no bytes."""
    with tarfile.TarFile(fileobj=stream.file, tarinfo=_Member, ignore_zeros=True, errors="replace") as archive:
        end = 0
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # It would keep every header.
            end, name = archive.offset, posixpath.normpath(member.name)
            if not member.isdir() and not HIDDEN.search(f"/{name}"):
                yield name, archive.extractfile(member) if member.isfile() else None
        if archive.offset == end:
            raise tarfile.ReadError("the archive's end is missing")
