"""Two rounds of sampling and updating with random weights, as training opens them."""

import asyncio
import random
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from jaxplay.devices import hosts
from jaxplay.devices.tpus import Hardware
from jaxplay.doctor.random_model import write_random_model
from jaxplay.episodes import Episode, Group, Segment
from jaxplay.grpo import GrpoConfig
from jaxplay.models import ModelConfig
from jaxplay.models.shapes import shape
from jaxplay.runtime.opening import open_models
from jaxplay.runtime.planning import Plan, fit
from jaxplay.runtime.samplers import SamplerPool
from jaxplay.runtime.settings import LoraSettings, ModelSettings, Settings, Source
from jaxplay.sampling import Client, Engine, SamplerConfig, Sampling

FLOAT32_GAP = 1e-4  # The most in float32, whatever the model.

Prompt = tuple[Engine, int, list[int]]  # With the replica that is to continue it.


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
    sequences: int  # On each replica, as far as its pool holds them.
    prompt_tokens: int
    reply_tokens: int
    most_gap: float = 0.1  # In bfloat16. Rounding grows with the model, so this catches only gross faults.
    lora_rank: int = 0
    rows_per_device: int = 0
    draft_tokens: int = 0  # Random weights repeat themselves, so drafts would flatter a speed.
    is_uneven: bool = False  # Every other host then has half the work, as happens in a real round.

    def settings(self, folder: str = "") -> Settings:
        prefill_tokens = min(2048, self.sequences * self.prompt_tokens)
        context = self.prompt_tokens + self.reply_tokens
        return Settings(
            model=ModelSettings(folder),
            sampler=SamplerConfig(
                context, self.sequences, prefill_tokens=prefill_tokens, decode_steps=32, draft_tokens=self.draft_tokens
            ),
            grpo=GrpoConfig(rows_per_device=self.rows_per_device),
            lora=LoraSettings(self.lora_rank),
            cache_engines=True,
        )

    def plan(self, hardware: Hardware) -> Plan:
        return fit(self.settings(), self.model, hardware)

    def run(self, hardware: Hardware) -> tuple[Agreement, dict[str, float]]:
        """The speeds are the second round's, on all hosts. The first compiles."""
        started = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            write_random_model(self.model, Path(folder))
            weights, samplers = open_models(self.settings(folder), hardware=hardware)
        rng, gaps, skipped, ends = random.Random(jax.process_index()), [], 0, []
        for _ in range(2):
            episodes, speed = asyncio.run(self._round(samplers, rng))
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

    async def _round(self, samplers: SamplerPool, rng: random.Random) -> tuple[list[Episode], dict[str, float]]:
        async with samplers.running(Source()):
            return await self._play(samplers, rng)

    async def _play(self, samplers: SamplerPool, rng: random.Random) -> tuple[list[Episode], dict[str, float]]:
        """Also gives any speeds that it has measured."""
        share = 1 + self.is_uneven * (jax.process_index() % 2)
        return await self.generate(samplers, self.prompts(samplers, rng)[::share], self.reply_tokens // share, rng), {}

    def prompts(self, samplers: SamplerPool, rng: random.Random) -> list[Prompt]:
        owners = samplers.owners(Source())
        own = [samplers.engine(Source(), replica) for replica in range(owners.count(jax.process_index()))]
        each = own * (samplers.plan.episodes_at_once // len(owners))
        return [(engine, at, rng.choices(range(engine.vocab_size), k=self.prompt_tokens)) for engine, at in each]

    @staticmethod
    async def generate(samplers: SamplerPool, prompts: list[Prompt], tokens: int, rng: random.Random) -> list[Episode]:
        sampling, version = Sampling(tokens, top_k=20, top_p=0.95, stop_ids=()), samplers.version(Source())
        replies = await asyncio.gather(
            *(engine.generate(ids, sampling, rng.getrandbits(32), Client(replica=at)) for engine, at, ids in prompts)
        )
        episodes = [Episode([Segment([], [], [])], rng.random(), version=version) for _ in prompts]
        for episode, (*_, prompt), reply in zip(episodes, prompts, replies, strict=True):
            episode.segments[0].extend(prompt, reply.tokens, reply.logprobs)
        return episodes


# The strict test. With so few layers and tokens, bfloat16 alone gives a gap of 0.001, and one missing key 0.026.
TINY = Trial(
    shape("qwen3", 512, 128, 512, 2, 4, 2, 32768),
    2,
    20,
    20,
    most_gap=0.005,
    rows_per_device=1,
    draft_tokens=3,
    is_uneven=True,
)
HALF_BILLION = Trial(shape("qwen3", 512, 2048, 8192, 8, 16, 4, 32768), 32, prompt_tokens=512, reply_tokens=512)
