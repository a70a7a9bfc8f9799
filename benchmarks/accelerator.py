"""Checks and times whatever devices JAX finds, on random weights and with no download. Prints JSON lines.

Run: python benchmarks/accelerator.py [--model Qwen/Qwen3-8B] [--layers 0], on every host
     python benchmarks/accelerator.py --small
     python benchmarks/accelerator.py --emulate v6e-4

It runs the checks of `jaxplay doctor --smoke`, and then the same two rounds on a model of a preset's shape. The exit
status is 1 if a check fails.
"""

import argparse
import json
import random
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxplay.devices import hosts
from jaxplay.devices.emulation import emulate
from jaxplay.devices.platforms import least_seconds, on_cpu, peak_flops
from jaxplay.devices.tpus import Hardware, Slice, chip_of
from jaxplay.doctor import program_checks, run_checks
from jaxplay.doctor.smoke import TINY, Trial
from jaxplay.episodes import Episode
from jaxplay.errors import UserError
from jaxplay.models import Transformer
from jaxplay.models.shapes import SHAPES
from jaxplay.models.transformer import parameter_name
from jaxplay.runtime.planning import this_hardware
from jaxplay.runtime.samplers import SamplerPool
from jaxplay.runtime.settings import Source

LORA_RANK = 32


class TimedTrial(Trial):
    """Times prefill and decoding apart."""

    def with_layers(self, layers: int) -> "TimedTrial":
        """Or with all the model's, if it has fewer."""
        windowed = self.model.windowed[:layers]
        return replace(self, model=replace(self.model, layers=len(windowed), windowed=windowed))

    async def _play(self, samplers: SamplerPool, rng: random.Random) -> tuple[list[Episode], dict[str, float]]:
        """A first request for one token leaves each prompt in the prefix cache, so that decoding is timed alone."""
        plan, prompts, started = samplers.plan, self.prompts(samplers, rng), time.perf_counter()
        await self.generate(samplers, prompts, 1, rng)
        usage, prefilled = samplers.load(Source())[0].usage, time.perf_counter()
        steps_before = usage.decode_steps
        episodes = await self.generate(samplers, prompts, self.reply_tokens, rng)
        decoding = time.perf_counter() - prefilled
        read = self.bytes_read(usage.decode_steps - steps_before, len(prompts), plan.backend.dtype) if prompts else 0
        return episodes, {
            "prefill_tokens_per_s": plan.episodes_at_once * self.prompt_tokens / (prefilled - started),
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


def peak_bandwidth() -> float:
    """Of one device's memory, in bytes a second: the published metric for a TPU, and otherwise a large read's rate."""
    if chip := chip_of(jax.local_devices()[0].device_kind):
        return chip.bandwidth
    x = jnp.ones((2**14 if on_cpu() else 2**17, 2**12), np.float32)  # Far larger than any cache.
    return x.nbytes / least_seconds(lambda x: x.sum(axis=1), x)


def fitted(trial: TimedTrial, hardware: Hardware) -> TimedTrial:
    """Trains every weight if there is room, then adapters, then adapters on ever fewer layers."""
    if not trial.plan(hardware).tight:
        return trial
    for layers in range(trial.model.layers, 0, -1):
        if not (smaller := replace(trial.with_layers(layers), lora_rank=LORA_RANK)).plan(hardware).tight:
            return smaller
    raise UserError("Not even one layer fits these devices. Take a smaller --model, or lower --context.")


def measure(hardware: Hardware, name: str, large: Trial | None) -> Iterator[dict[str, Any]]:
    backend, flops, bandwidth = TINY.plan(hardware).backend, peak_flops(), peak_bandwidth()
    peaks = {"peak_flops": flops, "peak_bytes_per_s": bandwidth}
    yield {"check": "devices", "devices": hardware.devices, "jax": jax.__version__, **vars(backend), **peaks}
    yield from (finding._asdict() for finding in run_checks(program_checks(hardware)))
    tiny: Trial = TimedTrial(**vars(TINY))
    for model, trial in ({"tiny": tiny} | ({name: large} if large else {})).items():
        plan = trial.plan(hardware)
        sizes = {
            "layers": trial.model.layers,
            "layers_in_full": SHAPES.get(model, trial.model).layers,
            "lora_rank": trial.lora_rank,
            "episodes": plan.episodes_at_once,
            "prompt_tokens": trial.prompt_tokens,
            "reply_tokens": trial.reply_tokens,
        }
        yield {"check": "plan", "model": model, **sizes, "kernels": plan.kernels, **plan.choices}
        agreement, speed = trial.run(hardware)
        yield {"check": "sampler against learner", "model": model, "ok": agreement.ok, **agreement._asdict()}
        if trial is (large or tiny):
            speed["decode_bandwidth_share"] = speed["decode_bytes_per_device_s"] / bandwidth
            yield {"check": "speed", "model": model} | {key: float(f"{value:.4g}") for key, value in speed.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", choices=SHAPES, default="Qwen/Qwen3-4B", metavar="NAME", help="one of %(choices)s")
    parser.add_argument("--layers", type=int, default=12, help="at most; 0 takes all, and compiles for longer")
    parser.add_argument("--sequences", type=int, default=64, help="that each engine decodes together")
    parser.add_argument("--context", type=int, default=2048, help="tokens an episode; a quarter, up to 512, is sampled")
    parser.add_argument("--small", action="store_true", help="time only the tiny model, as a CPU can")
    parser.add_argument("--emulate", metavar="TPU", help="run --small as this slice would, on simulated CPU devices")
    args = parser.parse_args()
    if args.layers < 0 or args.sequences < 2 or args.context < 4:
        parser.error("--layers must be at least 0, --sequences at least 2 and --context at least 4.")
    if not args.emulate:
        hosts.join()
    hardware, large = emulate(Slice.parse(args.emulate)) if args.emulate else this_hardware(), None
    if not (args.small or args.emulate):
        if hardware.platform == "cpu":
            raise UserError("JAX finds no accelerator. Install the tpu or cuda extra, or pass --small for a CPU.")
        model, reply = SHAPES[args.model], min(512, args.context // 4)
        whole = TimedTrial(model, args.sequences, args.context - reply, reply)
        large = fitted(whole.with_layers(args.layers or model.layers), hardware)
    device, ok = f"cpu, emulating {args.emulate}" if args.emulate else hardware.kind, True
    for line in measure(hardware, args.model, large):
        print(json.dumps({"measured_on": device} | line), flush=True)
        ok &= line.get("ok", True)
    return int(not ok)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except UserError as error:
        sys.exit(str(error))
