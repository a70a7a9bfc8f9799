"""`jaxplay serve`."""

import argparse
from typing import Any

from jaxplay.cli.common import add_model, add_sampler_sizes


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("serve", help="answer OpenAI's chat and completion requests", allow_abbrev=False)
    add_model(parser)
    add_sampler_sizes(parser)
    parser.add_argument("--port", type=int, default=8000, metavar="N", help="default: 8000; 0 takes a free one")
    parser.add_argument("--host", default="127.0.0.1", metavar="ADDRESS", help="default: 127.0.0.1")
    parser.add_argument("--key-variable", default="", metavar="NAME", help="a variable that holds the key to require")
    parser.add_argument("--max-request-mib", type=int, default=16, metavar="N", help="default: 16")
    parser.add_argument("--thinking", action="store_true", help="turn the chat template's thinking on by default")
    parser.set_defaults(command=_serve)


def _serve(args: argparse.Namespace) -> None:
    from jaxplay.inference import InferenceModel
    from jaxplay.serving import ServerOptions, serve

    options = ServerOptions(args.host, args.port, args.key_variable, args.max_request_mib, args.thinking)
    subject = InferenceModel.find(args.model, args.role, args.step)
    serve(subject, subject.settings(args.max_context, args.batch_size), options)
