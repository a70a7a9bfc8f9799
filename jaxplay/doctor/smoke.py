"""Two rounds of sampling and updating with random weights, through the policy that training uses."""

import asyncio
import random
import tempfile

import jax

from jaxplay import hosts
from jaxplay.episodes import Episode, Group, Segment
from jaxplay.mesh import make_mesh
from jaxplay.models import ModelConfig, initialize, save_model
from jaxplay.platforms import on_cpu
from jaxplay.policy import Policy
from jaxplay.sampling import Engine, SamplerConfig, Sampling
from jaxplay.settings import SHARED, ModelSettings, Settings
from jaxplay.text import train_tokenizer

MOST_GAP = 0.05  # Between the sampler's and the learner's log-probs. bfloat16 alone should stay well below.


def smoke_test() -> tuple[bool, str]:
    """Whether sampler and learner agree, and the speed of the second round."""
    width, layers, sequences, tokens = (64, 2, 2, 32) if on_cpu() else (2048, 8, 32, 512)
    shape = {"model_type": "qwen3", "vocab_size": 512, "hidden_size": width, "intermediate_size": 4 * width}
    shape |= {"num_hidden_layers": layers, "num_attention_heads": max(4, width // 128), "num_key_value_heads": 4}
    with tempfile.TemporaryDirectory() as folder:
        train_tokenizer(["a smoke test"], folder, vocab_size=300)
        one = make_mesh(devices=jax.local_devices()[:1])
        save_model(initialize(ModelConfig.from_huggingface(shape), 0, one), shape, folder)
        sampler = SamplerConfig(2 * tokens, sequences, prefill_tokens=tokens, decode_steps=32)
        policy = Policy(Settings(model=ModelSettings(folder), sampler=sampler))
    rng = random.Random(jax.process_index())

    async def play(engine: Engine) -> Episode:
        prompt, segment = rng.choices(range(engine.vocab_size), k=tokens), Segment([], [], [])
        reply = await engine.generate(prompt, Sampling(tokens, stop_ids=()), rng.getrandbits(32))
        segment.extend(prompt, reply.tokens, reply.logprobs)
        return Episode([segment], rng.random(), version=policy.roles.step)

    async def play_all() -> list[Episode]:
        return await asyncio.gather(*(play(engine) for engine in policy.engines for _ in range(sequences)))

    for _ in range(2):
        with policy.sampling(SHARED):
            groups = hosts.gather(Group("agent", asyncio.run(play_all())))
        figures = policy.update(groups)
    return figures["logprob_gap"] < MOST_GAP and not figures["skipped_steps"], (
        f"{layers} layers of width {width}: sampled {figures['time/sampled_tokens_per_s']:,.0f} tokens/s "
        f"(MFU {figures['time/sampling_mfu']:.1%}), trained {figures['time/trained_tokens_per_s']:,.0f} tokens/s "
        f"(MFU {figures['time/update_mfu']:.1%}), log-prob gap {figures['logprob_gap']:.1e}"
    )
