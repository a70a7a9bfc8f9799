"""Tells what kind of corpus a source is, by content and not only by name."""

from etils import epath

from jaxplay.data import tfds
from jaxplay.data.corpus import Corpus
from jaxplay.data.jsonl import JsonlCorpus
from jaxplay.errors import UserError

_OTHER_FORMATS = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "Zstandard",
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
    b"PK\x03\x04": "ZIP or Excel",
    b"PAR1": "Parquet",
    b"ARROW1": "Arrow",
    b"%PDF": "PDF",
}
_TABLES = {".csv": "CSV", ".tsv": "TSV"}  # These have no signature.


def open_corpus(source: epath.PathLike) -> Corpus:
    """Opens a JSON Lines file, a prepared TFDS folder or `tfds:NAME[:SPLIT]`. Paths may be `gs://`."""
    if not str(source):
        raise UserError("No corpus was given. Name a JSON Lines file, a prepared TFDS folder or tfds:NAME.")
    try:
        if str(source).startswith("tfds:"):
            return tfds.open_named(str(source))
        return _open_path(epath.Path(source).expanduser())
    except OSError as error:
        raise UserError(f"Cannot read the corpus {source}: {error.strerror or error}.") from error


def _open_path(path: epath.Path) -> Corpus:
    if not path.exists():
        raise UserError(f"The corpus {path} does not exist.")
    if path.is_dir():
        if folder := tfds.find_prepared(path):
            return tfds.TfdsCorpus(folder)
        raise UserError(f"{path} is a folder, but not a prepared TFDS dataset. Name a JSON Lines file instead.")
    if kind := other_format(path):
        raise UserError(
            f"{path} is in {kind} format, which jaxplay does not read. "
            'Unpack or convert it to JSON Lines, with one {"text": "..."} on each line.'
        )
    return JsonlCorpus(path)


def other_format(path: epath.Path) -> str | None:
    """The name of the file's format, if that is plainly not JSON Lines."""
    with path.open("rb") as file:
        head = file.read(8)
    kind = next((name for magic, name in _OTHER_FORMATS.items() if head.startswith(magic)), None)
    return kind or (None if b"{" in head else _TABLES.get(path.suffix.lower()))
