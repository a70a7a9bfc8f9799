"""`jaxplay sample`."""

import argparse
import json
from typing import Any

from jaxplay.cli.common import add_model
from jaxplay.errors import UserError


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("sample", help="answer one prompt through the model's chat template")
    add_model(parser)
    parser.add_argument("--prompt", required=True, metavar="TEXT")
    parser.add_argument("--temperature", type=float, default=1.0, metavar="T", help="0 is greedy (default: 1)")
    parser.add_argument("--max-tokens", type=int, default=256, metavar="N", help="default: 256")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument("--json", action="store_true", help="print the ids and log-probs too")
    parser.set_defaults(command=_sample)


def _sample(args: argparse.Namespace) -> None:
    import asyncio

    from jaxplay.devices import hosts
    from jaxplay.inference import InferenceModel
    from jaxplay.models import read_config
    from jaxplay.runtime.settings import FROZEN, Source
    from jaxplay.sampling import Sampling
    from jaxplay.text import Conversation, Tokenizer

    hosts.join()
    sampling, model = Sampling(args.max_tokens, args.temperature), InferenceModel.find(args.model, args.role, args.step)
    positions, conversation = read_config(model.folder).max_positions, Conversation(Tokenizer.load(model.folder))
    conversation.add_user(args.prompt)
    if len(prompt := conversation.prompt()) >= positions:
        raise UserError(f"The prompt has {len(prompt):,} tokens, but the model's context is {positions:,}.")
    _, samplers = model.open(model.settings(min(len(prompt) + args.max_tokens, positions), 1))
    completion = asyncio.run(samplers.load(Source(FROZEN))[0].generate(prompt, sampling, args.seed))
    text = conversation.add_reply(completion.tokens)
    line = {"prompt_tokens": prompt, "tokens": completion.tokens, "logprobs": completion.logprobs, "text": text}
    print(json.dumps(line) if args.json else text)
