"""Reads and writes Hugging Face checkpoints. Only JSON and safetensors are opened, so no remote code can run."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import huggingface_hub
import jax
import numpy as np
import safetensors.numpy
from etils import epath
from jax.sharding import Mesh, NamedSharding

from jaxplay.errors import UserError
from jaxplay.mesh import shardings
from jaxplay.models.config import ModelConfig
from jaxplay.models.tensor_files import INDEX, TensorFiles
from jaxplay.models.transformer import Transformer, parameter_name

HUB_FILES = ["*.json", "*.jinja", "tokenizer.model", "model*.safetensors"]


def find_model(name: str) -> epath.Path:
    """The folder of a model: `name` itself, or else its download from the hub."""
    if not name:
        raise UserError("No model is named. Give a Hugging Face name or a folder.")
    if epath.Path(name).is_dir():
        return epath.Path(name)
    if name.startswith(("/", ".", "~", "gs://")) or name.count("/") != 1 or epath.Path(name).parent.is_dir():
        raise UserError(f"There is no model folder at {name}. A Hugging Face name looks like Qwen/Qwen3-8B.")
    try:
        return epath.Path(huggingface_hub.snapshot_download(name, allow_patterns=HUB_FILES, ignore_patterns=["*/*"]))
    except Exception as error:  # The hub's client raises its own errors and those of its HTTP library.
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"{name} is not a folder, and the Hugging Face hub did not give it: {cause}") from error


def read_config(folder: epath.PathLike) -> ModelConfig:
    path = epath.Path(folder) / "config.json"
    if not path.exists():
        raise UserError(f"{folder} is not a Hugging Face checkpoint: it has no config.json.")
    try:
        return ModelConfig.from_huggingface(json.loads(path.read_text()))
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(f"{path}: {error}") from error


def load_model(folder: epath.PathLike, mesh: Mesh) -> Transformer:
    """Reads one tensor at a time into this host's float32 shards."""
    config = read_config(folder)
    config.check_tensor_shards(mesh.shape["tensor"])
    abstract, files = Transformer(config), TensorFiles(epath.Path(folder))
    expected: dict[str, tuple[int, ...]] = {}
    for path, leaf in jax.tree.leaves_with_path(abstract):
        expected |= {name: leaf.shape[len(at) :] for at, name in _tensors(path, config).items()}
    # A tied checkpoint may ship a copy of its embedding, and an old one its rotary frequencies.
    spare = {n for n in files.shapes if n.endswith("rotary_emb.inv_freq") or (config.tied and n == "lm_head.weight")}
    files.check(expected, ignore=spare)

    def read(path: Sequence[Any], leaf: jax.ShapeDtypeStruct, sharding: NamedSharding) -> jax.Array:
        indices = sharding.addressable_devices_indices_map(leaf.shape)
        shards = {index: np.empty(sharding.shard_shape(leaf.shape), np.float32) for index in map(str, indices.values())}
        for at, name in _tensors(path, config).items():
            tensor = files.read(name)
            for index in indices.values():
                assert index is not None
                shards[str(index)][at] = tensor[index[len(at) :]]
        arrays = [jax.device_put(shards[str(index)], device) for device, index in indices.items()]
        return jax.make_array_from_single_device_arrays(leaf.shape, sharding, arrays)

    return jax.tree.map_with_path(read, abstract, shardings(abstract, mesh))


def save_model(model: Transformer, raw_config: Mapping[str, Any], folder: epath.PathLike) -> None:
    """Writes the weights, and `raw_config` as `config.json`."""
    folder = epath.Path(folder)
    tensors: dict[str, np.ndarray] = {}
    folder.mkdir(parents=True, exist_ok=True)
    for path, leaf in jax.tree.leaves_with_path(model):
        tensors |= {name: np.asarray(leaf)[at] for at, name in _tensors(path, model.config).items()}
    (folder / "model.safetensors").write_bytes(safetensors.numpy.save(tensors, {"format": "pt"}))
    (folder / INDEX).unlink(missing_ok=True)  # An earlier checkpoint's index would lead loaders to its weights.
    (folder / "config.json").write_text(json.dumps(raw_config, indent=2))


def _tensors(path: Sequence[Any], config: ModelConfig) -> dict[tuple[int, ...], str]:
    """The checkpoint's tensors that make up one parameter, by their index in it."""
    name = parameter_name(path)
    if name.startswith("layers."):
        return {(i,): f"model.layers.{i}.{name.removeprefix('layers.')}" for i in range(config.layers)}
    return {(): name if name.startswith("lm_head") else f"model.{name}"}
