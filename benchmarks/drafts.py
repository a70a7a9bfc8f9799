"""Measures tokens a step with n-gram drafts, on a model's own replies, with room for every draft as on an idle TPU.

Run: python benchmarks/drafts.py --corpus corpus.jsonl --questions gsm8k-test.jsonl
"""

import argparse
import asyncio
import json
import random
from dataclasses import replace

from jaxplay.config import load_config, validate
from jaxplay.data import open_corpus
from jaxplay.devices.backend import Backend
from jaxplay.devices.mesh import make_mesh
from jaxplay.methods.spade.briefs import brief
from jaxplay.methods.spade.settings import SpadeConfig
from jaxplay.models import find_model, load_model
from jaxplay.parts import read_questions
from jaxplay.sampling import Client, Engine, SamplerConfig, Sampling
from jaxplay.sampling.usage import Usage
from jaxplay.text import Conversation, Tokenizer, extract_program

CONFIG = SamplerConfig(max_context=4096, max_sequences=8, num_pages=1024, decode_steps=2, draft_tokens=7)


async def measure(
    engine: Engine, name: str, prompts: list[str], n: int, sampling: Sampling, system: str = ""
) -> list[str]:
    """Prints the figure for `n` replies to each prompt, and returns them."""

    async def reply(group: int, copy: int) -> str:
        conversation = Conversation(engine.tokenizer, system=system or None)
        conversation.add_user(prompts[group])
        completion = await engine.generate(conversation.prompt(), sampling, group * n + copy, Client(group=group))
        return conversation.add_reply(completion.tokens)

    engine.flush()
    engine.usage = usage = Usage()
    replies = await asyncio.gather(*(reply(group, copy) for group in range(len(prompts)) for copy in range(n)))
    line = {"replies": name, "prompts": len(prompts), "each": n, "tokens": usage.sampled_tokens}
    print(json.dumps(line | {"tokens_per_step": round(usage.sampled_tokens / usage.sequence_steps, 2)}), flush=True)
    return replies


async def measure_all(engine: Engine, corpus: str, questions: str) -> None:
    rng, paper, small = random.Random(0), SpadeConfig(), validate(load_config("spade_smollm2"))[2]
    with open_corpus(corpus) as documents:
        chosen = rng.sample(list(documents), 8)
    quizzes = [brief(document, "Trivia", [], rng, small) for document in chosen]
    programs = await measure(engine, "spade_smollm2's designer", quizzes, 1, small.designer, small.prompts.system)
    hints = [small.prompts.hint.format(code=extract_program(program)) for program in programs]
    await measure(engine, "spade_smollm2's hints", hints, 1, small.hint)
    briefs = [brief(document, paper.skills[0], [], rng, paper) for document in chosen]
    await measure(
        engine, "the full designer's", briefs, 1, replace(paper.designer, max_tokens=256), paper.prompts.system
    )
    asked = [question.text for question in rng.sample(read_questions(questions), 8)]
    for prompts, n in ((asked, 1), (asked[:3], 8)):
        await measure(engine, "questions", prompts, n, replace(paper.agent, max_tokens=256))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", required=True)
    parser.add_argument("--questions", required=True)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    args = parser.parse_args()
    folder, mesh = find_model(args.model), make_mesh()
    model = load_model(folder, mesh)
    engine = Engine(model.config, Tokenizer.load(folder), CONFIG, mesh, Backend(ridge_tokens=2**20))
    engine.load(model)
    asyncio.run(measure_all(engine, args.corpus, args.questions))


if __name__ == "__main__":
    main()
