"""SPADE's baselines: the same agent and loop, on environments that no designer changes."""

import asyncio
from dataclasses import replace

from jaxplay.environments import read_programs
from jaxplay.environments.generators import (
    Generator,
    choose,
    found_no_question,
    read_generators,
    reasoning_gym,
    with_reasoning_gym,
)
from jaxplay.errors import UserError
from jaxplay.methods.fixed.round import State, evaluate, play_round
from jaxplay.methods.fixed.settings import FixedConfig, LoadedConfig
from jaxplay.methods.spade.held_out import held_out_programs
from jaxplay.runtime.method import Method
from jaxplay.runtime.settings import SHARED, Settings
from jaxplay.sandbox import Sandbox
from jaxplay.workdir import Workdir


def prepare(settings: Settings, config: FixedConfig, workdir: Workdir) -> tuple[Settings, LoadedConfig]:
    tests = set(held_out_programs(config, "fixed.eval.programs").values())
    if bool(config.programs) == bool(config.generators):
        raise UserError(
            "Name either a folder of programs, with --config.fixed.programs=DIR, or generators, with "
            "--config.fixed.generators=reasoning_gym or --config.fixed.generators=DIR"
        )
    if config.programs:
        programs = list(read_programs(config.programs, "fixed.programs").values())
        return settings, LoadedConfig(config, programs, [], tests if set(programs) - tests else set())
    if config.generators == "reasoning_gym":
        settings = replace(settings, sandbox=with_reasoning_gym(settings.sandbox))
    with Sandbox(settings.sandbox) as sandbox:
        return settings, LoadedConfig(config, [], asyncio.run(_generators(sandbox, config)), set())


async def _generators(sandbox: Sandbox, config: FixedConfig) -> list[Generator]:
    """A user's generator that cannot make a question is found now, and not by its missing plays."""
    if config.generators == "reasoning_gym":
        return await reasoning_gym(sandbox, config.tasks)
    generators = choose(read_generators(config.generators, "fixed.generators"), config.tasks, config.generators)
    for generator in generators:
        async with sandbox.open(generator.program(0)) as env:
            first = await env.reset(0)
            if first.fault and not found_no_question(str(first.fault)) and (await env.reset(1)).fault:
                raise UserError(f"The generator {generator.name} in {config.generators} fails with {first.fault}")
    return generators


METHOD = Method(
    "fixed",
    play_round,
    config=FixedConfig,
    state=State,
    evaluate=evaluate,
    prepare=prepare,
    roles={"agent": SHARED},
    evaluated_role="agent",
)
