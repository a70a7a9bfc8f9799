"""Reads and writes Hugging Face checkpoints. Only JSON and safetensors are opened, so no remote code can run."""

import json
import logging
import operator
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import huggingface_hub
import jax
import numpy as np
from etils import epath
from huggingface_hub.errors import RepositoryNotFoundError
from jax.sharding import Mesh, NamedSharding
from jax.typing import DTypeLike

from jaxplay.devices.mesh import shardings
from jaxplay.errors import PassingError, UserError
from jaxplay.folders import files_under
from jaxplay.models.config import FULL, WINDOWED, ModelConfig
from jaxplay.models.families import FAMILIES, text_config, text_name
from jaxplay.models.lora import Adapter
from jaxplay.models.rope import Rope
from jaxplay.models.shapes import SHAPES
from jaxplay.models.tensor_files import ADAPTER_FILES, TensorFiles, refuse_adapter, write_tensors
from jaxplay.models.transformer import Transformer, parameter_name
from jaxplay.progress import advancing_bar

HUB_FILES = ("*.json", "*.jinja", "tokenizer.model", "model*.safetensors")
HEAD, EMBEDDING = "lm_head.weight", "model.embed_tokens.weight"
READ_AHEAD_VALUES = 2**25  # Small tensors are read together, up to this size.

_logger = logging.getLogger(__name__)


def find_model(name: str, files: Sequence[str] = HUB_FILES) -> epath.Path:
    """The folder of a model: `name` itself, or else its download from the hub."""
    if not name:
        raise UserError("No model is named. Give a Hugging Face name or a folder.")
    if epath.Path(name).is_dir():
        return epath.Path(name)
    if name.startswith(("/", ".", "~", "gs://")) or name.count("/") != 1 or epath.Path(name).parent.is_dir():
        raise UserError(f"There is no model folder at {name}. A Hugging Face name looks like Qwen/Qwen3-8B.")
    nested = ["*/*.json", "*/*.safetensors"]  # Of a subfolder's files, only named chat templates belong to the model.
    try:
        return epath.Path(
            huggingface_hub.snapshot_download(
                name, allow_patterns=list(files), ignore_patterns=nested, tqdm_class=advancing_bar()
            )
        )
    except Exception as error:  # The hub's client raises its own errors and those of its HTTP library.
        cause = str(error).strip().partition("\n")[0]
        kind = UserError if isinstance(error, RepositoryNotFoundError) else PassingError
        raise kind(f"{name} is not a folder, and the Hugging Face hub did not give it: {cause}") from error


def find_config(name: str) -> ModelConfig:
    """With no weights, and for the papers' models with no network."""
    return SHAPES.get(name) or read_config(find_model(name, ["config.json"]))


def read_config(folder: epath.PathLike) -> ModelConfig:
    path = epath.Path(folder) / "config.json"
    if not path.exists():
        refuse_adapter(path.parent)
        raise UserError(f"{folder} is not a Hugging Face checkpoint: it has no config.json.")
    try:
        return ModelConfig.from_huggingface(json.loads(path.read_bytes()))
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(f"{path}: {error}") from error


def load_model(folder: epath.PathLike, mesh: Mesh, dtype: DTypeLike = np.float32) -> Transformer:
    """Reads tensor by tensor into this host's shards."""
    config = read_config(folder)
    config.check_tensor_shards(mesh.shape["tensor"])
    abstract, files = Transformer(config), _open_weights(epath.Path(folder), config)

    def read(path: Sequence[Any], leaf: jax.ShapeDtypeStruct, sharding: NamedSharding) -> jax.Array:
        devices = sharding.addressable_devices_indices_map(leaf.shape)
        indices: dict[str, Any] = {str(index): index for index in devices.values()}
        shards = {key: np.empty(sharding.shard_shape(leaf.shape), dtype) for key in indices}

        def fill(at: tuple[int, ...], name: str) -> None:
            tensor = None
            for key, index in indices.items():
                spans = [range(size)[part] for size, part in zip(leaf.shape, index[: len(at)], strict=False)]
                if all(map(operator.contains, spans, at)):  # Another shard may hold this expert.
                    tensor = files.read(name) if tensor is None else tensor
                    shards[key][tuple(map(range.index, spans, at))] = tensor[index[len(at) :]]

        tensors = _tensors(parameter_name(path), leaf.shape)
        # A bucket answers slowly, and there may be thousands of small experts.
        with ThreadPoolExecutor(min(16, max(1, READ_AHEAD_VALUES * len(tensors) // leaf.size))) as pool:
            list(pool.map(fill, tensors, tensors.values()))
        arrays = [jax.device_put(shards[str(index)], device) for device, index in devices.items()]
        return jax.make_array_from_single_device_arrays(leaf.shape, sharding, arrays).block_until_ready()

    return jax.tree.map_with_path(read, abstract, shardings(abstract, mesh))


def _open_weights(folder: epath.Path, config: ModelConfig) -> TensorFiles:
    """Refuses a checkpoint of which anything would be left out unsaid."""
    files = TensorFiles(folder, text_name)
    for adapter in sorted({path.parent for path in files_under(folder) if path.name in ADAPTER_FILES}):
        _logger.warning("The PEFT adapter in %s is not applied. To use it, merge it into a new folder.", adapter)
    _split_experts(files, config)
    expected = {name: leaf.shape[len(at) :] for name, leaf, at in all_tensors(Transformer(config))}
    if head_is_spare := config.tied and HEAD in files.shapes:
        expected[HEAD] = expected[EMBEDDING]
    spare = {name for name in files.shapes if name.endswith("rotary_emb.inv_freq")}  # Old checkpoints have these.
    for prefix, part in FAMILIES[config.family].skipped.items():
        if skipped := {name for name in files.shapes if name.startswith(prefix)}:
            _logger.info("Leaving out the checkpoint's %s (%d tensors under %s).", part, len(skipped), prefix)
            spare |= skipped
    files.check(expected, ignore=spare)
    if head_is_spare and not np.array_equal(files.read(HEAD), files.read(EMBEDDING)):
        raise UserError(
            f"{folder}: tie_word_embeddings is true, but {HEAD} differs from the embedding. To use that head, set "
            "tie_word_embeddings to false in config.json. To use the embedding, save the model without it."
        )
    return files


def _split_experts(files: TensorFiles, config: ModelConfig) -> None:
    """transformers 5 stacks a layer's experts, and has each one's gate above its up projection."""
    for fused, parts, shape in (
        ("gate_up_proj", ("gate_proj", "up_proj"), (config.experts, 2 * config.mlp_width, config.width)),
        ("down_proj", ("down_proj",), (config.experts, config.width, config.mlp_width)),
    ):
        for name in [name for name in files.shapes if name.endswith(f".mlp.experts.{fused}")]:
            stem = name.removesuffix(fused)
            files.split(name, shape, [f"{stem}{i}.{part}.weight" for i in range(config.experts) for part in parts])


def save_model(
    model: Transformer, raw_config: Mapping[str, Any], folder: epath.PathLike, dtype: DTypeLike = np.float32
) -> None:
    """Writes the weights, and last `raw_config` as `config.json`."""
    tensors = {name: leaf[at] for name, leaf, at in all_tensors(jax.device_get(model))}
    write_tensors(epath.Path(folder), "model", tensors, dtype)
    (epath.Path(folder) / "config.json").write_text(json.dumps(raw_config, indent=2))


def save_adapter(
    adapter: Adapter,
    base_name: str | None,
    raw_config: Mapping[str, Any],
    folder: epath.Path,
    dtype: DTypeLike = np.float32,
) -> None:
    """In PEFT's format, for the starting model as transformers loads it, any vision encoder included."""
    stacked = jax.device_get({"layers": adapter})
    body = "model.language_model" if raw_config["model_type"] == "gemma3" else "model"
    tensors = {f"base_model.model.{body}{n.removeprefix('model')}": x[at] for n, x, at in all_tensors(stacked)}
    write_tensors(folder, "adapter_model", tensors, dtype)
    first = next(iter(adapter.values()))
    rank = first.lora_B.weight.shape[-1]
    config: dict[str, Any] = {"peft_type": "LORA", "task_type": "CAUSAL_LM"}
    config |= {"base_model_name_or_path": base_name, "r": rank}
    config |= {"lora_alpha": first.scale * rank, "target_modules": rf"{body}\.layers\.\d+\.({'|'.join(adapter)})"}
    (folder / "adapter_config.json").write_text(json.dumps(config, indent=2))


def portable_config(raw: Mapping[str, Any], dtype: str) -> dict[str, Any]:
    """A config for the tensors that we write, which transformers 4 and 5 read alike and with no remote code."""
    config, raw = ModelConfig.from_huggingface(raw), text_config(raw)
    dropped = ("auto_map", "num_nextn_predict_layers", "rope_parameters", "transformers_version")
    raw = {key: value for key, value in raw.items() if key not in dropped}
    if config.family == "mimo":  # Without its multi-token head, it is a Qwen2.
        raw |= {"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"]}
    if config.experts:
        raw["num_experts"] = raw.pop("num_local_experts", config.experts)
    if FAMILIES[config.family].gemma:
        raw["rope_local_base_freq"] = config.window_rope.theta
    raw |= {
        "dtype": dtype,
        "torch_dtype": dtype,
        "rope_theta": config.rope.theta,
        "rope_scaling": _scaling(config.rope),
    }
    if config.window:  # Only transformers 5 reads this, and only here can each type of layer have its own.
        ropes = {FULL: config.rope, WINDOWED: config.window_rope}
        plain = {"rope_type": "default"}
        raw["rope_parameters"] = {k: (_scaling(r) or plain) | {"rope_theta": r.theta} for k, r in ropes.items()}
    return raw


def _scaling(rope: Rope) -> dict[str, Any] | None:
    scaling: dict[str, Any] = {"rope_type": rope.kind, "factor": rope.factor}
    if rope.kind == "llama3":
        scaling |= {"low_freq_factor": rope.slow, "high_freq_factor": rope.fast}
    if rope.kind == "yarn":
        scaling |= {"beta_slow": rope.slow, "beta_fast": rope.fast, "attention_factor": rope.gain}
    if rope.trained_positions:
        scaling["original_max_position_embeddings"] = rope.trained_positions
    return None if rope.kind == "default" else scaling


def all_tensors(weights: Any) -> Iterator[tuple[str, Any, tuple[int, ...]]]:
    """Each tensor's name, its parameter, and its index in that."""
    for path, leaf in jax.tree.leaves_with_path(weights):
        yield from ((name, leaf, at) for at, name in _tensors(parameter_name(path), leaf.shape).items())


def _tensors(name: str, shape: Sequence[int]) -> dict[tuple[int, ...], str]:
    """The checkpoint's tensors that make up one parameter, by their index in it."""
    pattern = name.replace("layers.", "layers.{}.").replace("experts.", "experts.{}.")
    pattern = pattern if name.startswith("lm_head") else f"model.{pattern}"
    return {at: pattern.format(*at) for at in np.ndindex(*shape[: pattern.count("{}")])}
