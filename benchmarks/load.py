"""Measures the host's side of a SPADE-shaped load with a tiny model: the figures that carry over to any device.

Run: python benchmarks/load.py
"""

import asyncio
import gc
import json
import random
import statistics
import tempfile
from pathlib import Path

import numpy as np
import workloads

from jaxplay.devices.backend import Backend
from jaxplay.devices.mesh import make_mesh
from jaxplay.episodes import Segment
from jaxplay.grpo.packing import Sample, pack
from jaxplay.models import ModelConfig, find_model, initialize
from jaxplay.runtime.metrics import compile_counts
from jaxplay.sampling import Chat, Engine, SamplerConfig, Sampling
from jaxplay.sampling.engine import warm_up
from jaxplay.text import Conversation, Tokenizer, train_tokenizer

CONTEXT, GAMES, MAX_TURNS = 32768, 24, 25
SHAPE = {"model_type": "llama", "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": CONTEXT}


def tiny_engine(tokenizer: Tokenizer, sequences: int) -> Engine:
    shape, mesh = ModelConfig.from_huggingface(SHAPE | HEADS | {"vocab_size": tokenizer.vocab_size}), make_mesh()
    config = SamplerConfig(CONTEXT, sequences, num_pages=2**14, prefill_tokens=2048, draft_tokens=0)
    engine = Engine(shape, tokenizer, config, mesh, Backend())
    engine.load(initialize(shape, 0, mesh))
    warm_up([engine])
    gc.freeze()  # As training does.
    return engine


async def play(engine: Engine, prompt: list[int], turns: int, observed: int, seed: int) -> Segment:
    """Replies end on a stop id, so the engine cannot foresee their lengths. Fewer stop ids make longer replies."""
    rng, segment, given = random.Random(seed), Segment([], [], []), prompt
    for turn in range(turns):
        sampling = Sampling(2048, stop_ids=tuple(range(rng.choice((1, 2, 2, 4, 4, 8)))))
        reply = await engine.generate(segment.tokens + given, sampling, seed * MAX_TURNS + turn)
        if not reply.tokens:
            break
        segment.extend(given, reply.tokens, reply.logprobs)
        given = rng.choices(range(engine.vocab_size), k=observed)
        await asyncio.sleep(0.001)  # The environment's step.
    return segment


async def spade_load(engine: Engine) -> dict[str, object]:
    """24 games of 8 plays, on fewer slots than episodes, so that requests wait."""
    rng, compiles = random.Random(0), compile_counts()["compiles"]
    system = rng.choices(range(engine.vocab_size), k=100)
    prompts = [system + rng.choices(range(engine.vocab_size), k=n) for n in workloads.long_tailed(GAMES, 300, 2000)]
    turns = workloads.long_tailed(GAMES * workloads.GROUP, 7, MAX_TURNS)
    observed = [1400 if n == MAX_TURNS and i % 2 else rng.randint(30, 300) for i, n in enumerate(turns)]
    plays = [play(engine, prompts[i // workloads.GROUP], n, observed[i], i) for i, n in enumerate(turns)]
    segments = await asyncio.gather(*plays)
    distinct = sum(s.mask.count(False) for s in segments) - (workloads.GROUP - 1) * sum(map(len, prompts))
    distinct -= (GAMES - 1) * len(system)
    samples, row_use = [Sample(segment, 1.0) for segment in segments], {}
    for rows in (1, 4, 8):
        used = np.hstack([batch.segments > 0 for batch in pack(samples, CONTEXT, rows)])
        row_use[f"{rows} a microbatch"] = round(float(used.mean()), 3)
    return {
        "episodes": len(segments),
        "longest_context": max(len(segment.tokens) for segment in segments),
        "sampled_tokens": engine.usage.sampled_tokens,
        "slot_use": round(engine.usage.metrics()["sampler/slot_use"], 3),
        "prefilled_over_distinct": round(engine.usage.prefilled_tokens / distinct, 3),
        "row_use": row_use,
        "compiles_after_warm_up": compile_counts()["compiles"] - compiles,
    }


async def scheduling(engine: Engine) -> dict[str, object]:
    """Measured only while every slot is taken: the queue is cancelled once it runs short."""
    rng = random.Random(0)
    prompts = [rng.choices(range(engine.vocab_size), k=400) for _ in range(GAMES)]
    plays = [asyncio.ensure_future(play(engine, prompts[i % GAMES], MAX_TURNS, 100, i)) for i in range(384)]
    while engine.usage.decode_steps < 1000:
        await asyncio.sleep(0.05)
    figures = engine.usage.metrics()
    for task in plays:
        task.cancel()
    return {
        "host_ms_per_decode_step_at_256": round(figures["time/host_ms_per_decode_step"], 3),
        "host_overlap": round(figures["time/host_overlap"], 3),
    }


async def long_turns(engine: Engine) -> dict[str, object]:
    """SmolLM2's own tokenizer and template, on a conversation that grows to 30,000 tokens."""
    rng, usage, milliseconds = random.Random(0), engine.usage, []
    words = Path(__file__).read_text().split()

    def text() -> str:
        return engine.tokenizer.decode(engine.tokenizer.encode(" ".join(rng.choices(words, k=1300)))[:1250])

    chat = Chat(Conversation(engine.tokenizer), lambda prompt, *_: engine.generate(prompt, Sampling(8)), 1.0, 0, usage)
    for _ in range(MAX_TURNS):
        before = usage.turn_seconds
        await chat.reply(text())
        milliseconds.append(1e3 * (usage.turn_seconds - before))
    return {
        "context": len(chat.episode().segments[0].tokens),
        "host_ms_per_turn": round(statistics.median(milliseconds[-3:]), 2),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        tiny = train_tokenizer(["a tiny vocabulary"], folder, vocab_size=300)
    real = Tokenizer.load(find_model("HuggingFaceTB/SmolLM2-135M-Instruct"))
    for measure, tokenizer, sequences in ((spade_load, tiny, 64), (scheduling, tiny, 256), (long_turns, real, 1)):
        engine = tiny_engine(tokenizer, sequences)
        print(json.dumps(asyncio.run(measure(engine))), flush=True)


if __name__ == "__main__":
    main()
