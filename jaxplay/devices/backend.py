"""How a run's programs are built for one kind of device. None of it changes a result beyond rounding."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import jax

XLA = "xla"
SPLASH, RAGGED, MEGABLOX = "splash_attention", "ragged_paged_attention", "megablox_gmm"


@dataclass(frozen=True)
class Backend:
    """The plan chooses one, and every program is given it. The default suits a CPU."""

    platform: str = "cpu"
    dtype: str = "float32"  # Of activations, the sampler's weights and the KV pool.
    training_attention: str = XLA  # Or SPLASH.
    paged_attention: str = XLA  # Or RAGGED. The layout of the KV pool goes with it.
    experts: str = XLA  # Or MEGABLOX.
    cores: int = 1  # Of one device. XLA uses them all, but a kernel must be given work for each.
    vmem_mib: int = 16  # The fast memory of a TPU's core, which bounds a kernel's blocks.
    ridge_tokens: int = 16  # In a step whose arithmetic takes as long as reading the weights: the roofline's ridge.
    active_share: float = 1.0  # Of the experts, for one token.
    interpreted: bool = False  # The kernels run on a CPU, in Pallas's interpreter.

    @property
    def shares_prompts(self) -> bool:
        """Whether a training row may hold one copy of a prompt for several episodes. Splash has no such mask."""
        return self.training_attention == XLA

    def precision(self) -> AbstractContextManager[Any]:
        """Programs are traced under this. Left alone, an accelerator rounds float32 factors to far fewer bits."""
        return jax.default_matmul_precision("highest" if self.dtype == "float32" else "default")
