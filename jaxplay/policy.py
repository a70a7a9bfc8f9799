"""One set of weights with its two faces: the engine that samples from it and the learner that trains it."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.typing import DTypeLike

from jaxplay.episodes import Group
from jaxplay.grpo import Learner
from jaxplay.mesh import make_mesh
from jaxplay.models import find_model, load_model
from jaxplay.sampling import Engine
from jaxplay.settings import Settings
from jaxplay.text import Tokenizer


def compute_dtype(setting: str, mesh: Mesh) -> DTypeLike:
    if setting == "auto":
        return jnp.float32 if mesh.devices.flat[0].platform == "cpu" else jnp.bfloat16
    return jnp.dtype(setting)


class Policy:
    """Sampling and updating take turns on the same devices, so only one of them holds its buffers at a time."""

    def __init__(self, settings: Settings) -> None:
        self.folder, tensor = find_model(settings.model.name), settings.mesh.tensor
        mesh = make_mesh(tensor)
        model = load_model(self.folder, mesh)
        self.tokenizer = Tokenizer.load(self.folder)
        dtype = compute_dtype(settings.model.dtype, mesh)
        sampler_mesh = make_mesh(tensor, jax.local_devices()[:tensor])
        self.engine = Engine(model.config, self.tokenizer, settings.sampler, sampler_mesh, dtype)
        self.learner = Learner(
            model,
            dataclasses.replace(settings.grpo, row_tokens=settings.grpo.row_tokens or settings.sampler.max_context),
            mesh,
            vocab_size=self.engine.vocab_size,
            total_updates=settings.steps,
            dtype=dtype,
            load_reference=lambda: load_model(self.folder, mesh),
        )
        self._warm = False

    def prepare_to_sample(self) -> None:
        if not self.engine.loaded:
            self.engine.load(self.learner.model)
        if not self._warm:
            self.engine.warm_up()
            self._warm = True

    def update(self, groups: Sequence[Group]) -> dict[str, float]:
        self.engine.unload()
        return self.learner.update(groups)
