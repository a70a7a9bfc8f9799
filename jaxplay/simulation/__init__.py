"""Models a SPADE run's hours and dollars on a TPU slice, by playing some of its rounds on a virtual clock.

The round, the dispatcher, the scheduler, the page pool and the packer are the real ones. Only the devices' steps and
the model's text are replaced.
"""

import asyncio
import math
from dataclasses import replace
from typing import Any, cast

from jaxplay.devices.tpus import Slice
from jaxplay.environments import GUARDS
from jaxplay.errors import UserError
from jaxplay.methods import spade
from jaxplay.runtime.metrics import Metrics
from jaxplay.runtime.planning import Plan
from jaxplay.runtime.run import Run
from jaxplay.simulation.clock import Clock
from jaxplay.simulation.costs import RATES, Costs
from jaxplay.simulation.devices import Samplers, SliceReplicas, Weights
from jaxplay.simulation.text import Sandbox, Script
from jaxplay.simulation.workload import Workload
from jaxplay.workdir import Workdir

ROUNDS = 2


class Unmodelled(UserError):
    """There is no model of such a run."""


def simulate(plan: Plan, size: Slice, config: Any, seed: int = 0, reply_tokens: int = 450) -> dict[str, Any]:
    """Start-up, evaluations, checkpoints and preemptions are left out."""
    if (
        type(config) is not spade.SpadeConfig
        or config.tool_use
        or any(map(plan.settings.is_outside, plan.settings.roles))
    ):
        raise Unmodelled("--simulate has a model of SPADE's games alone, with no outside designer.")
    if size.generation not in RATES:
        raise Unmodelled(f"--simulate has the costs of {', '.join(RATES)}, but not of {size.generation}.")
    clock, costs = Clock(), Costs(plan.model, size, plan.settings.mesh.sampler_tensor)
    script = Script(Workload(reply_tokens, config.agent.thinking, seed), plan.model.vocab_size)
    replicas = SliceReplicas(plan, costs, clock, script, seed)
    hosts = min(len(replicas.owners), size.chips // size.hardware.devices_per_host)  # That run jobs.
    sandbox = replace(plan.settings.sandbox, max_live=plan.settings.sandbox.max_live * hosts)
    steps = min(plan.settings.steps, ROUNDS * config.steps_per_round)
    weights: Any = Weights(plan, costs, clock)
    workdir, games = Workdir("", writes=False), cast(Any, Sandbox())
    samplers = Samplers(weights, replicas)
    run = Run(
        replace(plan.settings, steps=steps, sandbox=sandbox), weights, samplers, games, workdir, Metrics(workdir, None)
    )
    with asyncio.Runner(loop_factory=clock.loop) as runner:
        runner.run(_play(run, _unguarded(config), script))
    for second in weights.seconds[config.steps_per_round :][:1]:  # The first round alone has no designer to train.
        clock.block("update", max(0.0, second - weights.seconds[0]))
    scale = plan.settings.steps / max(1, run.step) / 3600
    hours, spent = clock.now * scale, dict(clock.spent) | {"waiting": clock.now - clock.spent.total()}
    return {
        "modelled": True,
        "hours": round(hours, 2),
        "dollars": math.ceil(hours * size.chips * RATES[size.generation].dollars),
        "hours_by_cause": {cause: round(seconds * scale, 2) for cause, seconds in spent.items()},
    }


async def _play(run: Run, config: spade.SpadeConfig, script: Script) -> None:
    state, idle_rounds = spade.METHOD.state(), 0
    while run.steps_left > 0:
        run.dispatcher.begin(script.round)
        step, state = run.step, await spade.METHOD.play_round(run, config, state)
        if (idle_rounds := (idle_rounds + 1) * (run.step == step)) == run.settings.max_idle_rounds:
            raise Unmodelled("--simulate's programs take about 4,000 tokens, and none fits within this run's limits.")
        await run.dispatcher.drop_unawaited()
        script.round += 1


def _unguarded(config: spade.SpadeConfig) -> spade.SpadeConfig:
    """The workload says which programs are valid, and what a prompt holds."""
    guards = replace(config.guards, **dict.fromkeys(set(GUARDS) - {"paired_seeds"}, False))
    return replace(config, guards=guards, use_corpus=False, use_memory=False)
