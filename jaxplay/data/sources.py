"""From what a user names to the files that it stands for: a file, a folder, a pattern, or a dataset on the hub."""

import logging
import re
from pathlib import Path

from etils import epath

from jaxplay.data.streams import DATA_SUFFIXES, TEXT_SUFFIXES, suffix
from jaxplay.errors import UserError

_HUB = re.compile(r"hf://datasets/(?P<name>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?/(?P<files>.+)")
_ABOUT = re.compile(r"readme|licen[cs]e|dataset_infos\.json", re.IGNORECASE)  # What lies beside a published dataset.

_logger = logging.getLogger(__name__)


def list_files(source: str, with_text: bool) -> list[epath.Path]:
    """In a fixed order. `with_text` says whether a folder's text and Markdown files count."""
    if source.startswith("hf://"):
        return _from_hub(source)
    if "://" in source and not source.startswith("gs://"):
        raise UserError(f"{source} is not a local path, and starts with neither gs:// nor hf://datasets/.")
    path = epath.Path(source).expanduser()
    if not path.exists() and any(char in source for char in "*?["):
        if not (matches := _matches(str(path))):
            raise UserError(f"No file matches {source}.")
        return [file for match in matches for file in (_in_folder(match, with_text) if match.is_dir() else [match])]
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    return _in_folder(path, with_text) if path.is_dir() else [path]


def _matches(pattern: str) -> list[epath.Path]:
    import fsspec

    files, inside = fsspec.core.url_to_fs(pattern)
    names = [name for name in files.glob(inside) if not name.rpartition("/")[2].startswith(".")]
    names = [name for name in names if "**" not in pattern or not files.isdir(name)]
    return [epath.Path("gs://" * pattern.startswith("gs://") + name) for name in sorted(names)]


def _in_folder(folder: epath.Path, with_text: bool) -> list[epath.Path]:
    found = sorted((parent / name for parent, _, names in folder.walk() for name in names), key=str)
    found = [file for file in found if not re.search(r"/(\.|__MACOSX/)", str(file).removeprefix(str(folder)))]
    if any(suffix(file) in DATA_SUFFIXES for file in found):
        found = [file for file in found if not _ABOUT.match(file.name)]
    wanted = DATA_SUFFIXES + TEXT_SUFFIXES * with_text
    files = [file for file in found if suffix(file) in wanted]
    if not files:
        raise UserError(f"{folder} is a folder with no file that ends in {', '.join(wanted)}.")
    if len(files) < len(found):
        other = next(file for file in found if suffix(file) not in wanted)
        _logger.warning("%d file(s) of other kinds are passed over, such as %s.", len(found) - len(files), other)
    return files


def _from_hub(source: str) -> list[epath.Path]:
    from huggingface_hub import snapshot_download

    if not (match := _HUB.fullmatch(source)):
        raise UserError(f"{source} is not of the form hf://datasets/OWNER/NAME[@REVISION]/FILES.")
    try:
        folder = snapshot_download(
            match["name"], repo_type="dataset", revision=match["revision"], allow_patterns=match["files"]
        )
    except Exception as error:  # The hub's client raises its own kinds, and those of its HTTP library.
        cause = str(error).strip().partition("\n")[0][:300]
        raise UserError(
            f"Cannot download {source}: {cause} A gated dataset needs `hf auth login`. Or download the files "
            "yourself, and name their path."
        ) from error
    if not (files := sorted(file for file in Path(folder).glob(match["files"]) if file.is_file())):
        raise UserError(f"The dataset {match['name']} has no file that matches {match['files']}.")
    return list(map(epath.Path, files))
