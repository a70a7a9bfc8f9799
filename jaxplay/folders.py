"""Lists a folder, on a disk or in a bucket."""

from etils import epath


def files_under(folder: epath.Path) -> list[epath.Path]:
    """At any depth, in the order of their paths. In a bucket, `walk` leaves the scheme off."""
    scheme = "gs://" * str(folder).startswith("gs://")
    paths = (
        f"{scheme}{str(parent).removeprefix(scheme)}/{name}" for parent, _, names in folder.walk() for name in names
    )
    return list(map(epath.Path, sorted(paths)))
