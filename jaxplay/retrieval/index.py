"""An index folder: its passages, a BM25 or dense index over them, and `index.json`, which is written last."""

import asyncio
import hashlib
import logging
import os
import shutil
import tempfile
import threading
import traceback
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from etils import epath

from jaxplay.errors import UserError, require_readable
from jaxplay.progress import advance, progress
from jaxplay.retrieval import bm25, dense, postings, words
from jaxplay.retrieval.embedders import USUAL, WORDS, WordEmbedder, full_name, open_embedder
from jaxplay.retrieval.passages import Passage, PassageStore, Span
from jaxplay.retrieval.retriever import Retriever

FORMAT_VERSION = 3
MANIFEST = "index.json"
KEPT_COPIES = 3  # Of indexes from a bucket. The least recently opened go.

_logger = logging.getLogger(__name__)


class _Manifest(msgspec.Struct):
    format_version: int
    encoder: str  # Empty for BM25.
    build: str  # Tells one build from another.
    files: dict[str, int]  # With their sizes.


def build_index(documents: Sequence[str], out: epath.PathLike, *, encoder: str = "", layout: str = "") -> None:
    """BM25, or with an `encoder` a dense index. `layout` is a string for FAISS's index factory."""
    out, in_bucket = epath.Path(out).expanduser(), "://" in str(out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} is not an empty folder. Remove it, or choose another.")
    if layout and not encoder:
        raise UserError("A FAISS layout is for a dense index. Name an encoder too.")
    if not in_bucket:
        out.parent.mkdir(parents=True, exist_ok=True)
    # A folder that exists may be a link or a mount point, which cannot be replaced.
    beside = None if in_bucket else out if out.exists() else out.parent
    with tempfile.TemporaryDirectory(".partial", f".{out.name}.", beside) as scratch:
        (folder := Path(scratch, "index")).mkdir()
        try:
            _write(folder, documents, encoder, layout)
        except MemoryError as error:
            traceback.clear_frames(error.__traceback__)  # Frees what the build held, so that there is room to tidy up.
            raise UserError(
                f"There is too little memory to index {len(documents):,} passages. Build the index with `jaxplay "
                "index` on a machine that has more, and copy it here."
            ) from None
        files = {file.name: file.stat().st_size for file in sorted(folder.iterdir())}
        (folder / MANIFEST).write_bytes(
            msgspec.json.encode(_Manifest(FORMAT_VERSION, full_name(encoder), uuid.uuid4().hex, files))
        )
        if not in_bucket:
            out.mkdir(exist_ok=True)
        move = _copy if in_bucket else os.replace
        for name in (*files, MANIFEST):
            move(folder / name, out / name)


def _write(folder: Path, documents: Sequence[str], encoder: str, layout: str) -> None:
    embedder, done = encoder and dense.require_faiss() and open_embedder(encoder, bulk=True), [0.0]

    def count(amount: float) -> None:
        done[0] += amount
        advance()

    with progress("index", len(documents), lambda: (round(done[0]), "")):
        PassageStore.write(folder, documents)
        if embedder:
            dense.build(folder, PassageStore(folder), count, embedder, layout)
        else:
            postings.build(folder, PassageStore(folder), count)


class Index(Retriever):
    """Attributes:
    documents: The corpus that it was built from.
    build: Tells it from any other build.
    """

    def __init__(self, path: epath.PathLike) -> None:
        super().__init__()
        source = epath.Path(path).expanduser()
        manifest, self._lock = _read_manifest(source), threading.Lock()
        folder = _local_copy(source, manifest) if "://" in str(source) else Path(source)
        for name, size in manifest.files.items():
            if not (folder / name).exists() or (folder / name).stat().st_size != size:
                raise UserError(f"{folder / name} is missing or damaged. Build the index again.")
        self.documents, self.build = PassageStore(folder), manifest.build
        terms = words.version_1_terms if manifest.format_version == 1 else words.terms
        self._nearest: Callable[[Sequence[str], int], list[dict[int, Span]]] = (
            dense.Dense(folder, WordEmbedder(terms) if manifest.encoder == WORDS else open_embedder(manifest.encoder))
            if manifest.encoder
            else bm25.Bm25(folder, terms)
        )

    async def search_all(self, queries: Sequence[str], k: int) -> list[list[Passage]]:
        def search() -> list[list[Passage]]:
            with self._lock:
                found = self._nearest(queries, k)
            return [[Passage.parse(i, self.documents[i], span) for i, span in own.items()] for own in found]

        return await asyncio.to_thread(search)


def is_index(path: epath.Path) -> bool:
    return (path / MANIFEST).exists()


def check_index(place: str) -> None:
    """Without fetching it."""
    _read_manifest(epath.Path(place).expanduser())


def encoder_at(place: str, must_be_index: bool = False) -> str:
    """For a plan, which may be made before the index or away from it. Empty for BM25, a corpus or a server."""
    if not place or "://" in place.removeprefix("gs://"):
        return ""
    try:
        folder = epath.Path(place).expanduser()
        return _read_manifest(folder).encoder if must_be_index or is_index(folder) else ""
    except Exception:  # A bucket's client raises its own kinds.
        _logger.warning("Cannot read an index at %s, so the plan takes its encoder to be %s.", place, USUAL)
        return USUAL


def _read_manifest(folder: epath.Path) -> _Manifest:
    if not is_index(folder):
        raise UserError(f"{folder} is not a search index. Make one with `jaxplay index CORPUS --out {folder}`.")
    try:
        fields = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=dict)
        require_readable(folder, fields["format_version"], FORMAT_VERSION)
        return msgspec.convert(fields, _Manifest)
    except (msgspec.DecodeError, KeyError, TypeError) as error:
        raise UserError(f"{folder / MANIFEST} is damaged: {error}. Build the index again.") from error


def _local_copy(source: epath.Path, manifest: _Manifest) -> Path:
    """Only a local file can be memory-mapped. The copy stays, so that a restart on the same host finds it."""
    folder = Path.home() / ".cache/jaxplay/indexes" / hashlib.sha256(manifest.build.encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    os.utime(folder)
    for old in sorted(folder.parent.iterdir(), key=os.path.getmtime)[:-KEPT_COPIES]:
        shutil.rmtree(old, ignore_errors=True)
    for name in (Path(name).name for name in manifest.files):
        if not (folder / name).exists():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                _copy(source / name, Path(scratch, name))
                Path(scratch, name).replace(folder / name)
    return folder


def _copy(source: Path | epath.Path, target: Path | epath.Path) -> None:
    with source.open("rb") as reader, target.open("wb") as writer:
        while part := reader.read(2**26):
            writer.write(part)
            advance()
