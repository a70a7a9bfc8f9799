"""Lists and removes what a folder holds, on a disk or in a bucket. A path is never a pattern."""

import fnmatch
import glob
from collections.abc import Iterator
from typing import Self

from etils import epath
from etils.epath.gpath import PosixGPath


class LiteralPath(PosixGPath):
    """epath reads [, * and ? in a path as a pattern when it globs, and in a bucket also when it removes.

    Orbax does both. Paths that derive from this one keep its type, inside Orbax too.
    """

    def glob(self, pattern: str) -> Iterator[Self]:
        """Only the last part of `pattern` may have wildcards."""
        wanted = self / pattern
        paths = wanted.parent.iterdir() if wanted.parent.is_dir() else ()
        return (path for path in paths if fnmatch.fnmatchcase(path.name, wanted.name))

    def rmtree(self, missing_ok: bool = False) -> None:
        self._to_remove().rmtree(missing_ok)

    def unlink(self, missing_ok: bool = False) -> None:
        self._to_remove().unlink(missing_ok)

    def _to_remove(self) -> epath.Path:
        return epath.Path(glob.escape(str(self)) if "://" in str(self) else str(self))


def files_under(folder: epath.Path) -> list[epath.Path]:
    """At any depth, in the order of their paths. In a bucket, `walk` leaves the scheme off."""
    scheme = "gs://" * str(folder).startswith("gs://")
    paths = (
        f"{scheme}{str(parent).removeprefix(scheme)}/{name}" for parent, _, names in folder.walk() for name in names
    )
    return list(map(epath.Path, sorted(paths)))
