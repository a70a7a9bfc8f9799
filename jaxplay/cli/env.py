"""`jaxplay env check` and `jaxplay env play`."""

import argparse
import contextlib
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from jaxplay.cli.common import add_sandbox_choice, printable
from jaxplay.errors import UserError


def add_commands(commands: Any) -> None:
    env = commands.add_parser("env", help="check or play a game, in the sandbox")
    subcommands = env.add_subparsers(required=True, metavar="COMMAND")
    check = subcommands.add_parser("check", help="validate programs as training does")
    check.add_argument("files", nargs="+", metavar="FILE")
    check.add_argument("--memory", metavar="DIR", help="also reject near copies of the programs in a folder or workdir")
    check.add_argument("--without", action="append", default=[], metavar="GUARD", help="switch a guard off")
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
        add_sandbox_choice(parser)


def _check(args: argparse.Namespace) -> None:
    import asyncio

    from jaxplay.environments import GUARDS, GuardConfig, find_copy, find_flaw, read_program, read_programs, sketch
    from jaxplay.sandbox import Sandbox, SandboxConfig

    if unknown := [name for name in args.without if name not in GUARDS]:
        raise UserError(f"There is no guard {unknown[0]!r}. The guards are {', '.join(GUARDS)}.")
    programs = [read_program(file) for file in args.files]
    guards = GuardConfig(**dict.fromkeys(args.without, False))
    remembered = read_programs(args.memory, "--memory") if args.memory else {}
    known = {name: sketch(code, masked=True) for name, code in remembered.items()}

    async def check(sandbox: Sandbox) -> None:
        for file, code in zip(args.files, programs, strict=True):
            found = find_copy(sketch(code, masked=True), known, guards) or await find_flaw(sandbox, code, guards)
            flaw = found and found.reason
            line = {"file": file, "valid": flaw is None, "reason": flaw or ""}
            print(json.dumps(line) if args.json else printable(f"{file}: {f'invalid: {flaw}' if flaw else 'valid'}"))

    with Sandbox(SandboxConfig(args.on_missing_layer)) as sandbox:
        asyncio.run(check(sandbox))


def _play(args: argparse.Namespace) -> None:
    import asyncio

    from jaxplay.environments import read_program
    from jaxplay.environments.probing import act, tool_actions
    from jaxplay.sandbox import Environment, Sandbox, SandboxConfig, Step
    from jaxplay.text import boxed_action

    code, actions = read_program(args.file), iter(args.action or _typed_actions())

    async def use_tools(env: Environment, reply: str, tools: Sequence[Mapping[str, Any]]) -> Step:
        """Shows all that a reply brings back as one observation."""
        steps = []
        for action in tool_actions(reply, tools) or ():
            steps.append(await act(env, action))
            if steps[-1].done:
                break
        steps = steps or [Step("A tool call in that reply does not parse, so none was run.")]
        return replace(steps[-1], observation="\n".join(step.observation for step in steps))

    async def play(sandbox: Sandbox) -> None:
        async with sandbox.open(code) as env:
            step = await env.reset(args.seed)
            tools = step.tools
            if tools and not args.json:
                print(*(printable(json.dumps(tool["function"], ensure_ascii=False)) for tool in tools), sep="\n")
            while not step.fault:
                line = {"observation": step.observation, "reward": step.reward, "done": step.done}
                line |= {"tools": step.tools} if step.tools else {}
                ending = f"\n[reward {step.reward:g}{', done' if step.done else ''}]" * (step.done or step.reward != 0)
                print(json.dumps(line) if args.json else printable(step.observation) + ending, flush=True)
                if step.done or (action := next(actions, None)) is None:
                    return
                step = await (use_tools(env, action, tools) if tools else env.step(boxed_action(action)))
            raise UserError(printable(f"{args.file} failed with {step.fault}"))

    with Sandbox(SandboxConfig(args.on_missing_layer)) as sandbox, contextlib.closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(play(sandbox))  # Under asyncio.run, Ctrl-C would not interrupt the wait for a line.


def _typed_actions() -> Iterator[str]:
    while True:
        print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        yield line.rstrip("\n")
