"""`jaxplay export`."""

import argparse
from typing import Any


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("export", help="write a run's weights as a Hugging Face checkpoint")
    parser.add_argument("workdir", metavar="DIR", help="a run's workdir")
    parser.add_argument("--out", required=True, metavar="FOLDER", help="a new or empty folder")
    parser.add_argument("--role", metavar="R", help="needed if the roles have separate weights")
    parser.add_argument("--step", type=int, metavar="N", help="default: the newest checkpoint")
    parser.add_argument("--adapter", action="store_true", help="write a LoRA as a PEFT adapter, instead of merging it")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32", help="default: float32")
    parser.set_defaults(command=_export)


def _export(args: argparse.Namespace) -> None:
    import jax

    from jaxplay.training.exporting import export

    jax.config.update("jax_platforms", "cpu")  # A trainer may be using this host's accelerator.
    export(args.workdir, args.out, role=args.role, step=args.step, adapter=args.adapter, dtype=args.dtype)
