"""Safetensors files. Single tensors are read by byte range, which the safetensors library cannot do on `gs://`."""

import json
import math
from collections.abc import Callable, Collection, Mapping

import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from etils import epath
from jax.typing import DTypeLike

from jaxplay.errors import UserError

INDEX = "model.safetensors.index.json"
FILE_BYTES = 2**32
DTYPES: dict[str, np.dtype] = {
    "F64": np.dtype("f8"),
    "F32": np.dtype("f4"),
    "F16": np.dtype("f2"),
    "BF16": np.dtype(jnp.bfloat16),
}


class TensorFiles:
    def __init__(self, folder: epath.Path, rename: Callable[[str], str]) -> None:
        self.shapes: dict[str, tuple[int, ...]] = {}
        self._places: dict[str, tuple[epath.Path, int, str]] = {}  # File, offset, type.
        self._folder, self._rename = folder, rename
        path = folder / INDEX
        try:
            names = json.loads(path.read_text())["weight_map"].values() if path.exists() else ["model.safetensors"]
            for name in sorted(set(names)):
                path = folder / name
                self._read_header(path)
        except FileNotFoundError:
            raise UserError(f"{path} is missing. Weights must be in the safetensors format.") from None
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{path} is damaged: {error}") from error

    def _read_header(self, path: epath.Path) -> None:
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
            self.shapes[self._rename(name)] = tuple(entry["shape"])
            self._places[self._rename(name)] = (path, start + first, entry["dtype"])

    def check(self, expected: Mapping[str, tuple[int, ...]], ignore: Collection[str]) -> None:
        """Refuses a checkpoint that does not match its config, before any weight is read."""
        for problem, names in (
            ("lacks tensors that its config calls for", expected.keys() - self.shapes.keys()),
            ("holds tensors that its config does not explain", self.shapes.keys() - expected.keys() - set(ignore)),
        ):
            if names:
                more = f" and {len(names) - 5} more" if len(names) > 5 else ""
                raise UserError(f"{self._folder} {problem}: {', '.join(sorted(names)[:5])}{more}.")
        for name, shape in expected.items():
            if self.shapes[name] != shape:
                raise UserError(f"{self._folder}: {name} has shape {self.shapes[name]}, but the config gives {shape}.")
            if (dtype := self._places[name][2]) not in DTYPES:
                raise UserError(f"{self._folder}: {name} has type {dtype}. Supported: {', '.join(DTYPES)}.")

    def read(self, name: str) -> np.ndarray:
        path, offset, code = self._places[name]
        dtype, shape = DTYPES[code], self.shapes[name]
        with path.open("rb") as file:
            file.seek(offset)
            return np.frombuffer(file.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)


def write_tensors(folder: epath.Path, stem: str, tensors: Mapping[str, np.ndarray], dtype: DTypeLike) -> None:
    """One file, or several with an index. Only one file's tensors are copied at a time."""
    sizes = {name: tensor.size * np.dtype(dtype).itemsize for name, tensor in tensors.items()}
    parts: list[list[str]] = [[]]
    room = FILE_BYTES
    for name, size in sizes.items():
        if size > room and parts[-1] and stem == "model":  # PEFT reads only one file.
            parts.append([])
            room = FILE_BYTES
        parts[-1].append(name)
        room -= size
    folder.mkdir(parents=True, exist_ok=True)
    files: dict[str, str] = {}
    index = folder / f"{stem}.safetensors.index.json"
    for number, names in enumerate(parts, 1):
        file = f"{stem}-{number:05d}-of-{len(parts):05d}.safetensors" if parts[1:] else f"{stem}.safetensors"
        arrays = {name: np.ascontiguousarray(tensors[name], dtype) for name in names}
        (folder / file).write_bytes(safetensors.numpy.save(arrays, {"format": "pt"}))
        files |= dict.fromkeys(names, file)
    if parts[1:]:
        index.write_text(json.dumps({"metadata": {"total_size": sum(sizes.values())}, "weight_map": files}, indent=2))
    elif index.exists():  # An earlier checkpoint's index would lead loaders to its weights.
        index.unlink()
