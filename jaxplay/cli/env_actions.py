"""What `jaxplay env` does. It is apart from the arguments, so that `--help` need not import the sandbox."""

import argparse
import asyncio
import contextlib
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from jaxplay.cli.common import printable
from jaxplay.environments import GUARDS, GuardConfig, find_copy, find_flaw, read_program, read_programs
from jaxplay.environments.measures import sketch
from jaxplay.environments.probing import act, tool_actions
from jaxplay.errors import UserError
from jaxplay.sandbox import Environment, Sandbox, SandboxConfig, Step
from jaxplay.text import boxed_action


def check_files(args: argparse.Namespace) -> None:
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


def play_file(args: argparse.Namespace) -> None:
    code, actions = read_program(args.file), iter(args.action or _typed_actions())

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
                step = await (_use_tools(env, action, tools) if tools else env.step(boxed_action(action)))
            raise UserError(printable(f"{args.file} failed with {step.fault}"))

    with Sandbox(SandboxConfig(args.on_missing_layer)) as sandbox, contextlib.closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(play(sandbox))  # Under asyncio.run, Ctrl-C would not interrupt the wait for a line.


async def _use_tools(env: Environment, reply: str, tools: Sequence[Mapping[str, Any]]) -> Step:
    """Shows all that a reply brings back as one observation."""
    steps = []
    for action in tool_actions(reply, tools) or ():
        steps.append(await act(env, action))
        if steps[-1].done:
            break
    steps = steps or [Step("A tool call in that reply does not parse, so none was run.")]
    return replace(steps[-1], observation="\n".join(step.observation for step in steps))


def _typed_actions() -> Iterator[str]:
    while True:
        print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        yield line.rstrip("\n")
