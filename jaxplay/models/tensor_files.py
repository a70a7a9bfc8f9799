"""Safetensors files. Single tensors are read by byte range, which the safetensors library cannot do on `gs://`."""

import json
import math
import re
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from etils import epath
from huggingface_hub import split_state_dict_into_shards_factory
from jax.typing import DTypeLike

from jaxplay.errors import UserError
from jaxplay.folders import LiteralPath
from jaxplay.progress import advance

INDEX = "model.safetensors.index.json"
WEIGHTS = re.compile(r"model(\.safetensors)?(-\d+(-of-\d+)?)?\.safetensors")  # As a save names its files.
ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors", "adapter_model.bin")
FILE_BYTES = 2**32
DTYPES: dict[str, np.dtype] = {
    "F64": np.dtype("f8"),
    "F32": np.dtype("f4"),
    "F16": np.dtype("f2"),
    "BF16": np.dtype(jnp.bfloat16),
}


class _Place(NamedTuple):
    path: epath.Path
    offset: int
    size: int
    dtype: str


class TensorFiles:
    def __init__(self, folder: epath.PathLike, rename: Callable[[str], str]) -> None:
        self.shapes: dict[str, tuple[int, ...]] = {}
        self._places: dict[str, _Place] = {}
        self._folder = folder = epath.Path(folder)
        self._rename = rename
        refuse_adapter(folder)
        path = folder / INDEX
        try:
            index = json.loads(path.read_text())["weight_map"] if path.exists() else {}
            self.paths = [folder / name for name in sorted(set(index.values())) or ["model.safetensors"]]
            self._refuse_other_saves()
            for path in self.paths:
                self._read_header(path, index)
        except FileNotFoundError:
            raise UserError(f"{path} is missing. Weights must be in the safetensors format.") from None
        except UserError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{path} is damaged: {error}") from error

    def _refuse_other_saves(self) -> None:
        """Copying changes the times of files, so nothing tells which save is the newer."""
        if others := _weight_files(self._folder) - {path.name for path in self.paths}:
            raise UserError(
                f"{self._folder} has weights that no {INDEX} lists: {_some(others)}. Keep the files of one save, "
                "either model.safetensors alone or shards with their own index, and move the rest away."
            )

    def _read_header(self, path: epath.Path, index: Mapping[str, str]) -> None:
        file_size = path.stat().length
        with path.open("rb") as file:
            start = 8 + int.from_bytes(file.read(8), "little")
            if start > file_size:
                raise ValueError("it does not start with a safetensors header")
            header = json.loads(file.read(start - 8))
        header.pop("__metadata__", None)
        for name, entry in header.items():
            (first, last), dtype = entry["data_offsets"], DTYPES.get(entry["dtype"])
            if dtype is not None and last - first != math.prod(entry["shape"]) * dtype.itemsize:
                raise ValueError(f"the {last - first} bytes of {name} do not fit its shape and type")
            if start + last > file_size:
                raise ValueError(f"it ends before the tensor {name} does")
            if name not in index or self._folder / index[name] == path:  # Of two copies, the index says which counts.
                self._add(self._rename(name), entry["shape"], _Place(path, start + first, last - first, entry["dtype"]))

    def _add(self, name: str, shape: Sequence[int], place: _Place) -> None:
        if name in self.shapes:
            raise UserError(f"{self._folder} holds the tensor {name} twice.")
        self.shapes[name], self._places[name] = tuple(shape), place

    def split(self, name: str, shape: tuple[int, int, int], parts: Sequence[str]) -> None:
        """Takes a stack of matrices, which must have this shape, for the `parts` that its rows hold in turn."""
        self._check_shape(name, shape)
        del self.shapes[name]
        whole = self._places.pop(name)
        size, rows = whole.size // len(parts), shape[0] * shape[1] // len(parts)
        for number, part in enumerate(parts):
            self._add(part, (rows, shape[2]), whole._replace(offset=whole.offset + number * size, size=size))

    def check(self, expected: Mapping[str, tuple[int, ...]], ignore: Collection[str]) -> None:
        """Refuses a checkpoint that does not match its config, before any weight is read."""
        for problem, names in (
            ("lacks tensors that its config calls for", expected.keys() - self.shapes.keys()),
            ("holds tensors that its config does not explain", self.shapes.keys() - expected.keys() - set(ignore)),
        ):
            if names:
                raise UserError(f"{self._folder} {problem}: {_some(names)}.")
        for name, shape in expected.items():
            self._check_shape(name, shape)
            if (dtype := self._places[name].dtype) not in DTYPES:
                raise UserError(f"{self._folder}: {name} has type {dtype}. Supported: {', '.join(DTYPES)}.")

    def _check_shape(self, name: str, shape: tuple[int, ...]) -> None:
        if self.shapes[name] != shape:
            raise UserError(f"{self._folder}: {name} has shape {self.shapes[name]}, but the config gives {shape}.")

    def read(self, name: str) -> np.ndarray:
        return np.frombuffer(self.read_bytes(name), DTYPES[self._places[name].dtype]).reshape(self.shapes[name])

    def read_bytes(self, name: str) -> bytes:
        advance()
        place = self._places[name]
        with place.path.open("rb") as file:
            file.seek(place.offset)
            return file.read(place.size)


def refuse_adapter(folder: epath.Path) -> None:
    if found := [name for name in ADAPTER_FILES if (folder / name).exists()]:
        raise UserError(
            f"{folder} holds a PEFT adapter ({', '.join(found)}), which jaxplay does not apply. Merge it into a new "
            "folder with PEFT's merge_and_unload, or move it away to use the base model alone."
        )


def _weight_files(folder: epath.Path) -> set[str]:
    return {path.name for path in folder.iterdir() if WEIGHTS.fullmatch(path.name)}


def _some(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def write_tensors(folder: epath.Path, stem: str, tensors: Mapping[str, np.ndarray], dtype: DTypeLike) -> None:
    """One file, or several with an index. Only one file's tensors are copied at a time."""
    shards = split_state_dict_into_shards_factory(
        dict(tensors),
        get_storage_size=lambda tensor: tensor.size * np.dtype(dtype).itemsize,
        filename_pattern=stem + "{suffix}.safetensors",
        max_shard_size=FILE_BYTES if stem == "model" else sys.maxsize,  # PEFT reads only one file.
    )
    folder.mkdir(parents=True, exist_ok=True)
    files, index = shards.tensor_to_filename, folder / f"{stem}.safetensors.index.json"
    for file, names in shards.filename_to_tensors.items():
        arrays = {name: np.ascontiguousarray(tensors[name], dtype) for name in names}
        (folder / file).write_bytes(safetensors.numpy.save(arrays, {"format": "pt"}))
    if shards.is_sharded:
        index.write_text(json.dumps({"metadata": shards.metadata, "weight_map": files}, indent=2))
    elif index.exists():  # An earlier checkpoint's index would lead loaders to its weights.
        LiteralPath(index).unlink()
    for stale in _weight_files(folder) - set(files.values()) if stem == "model" else ():
        LiteralPath(folder, stale).unlink()
