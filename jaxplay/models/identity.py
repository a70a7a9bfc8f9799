"""What tells one model from another: its weights, config, tokenizer and templates."""

import hashlib
import zlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
from etils import epath

from jaxplay.models.families import text_name
from jaxplay.models.tensor_files import TensorFiles
from jaxplay.text import Tokenizer


def model_files(folder: epath.Path) -> dict[str, bytes]:
    """All that is read of a model besides its weights, by file name."""
    return Tokenizer.load(folder).files | {"config.json": (folder / "config.json").read_bytes()}


def fingerprint(folder: epath.Path) -> str:
    """Of two tensors. It names an evaluation's default folder, and is all that version 0.1.0 stored of a model."""
    files, digest = TensorFiles(folder, text_name), hashlib.blake2b(digest_size=8)
    for name in ("model.norm.weight", "model.layers.0.self_attn.v_proj.weight"):
        digest.update(files.read(name).astype(np.float32).tobytes())
    return digest.hexdigest()


def weights_digest(folder: epath.Path) -> str:
    """Of every byte of every tensor. A bucket keeps a checksum of each file, so there none is downloaded."""
    files = TensorFiles(folder, text_name)
    if str(folder).startswith("gs://"):
        return digest_of({path.name: fsspec.filesystem("gcs").info(str(path))["crc32c"] for path in files.paths})
    with ThreadPoolExecutor(4) as pool:
        checksums = pool.map(lambda name: zlib.crc32(files.read_bytes(name)), files.shapes)
        return digest_of(dict(zip(files.shapes, checksums, strict=True)))


def model_digest(folder: epath.Path) -> str:
    return digest_of({"weights": weights_digest(folder), **model_files(folder)})


def digest_of(parts: Mapping[str, object]) -> str:
    return hashlib.blake2b(repr(sorted(parts.items())).encode(), digest_size=8).hexdigest()
