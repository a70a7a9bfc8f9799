"""What a TPU's work is modelled to cost, in seconds. None of it has been checked on a TPU.

The sources of the constants:
    [docs]: Google's data sheets and on-demand list prices.
    [book]: "How to Scale Your Model" (jax-ml/scaling-book).
    [fit]: fitted to sglang-jax's published timings of Qwen3 on a v6e-4.
    [measured]: on a CPU, in docs/results.md.
    [guess]: an assumption.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxplay.devices.tpus import CHIPS, Slice
from jaxplay.models import ModelConfig


class Rates(NamedTuple):
    dollars: float  # For a chip and an hour. [docs]
    link: float  # Bytes a second that a chip sends in a collective, over two links. [book]
    matmul: float  # The share of the peak FLOPs that products with weights reach. [fit] on v6e, else [guess]
    attention: float  # The same for attention.


RATES = {
    "v5e": Rates(1.20, 1e11, 0.70, 0.28),
    "v5p": Rates(4.20, 2e11, 0.70, 0.28),
    "v6e": Rates(2.70, 2e11, 0.55, 0.14),
}
WEIGHT_READ, POOL_READ = 0.73, 0.40  # The shares of the memory's bandwidth that these reach. [fit]
LAYER = 20e-6  # A layer's small kernels [fit], and three times this with experts [guess].
ALL_REDUCE = 10e-6  # A tiny one among four chips. [guess], within the fitted 40 microseconds a layer
DRAW_PASSES = 4  # Over the logits, each with a collective.
CALL, CALL_PER_SEQUENCE, AGREEMENT = 0.5e-3, 30e-6, 1e-3  # The host's time. [guess], [measured], [guess]
SANDBOX_START, SANDBOX_STEP, VALIDATION = 7.6e-3, 1e-3, 1.0  # [measured], [guess], [guess]
SWAP, UPDATE = 0.5, 0.5  # The fixed parts of these. [guess]
MEETING, GATHERED_TOKEN = 0.1, 16 / 1e8  # Episodes go to every host, at 16 bytes a token and 100 MB/s. [guess]


@dataclass(frozen=True)
class Costs:
    model: ModelConfig
    size: Slice
    tensor: int  # Chips of one replica.

    def step(self, tokens: Any, keys: Any, pairs: Any, drawn: bool) -> Any:
        """A forward step, or an array of them. `tokens` includes padding, and `pairs` are of a query and a key."""
        model, chip, rates = self.model, CHIPS[self.size.generation], RATES[self.size.generation]
        matmul, read = self.tensor * chip.flops * rates.matmul, self.tensor * chip.bandwidth * WEIGHT_READ
        experts, active = model.experts or 1, model.active_experts or 1
        touched = experts * (1 - (1 - active / experts) ** tokens)
        repeated = 2 * max(0, self.tensor - model.kv_heads) * model.head_dim * model.width * model.layers
        held, used = (self._layer_weights(count) + repeated for count in (touched, active))
        seconds = 2 * max(held / read, tokens * used / matmul)
        seconds += model.layers * (LAYER * (3 if model.experts else 1) + 2 * self._all_reduce(2 * tokens * model.width))
        if drawn:
            seconds += 2 * model.vocab_size * model.width * max(1 / read, tokens / matmul)
            seconds += DRAW_PASSES * (4 * tokens * model.vocab_size / read + self._all_reduce(4 * tokens))
        key_bytes = 4 * model.layers * model.head_dim * model.kv_heads_on_one_of(self.tensor)
        return seconds + np.maximum(
            self._attention(pairs) / self.tensor, keys * key_bytes / (chip.bandwidth * POOL_READ)
        )

    @property
    def swap(self) -> float:
        """New weights and an empty pool."""
        return SWAP + 2 * self._weights / self.tensor / RATES[self.size.generation].link

    def between_replicas(self, steps: int, entries: int) -> float:
        """In one dispatch of one program: each step's three branches are agreed, and then the n-grams are shared."""
        replicas = self.size.chips // self.tensor
        return 3 * steps * self._all_reduce(4, replicas) + self._all_reduce(4 * entries, replicas)

    def update(self, tokens: int, pairs: float, targets: int, passes: int) -> float:
        """`passes` is 3, and one more each for recomputed layers and for a reference model."""
        model, chip, rates = self.model, CHIPS[self.size.generation], RATES[self.size.generation]
        weights = tokens * self._layer_weights(model.active_experts or 1) + targets * model.vocab_size * model.width
        each_pass = 2 * weights / (chip.flops * rates.matmul) + self._attention(pairs)
        return UPDATE + passes * each_pass / self.size.chips + 6 * self._weights / rates.link

    def gather(self, tokens: int) -> float:
        hardware = self.size.hardware
        return MEETING + tokens * GATHERED_TOKEN if hardware.devices > hardware.devices_per_host else 0.0

    def _attention(self, pairs: Any) -> Any:
        """On one chip."""
        model, generation = self.model, self.size.generation
        return (
            4
            * pairs
            * model.layers
            * model.heads
            * model.head_dim
            / (CHIPS[generation].flops * RATES[generation].attention)
        )

    def _all_reduce(self, size: float, chips: int = 0) -> float:
        """Its latency grows with the side of the square of chips [guess]."""
        chips, link = chips or self.tensor, RATES[self.size.generation].link
        return ALL_REDUCE * (0.2 + 0.4 * chips**0.5) + 2 * size * (1 - 1 / chips) / link if chips > 1 else 0.0

    def _layer_weights(self, experts: float) -> float:
        model = self.model
        attention = 2 * (model.heads + model.kv_heads) * model.head_dim
        return model.layers * model.width * (attention + 3 * model.mlp_width * experts)

    @property
    def _weights(self) -> float:
        model = self.model
        return self._layer_weights(model.experts or 1) + (1 if model.tied else 2) * model.vocab_size * model.width
