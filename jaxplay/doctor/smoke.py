"""Two rounds of sampling and updating with random weights, as training opens them."""

import asyncio
import random
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxplay.devices import hosts
from jaxplay.devices.tpus import Hardware
from jaxplay.doctor.random_model import write_random_model
from jaxplay.episodes import Episode, Group, Segment
from jaxplay.grpo import GrpoConfig
from jaxplay.models import ModelConfig, Transformer
from jaxplay.models.transformer import parameter_name
from jaxplay.runtime.opening import open_models
from jaxplay.runtime.planning import Plan, fit
from jaxplay.runtime.samplers import SamplerPool
from jaxplay.runtime.settings import LoraSettings, ModelSettings, Settings, Source
from jaxplay.sampling import Completion, SamplerConfig, Sampling

FLOAT32_GAP = 1e-4  # The most in float32, whatever the model.


class Agreement(NamedTuple):
    logprob_gap: float  # Between the sampler's and the learner's log-probs: the mean of the worse round.
    most_gap: float
    skipped_steps: int

    @property
    def ok(self) -> bool:
        return self.logprob_gap < self.most_gap and not self.skipped_steps


@dataclass(frozen=True)
class Trial:
    model: ModelConfig
    sequences: int  # On each engine, as far as its pool holds them.
    prompt_tokens: int
    reply_tokens: int
    most_gap: float = 0.1  # In bfloat16. Rounding grows with the model, so this catches only gross faults.
    lora_rank: int = 0
    rows_per_device: int = 0

    def settings(self, folder: str = "") -> Settings:
        prefill_tokens = min(2048, self.sequences * self.prompt_tokens)
        context = self.prompt_tokens + self.reply_tokens
        return Settings(
            model=ModelSettings(folder),
            sampler=SamplerConfig(context, self.sequences, prefill_tokens=prefill_tokens, decode_steps=32),
            grpo=GrpoConfig(rows_per_device=self.rows_per_device),
            lora=LoraSettings(self.lora_rank),
        )

    def plan(self, hardware: Hardware) -> Plan:
        return fit(self.settings(), self.model, hardware)

    def with_layers(self, layers: int) -> "Trial":
        """Or with all the model's, if it has fewer."""
        windowed = self.model.windowed[:layers]
        return replace(self, model=replace(self.model, layers=len(windowed), windowed=windowed))

    def run(self, hardware: Hardware) -> tuple[Agreement, dict[str, float]]:
        """The speeds are the second round's, on all hosts. The first compiles."""
        started = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            write_random_model(self.model, Path(folder))
            weights, samplers = open_models(self.settings(folder), hardware=hardware)
        rng, gaps, skipped, ends = random.Random(jax.process_index()), [], 0, []
        for _ in range(2):
            with samplers.holding(Source()):
                episodes, speed = asyncio.run(self._play(samplers, rng))
            samplers.unload()
            metrics = samplers.take_metrics() | weights.update(hosts.gather(Group("agent", episodes)))
            gaps.append(metrics["logprob_gap"])
            skipped += int(metrics["skipped_steps"])
            ends.append(time.perf_counter())
        for name in ("sampled_tokens_per_s", "sampling_mfu", "trained_tokens_per_s", "update_mfu"):
            speed[name] = metrics[f"time/{name}"]
        speed |= {"start_and_first_round_s": ends[0] - started, "second_round_s": ends[1] - ends[0]}
        most_gap = FLOAT32_GAP if samplers.plan.backend.dtype == "float32" else self.most_gap
        return Agreement(float(np.max(gaps)), most_gap, skipped), speed

    async def _play(self, samplers: SamplerPool, rng: random.Random) -> tuple[list[Episode], dict[str, float]]:
        """A first request for one token leaves each prompt in the prefix cache, so that decoding is timed alone."""
        plan, own = samplers.plan, samplers.engines(Source())
        engines, usage = own * (plan.episodes_at_once // jax.process_count() // len(own)), own[0].usage
        prompts = [rng.choices(range(engine.vocab_size), k=self.prompt_tokens) for engine in engines]

        async def generate(tokens: int) -> tuple[list[Completion], float]:
            sampling, started = Sampling(tokens, top_k=20, top_p=0.95, stop_ids=()), time.perf_counter()
            requests = (e.generate(p, sampling, rng.getrandbits(32)) for e, p in zip(engines, prompts, strict=True))
            return await asyncio.gather(*requests), time.perf_counter() - started

        _, prefilling = await generate(1)
        steps_before = usage.decode_steps
        replies, decoding = await generate(self.reply_tokens)
        read = self.bytes_read(usage.decode_steps - steps_before, len(prompts), plan.backend.dtype)
        episodes = [Episode([Segment([], [], [])], rng.random(), version=samplers.version) for _ in prompts]
        for episode, prompt, reply in zip(episodes, prompts, replies, strict=True):
            episode.segments[0].extend(prompt, reply.tokens, reply.logprobs)
        return episodes, {
            "prefill_tokens_per_s": plan.episodes_at_once * self.prompt_tokens / prefilling,
            "decode_tokens_per_s": plan.episodes_at_once * self.reply_tokens / decoding,
            "decode_bytes_per_device_s": read / decoding / jax.local_device_count(),
        }

    def bytes_read(self, steps: int, sequences: int, dtype: str) -> float:
        """The least that decoding reads: the weights at every step, and each token's context.

        An expert counts by the chance that a step uses it, if tokens choose evenly.
        """
        model, rows = self.model, sequences * self.reply_tokens / steps
        weights = 0.0
        for path, leaf in jax.tree.leaves_with_path(Transformer(model)):
            if "experts" in (name := parameter_name(path)):
                weights += leaf.size * (1 - (1 - model.active_experts / model.experts) ** rows)
            elif model.tied or "embed_tokens" not in name:
                weights += leaf.size
        contexts = self.prompt_tokens + np.arange(self.reply_tokens)
        keys = sum(int((contexts.clip(max=model.window) if near else contexts).sum()) for near in model.windowed)
        return jnp.dtype(dtype).itemsize * (steps * weights + sequences * keys * 2 * model.kv_heads * model.head_dim)


def _shape(layers: int, width: int, heads: int, kv_heads: int) -> ModelConfig:
    raw = {"model_type": "qwen3", "vocab_size": 512, "hidden_size": width, "intermediate_size": 4 * width}
    raw |= {"num_hidden_layers": layers, "num_attention_heads": heads, "num_key_value_heads": kv_heads}
    return ModelConfig.from_huggingface(raw | {"head_dim": 128})


# The strict test. With so few layers and tokens, bfloat16 alone gives a gap of 0.001, and one missing key 0.026.
TINY = Trial(_shape(2, 128, 4, 2), sequences=2, prompt_tokens=20, reply_tokens=20, most_gap=0.005, rows_per_device=1)
HALF_BILLION = Trial(_shape(8, 2048, 16, 4), sequences=32, prompt_tokens=512, reply_tokens=512)
