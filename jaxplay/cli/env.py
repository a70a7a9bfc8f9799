"""`jaxplay env check` and `jaxplay env play`."""

import argparse
import asyncio
import contextlib
import json
import sys
from collections.abc import Iterator
from typing import Any

from jaxplay.errors import UserError
from jaxplay.programs import find_flaw, read_program
from jaxplay.sandbox import Sandbox, SandboxConfig
from jaxplay.text import boxed_action


def add_commands(commands: Any) -> None:
    env = commands.add_parser("env", help="check or play a game, in the sandbox")
    subcommands = env.add_subparsers(required=True, metavar="COMMAND")
    check = subcommands.add_parser("check", help="validate programs as training does")
    check.add_argument("files", nargs="+", metavar="FILE")
    check.set_defaults(command=_check)
    play = subcommands.add_parser("play", help="play a program, by hand if no action is given")
    play.add_argument("file", metavar="FILE")
    play.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    play.add_argument(
        "--action", action="extend", nargs="+", metavar="TEXT", help="a reply as the agent would write it: '\\boxed{3}'"
    )
    play.set_defaults(command=_play)
    for parser in (check, play):
        parser.add_argument("--json", action="store_true", help="print JSON Lines")
        parser.add_argument(
            "--config.sandbox.on_missing_layer",
            dest="on_missing_layer",
            choices=("refuse", "warn"),
            default="refuse",
            help="'warn' runs the program even where the sandbox cannot confine it fully",
        )


def _check(args: argparse.Namespace) -> None:
    programs = [read_program(file) for file in args.files]

    async def check(sandbox: Sandbox) -> None:
        for file, code in zip(args.files, programs, strict=True):
            flaw = await find_flaw(sandbox, code)
            line = {"file": file, "valid": flaw is None, "reason": flaw or ""}
            print(json.dumps(line) if args.json else _printable(f"{file}: {f'invalid: {flaw}' if flaw else 'valid'}"))

    with Sandbox(SandboxConfig(args.on_missing_layer)) as sandbox:
        asyncio.run(check(sandbox))


def _play(args: argparse.Namespace) -> None:
    code, actions = read_program(args.file), iter(args.action or _typed_actions())

    async def play(sandbox: Sandbox) -> None:
        async with sandbox.open(code) as env:
            step = await env.reset(args.seed)
            while not step.fault:
                line = {"observation": step.observation, "reward": step.reward, "done": step.done}
                ending = f"\n[reward {step.reward:g}{', done' if step.done else ''}]" * (step.done or step.reward != 0)
                print(json.dumps(line) if args.json else _printable(step.observation) + ending, flush=True)
                if step.done or (action := next(actions, None)) is None:
                    return
                step = await env.step(boxed_action(action))
            raise UserError(_printable(f"{args.file} failed with {step.fault}"))

    with Sandbox(SandboxConfig(args.on_missing_layer)) as sandbox, contextlib.closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(play(sandbox))  # Under asyncio.run, Ctrl-C would not interrupt the wait for a line.


def _typed_actions() -> Iterator[str]:
    while True:
        print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        yield line.rstrip("\n")


def _printable(text: str) -> str:
    """Keeps a program's text from sending control codes to the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)
