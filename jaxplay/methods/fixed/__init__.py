"""SPADE's baselines: the same agent and loop, on environments that no designer changes."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from jaxplay import Method, Settings, UserError, Workdir
from jaxplay.environments import (
    Generator,
    choose,
    found_no_question,
    read_generators,
    read_programs,
    reasoning_gym,
    with_reasoning_gym,
)
from jaxplay.methods.fixed.held_out import held_out, kinds
from jaxplay.methods.fixed.round import State, play_round
from jaxplay.methods.fixed.settings import FixedConfig, LoadedConfig
from jaxplay.sandbox import Sandbox


def inputs(settings: Settings, config: FixedConfig) -> list[tuple[str, Callable[[str], object]]]:
    if bool(config.programs) == bool(config.generators):
        raise UserError(
            "Name either a folder of programs, with --config.fixed.programs=DIR, or generators, with "
            "--config.fixed.generators=reasoning_gym or --config.fixed.generators=DIR"
        )
    return [
        (config.programs, lambda source: read_programs(source, "fixed.programs")),
        (config.eval.programs, lambda source: read_programs(source, "fixed.eval.programs")),
        (config.generators, lambda source: source == "reasoning_gym" or read_generators(source, "fixed.generators")),
    ]


def prepare(settings: Settings, config: FixedConfig, workdir: Workdir) -> tuple[Settings, LoadedConfig]:
    inputs(settings, config)
    if config.programs:
        programs = list(read_programs(config.programs, "fixed.programs").values())
        return settings, LoadedConfig(config, programs, [])
    if config.generators == "reasoning_gym":
        settings = replace(settings, sandbox=with_reasoning_gym(settings.sandbox))
    with Sandbox(settings.sandbox) as sandbox:
        return settings, LoadedConfig(config, [], asyncio.run(_generators(sandbox, config)))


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
    held_out=held_out,
    kinds=kinds,
    prepare=prepare,
    inputs=inputs,
    roles={"agent": "policy"},
    evaluated_role="agent",
)
