"""Times SmolLM2-135M's sampling, as `jaxplay eval` opens it, or its update. Prints one JSON line.

Run: python benchmarks/speed.py uniform|group|multiturn|update
"""

import argparse
import asyncio
import json
import platform
import resource
import statistics
import sys
import time
import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import workloads

from jaxplay.episodes import Episode, Group, Segment
from jaxplay.grpo import GrpoConfig
from jaxplay.inference import Untrained
from jaxplay.runtime.opening import open_models
from jaxplay.runtime.samplers import SamplerPool
from jaxplay.runtime.settings import SHARED, ModelSettings, Settings, Source
from jaxplay.runtime.weights import WeightStore
from jaxplay.sampling import Engine, SamplerConfig, Sampling
from jaxplay.sampling.usage import Usage

Trial = Callable[[int], tuple[int, dict[str, Any]]]  # A seed -> the tokens that count, and values to check.


async def follow(engine: Engine, script: workloads.Script, temperature: float, seed: int) -> list[list[int]]:
    context, replies = [], []
    for given, count in script.turns:
        context += given
        replies.append((await engine.generate(context, Sampling(count, temperature, stop_ids=()), seed)).tokens)
        assert len(replies[-1]) == count
        context += replies[-1]
    return replies


def sampling_trial(samplers: SamplerPool, name: str, scale: int, temperature: float) -> Trial:
    async def play(seed: int) -> tuple[int, dict[str, Any]]:
        scripts = [script for i in range(scale) for script in workloads.SAMPLING[name](seed * scale + i)]
        samplers.flush()
        engine = samplers.load(Source())[0]
        engine.usage = usage = Usage()
        replies = await asyncio.gather(*(follow(engine, s, temperature, i) for i, s in enumerate(scripts)))
        checks: dict[str, Any] = {"tokens_per_step": round(usage.sampled_tokens / usage.sequence_steps, 2)}
        checks |= {} if temperature else {"digest": zlib.crc32(json.dumps(replies).encode())}
        return sum(len(reply) for episode in replies for reply in episode), checks

    return lambda seed: asyncio.run(play(seed))


def update_trial(weights: WeightStore, scale: int) -> Trial:
    def as_group(rollouts: list[workloads.Rollout]) -> Group:
        episodes = []
        for rollout in rollouts:
            segment = Segment([], [], [])
            segment.extend(rollout.prompt, rollout.completion, [0.0] * len(rollout.completion))
            episodes.append(Episode([segment], rollout.reward))
        # Standardised as TRL does it, so that the loss and the gradient's norm can be compared with TRL's.
        return Group("agent", episodes, "center", 1 / (statistics.stdev(r.reward for r in rollouts) + 1e-4))

    def step(seed: int) -> tuple[int, dict[str, Any]]:
        groups = [as_group(group) for i in range(scale) for group in workloads.update(seed * scale + i)]
        figures = weights.update(groups)
        jax.block_until_ready(weights.model(SHARED))
        tokens = sum(len(episode.segments[0].tokens) for group in groups for episode in group.episodes)
        return tokens, {"first_loss": figures["loss"], "first_grad_norm": figures["grad_norm"]}

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=[*workloads.SAMPLING, "update"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--repeats", type=int, default=2, help="runs after the warm-up; the best counts")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the number of episodes")
    parser.add_argument("--max-context", type=int, default=512, help="also the length of a training row")
    parser.add_argument("--max-sequences", type=int, default=32)
    parser.add_argument("--greedy", action="store_true", help="adds a digest of the tokens")
    parser.add_argument("--drafts", action="store_true", help="forced lengths make replies repeat, which flatters them")
    parser.add_argument("--training", action="store_true", help="sample beside a learner, with every shape compiled")
    args = parser.parse_args()

    # The rollouts are made up, so there are no sampler log-probs to weight by.
    grpo = GrpoConfig(aggregation="token", importance_cap=0, weight_decay=0.01, adam_b2=0.999)
    sampler = SamplerConfig(max_context=args.max_context, max_sequences=args.max_sequences)
    sampler = sampler if args.drafts else replace(sampler, draft_tokens=0)
    kind = Settings if args.training or args.workload == "update" else Untrained
    weights, samplers = open_models(kind(model=ModelSettings(args.model, "float32"), sampler=sampler, grpo=grpo))
    if args.workload == "update":
        trial = update_trial(weights, args.scale)
    else:
        trial = sampling_trial(samplers, args.workload, args.scale, 0.0 if args.greedy else 1.0)
    seconds, results = [], []
    for seed in range(1 + args.repeats):
        started = time.perf_counter()
        results.append(trial(seed))
        seconds.append(time.perf_counter() - started)
    tokens, checks = results[0]
    line = {
        "workload": args.workload,
        "tokens_per_s": round(tokens / min(seconds[1:] or seconds), 1),
        "tokens": tokens,
        "wall_s": [round(s, 2) for s in seconds],
        "peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10),
        "versions": {"python": platform.python_version(), "jax": jax.__version__},
    }
    print(json.dumps(line | checks))


if __name__ == "__main__":
    main()
