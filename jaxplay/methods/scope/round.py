"""SCOPE's three stages, one round at a time: train the challenger, gather a pool of tasks, train the solver on it."""

import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal

from jaxplay.episodes import Group
from jaxplay.methods.scope.challenger import propose
from jaxplay.methods.scope.metrics import archive_candidates, report_challenger, solver_metrics
from jaxplay.methods.scope.settings import Scope
from jaxplay.methods.scope.solver import grade, solve
from jaxplay.methods.scope.tasks import Task
from jaxplay.parts.draws import next_batch
from jaxplay.parts.proposals import VALID, archive_pool, listed, report_empty_pool, tally
from jaxplay.runtime.run import Run

_logger = logging.getLogger(__name__)


@dataclass
class State:
    iteration: int = 1
    stage: Literal["challenger", "pool", "solver"] = "challenger"
    done: int = 0  # Steps, or rounds, of the stage.
    pool: list[Task] = field(default_factory=list)
    outcomes: dict[str, int] = field(default_factory=dict)  # Of the pool's candidates.
    empty_pools: int = 0  # In a row.


async def play_round(run: Run, scope: Scope, state: State) -> State:
    config = scope.config
    if state.stage == "solver" and state.done >= config.solver_stage.steps:
        state = State(state.iteration + 1)
    if state.stage == "challenger" and state.done >= config.challenger_steps(state.iteration):
        state = replace(state, stage="solver" if scope.tasks else "pool", done=0)
    run.log({"iteration": state.iteration})
    stage = {"challenger": train_challenger, "pool": gather_tasks, "solver": train_solver}[state.stage]
    return await stage(run, scope, state)


async def train_challenger(run: Run, scope: Scope, state: State) -> State:
    config, stage, step = scope.config, scope.config.challenger_stage, run.step
    groups = await propose(run, scope, stage.prompts, stage.samples, config.attempts)
    candidates = [candidate for group in groups for candidate in group]
    report_challenger(run, candidates, config)
    if any(candidate.rubric for candidate in candidates):  # Otherwise no reward is above 0.
        run.update([Group("challenger", [c.episode(config) for c in own], "standardize_unbiased") for own in groups])
    return replace(state, done=state.done + run.step - step)


async def gather_tasks(run: Run, scope: Scope, state: State) -> State:
    config, stage = scope.config, scope.config.pool_stage
    groups = await propose(run, scope, stage.prompts, stage.samples, stage.attempts)
    candidates = [candidate for group in groups for candidate in group]
    archive_candidates(run, candidates[: config.challenger_stage.prompts * config.challenger_stage.samples])
    outcomes = tally(candidate.rejection for candidate in candidates)
    if outcomes["failed"] and not outcomes[VALID]:  # A server is down, so the round is played again.
        return state
    first_fits = (next((c for c in group if c.in_band(config)), None) for group in groups)
    kept = [candidate for candidate in first_fits if candidate][: stage.size - len(state.pool)]
    names = ({"id": f"{state.iteration}-{len(state.pool) + i}", "iteration": state.iteration} for i in range(len(kept)))
    archive_pool(run, state.iteration, state.done, [name | c.record() for name, c in zip(names, kept, strict=True)])
    pool, seen = state.pool + [each.task for each in kept], dict(Counter(state.outcomes) + outcomes)
    if len(pool) < stage.size and state.done + 1 < stage.rounds:
        return replace(state, done=state.done + 1, pool=pool, outcomes=seen)
    if not pool:
        report_empty_pool(run, "scope", seen, state.empty_pools + 1, config.max_empty_stages)
        return State(state.iteration + 1, empty_pools=state.empty_pools + 1)
    if len(pool) < stage.size:
        _logger.warning("Round %d: the pool has only %d tasks (candidates: %s).", run.round, len(pool), listed(seen))
    return State(state.iteration, "solver", 0, pool, seen)


async def train_solver(run: Run, scope: Scope, state: State) -> State:
    config, stage, step = scope.config, scope.config.solver_stage, run.step
    if tried := sum(state.outcomes.values()):
        kept, valid = len(state.pool), state.outcomes[VALID]
        run.log({"pool/tasks": kept, "pool/kept": kept / tried, "pool/valid": valid / tried})
    tasks = next_batch(run, scope.tasks, stage.prompts) or next_batch(run, state.pool, stage.prompts, state.done)
    transcripts = await solve(run, scope, [task.text for task in tasks], stage.samples)
    groups = await grade(run, config, tasks, transcripts, greedy=False)
    run.log(solver_metrics(groups))
    if {each.score for own in groups for each in own if each.verdicts} != {None}:  # Or only the blanks have a reward.
        run.update([Group("solver", [each.episode(config) for each in own], "standardize_unbiased") for own in groups])
    return replace(state, done=state.done + run.step - step)
