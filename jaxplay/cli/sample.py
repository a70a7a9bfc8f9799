"""`jaxplay sample`."""

import argparse
import json
from dataclasses import replace
from typing import Any

from jaxplay.errors import UserError


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("sample", help="answer one prompt through the model's chat template")
    parser.add_argument("model", metavar="MODEL", help="a Hugging Face name, a folder or a run's workdir")
    parser.add_argument("--prompt", required=True, metavar="TEXT")
    parser.add_argument("--temperature", type=float, default=1.0, metavar="T", help="0 is greedy (default: 1)")
    parser.add_argument("--max-tokens", type=int, default=256, metavar="N", help="default: 256")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument("--role", metavar="R", help="of a run whose roles have separate weights")
    parser.add_argument("--json", action="store_true", help="print the ids and log-probs too")
    parser.set_defaults(command=_sample)


def _sample(args: argparse.Namespace) -> None:
    import asyncio

    import jax

    from jaxplay.devices.mesh import make_mesh
    from jaxplay.runtime.planning import fit, this_hardware
    from jaxplay.runtime.run_weights import open_model
    from jaxplay.runtime.settings import Settings
    from jaxplay.sampling import Engine, SamplerConfig, Sampling
    from jaxplay.text import Conversation, Tokenizer

    sampling, mesh = Sampling(args.max_tokens, args.temperature), make_mesh(devices=jax.local_devices()[:1])
    model, folder = open_model(args.model, mesh, args.role)
    tokenizer, positions = Tokenizer.load(folder), model.config.max_positions
    conversation = Conversation(tokenizer)
    conversation.add_user(args.prompt)
    prompt = conversation.prompt()
    if len(prompt) >= positions:
        raise UserError(f"The prompt has {len(prompt):,} tokens, but the model's context is {positions:,}.")
    config = SamplerConfig(max_context=min(len(prompt) + args.max_tokens, positions), max_sequences=1)
    one_device = replace(this_hardware(), devices=1, devices_per_host=1)
    engine = Engine(
        model.config, tokenizer, config, mesh, fit(Settings(sampler=config), model.config, one_device).backend
    )
    engine.load(model)
    del model
    completion = asyncio.run(engine.generate(prompt, sampling, args.seed))
    text = conversation.add_reply(completion.tokens)
    line = {"prompt_tokens": prompt, "tokens": completion.tokens, "logprobs": completion.logprobs, "text": text}
    print(json.dumps(line) if args.json else text)
