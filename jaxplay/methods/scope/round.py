"""SCOPE's three stages, one round at a time: train the challenger, gather a pool of tasks, train the solver on it."""

import logging
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from jaxplay.episodes import Group
from jaxplay.errors import UserError
from jaxplay.jobs import derive_seed
from jaxplay.methods.draws import shuffled
from jaxplay.methods.scope.challenger import EXCUSED, FAULTS, Candidate, propose
from jaxplay.methods.scope.settings import Scope, ScopeConfig
from jaxplay.methods.scope.solver import Attempt, grade, solve
from jaxplay.methods.scope.tasks import Task
from jaxplay.methods.scores import mean
from jaxplay.run import Run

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
    run.log({"scope/iteration": state.iteration})
    stage = {"challenger": train_challenger, "pool": gather_tasks, "solver": train_solver}[state.stage]
    return await stage(run, scope, state)


async def train_challenger(run: Run, scope: Scope, state: State) -> State:
    config, stage, step = scope.config, scope.config.challenger_stage, run.step
    groups = await propose(run, scope, stage.prompts, stage.samples, config.attempts)
    candidates = [candidate for group in groups for candidate in group]
    outcomes, scores = _outcomes(candidates), [c.mean_score for c in candidates if c.mean_score is not None]
    run.log({f"rejected/{name}": outcomes[name] for name in (*FAULTS, *EXCUSED)})
    run.log({"challenger/valid": outcomes["valid"] / len(candidates)})
    run.log(
        {"challenger/mean_score": mean(scores), "challenger/in_band": mean(_in_band(s, config) for s in scores)}
        if scores
        else {}
    )
    _archive(run, candidates)
    if not outcomes["valid"]:
        _logger.warning("Round %d: no task passed the gates (%s).", run.round, _listed(outcomes))
    if any(candidate.rubric for candidate in candidates):  # Otherwise no reward is above 0.
        run.update(
            [Group("challenger", [c.episode(config) for c in group], "standardize_unbiased") for group in groups]
        )
    return replace(state, done=state.done + run.step - step)


async def gather_tasks(run: Run, scope: Scope, state: State) -> State:
    config, stage, folder = scope.config, scope.config.pool_stage, f"task_pools/iteration_{state.iteration:03d}"
    groups = await propose(run, scope, stage.prompts, stage.samples, stage.attempts)
    candidates = [candidate for group in groups for candidate in group]
    first_fits = (next((c for c in group if _in_band(c.mean_score, config)), None) for group in groups)
    kept = [candidate for candidate in first_fits if candidate][: stage.size - len(state.pool)]
    if not state.done:
        run.workdir.remove(folder)  # A stage that is played again after a restart may come out differently.
    names = ({"id": f"{state.iteration}-{len(state.pool) + i}", "iteration": state.iteration} for i in range(len(kept)))
    run.workdir.write_records(
        f"{folder}/round_{state.done:03d}.jsonl", [n | c.record() for n, c in zip(names, kept, strict=True)]
    )
    _archive(run, candidates[: config.challenger_stage.prompts * config.challenger_stage.samples])
    run.keep_round()
    outcomes = dict(Counter(state.outcomes) + _outcomes(candidates))
    state = replace(state, done=state.done + 1, pool=state.pool + [each.task for each in kept], outcomes=outcomes)
    return state if len(state.pool) < stage.size and state.done < stage.rounds else _close_pool(run, config, state)


def _close_pool(run: Run, config: ScopeConfig, state: State) -> State:
    found = f"Iteration {state.iteration}: the pool has {len(state.pool)} of {config.pool_stage.size} tasks"
    found += f" (candidates: {_listed(Counter(state.outcomes))})"
    if state.pool:
        if len(state.pool) < config.pool_stage.size:
            _logger.warning("%s, so the solver will cycle through them.", found)
        return replace(state, stage="solver", done=0, empty_pools=0)
    if state.empty_pools + 1 >= config.max_empty_stages:
        raise UserError(
            f"{found}. That makes {state.empty_pools + 1} empty pool(s) in a row. See what the model wrote under "
            f"{run.workdir.path / 'proposals'}, then change the model, the prompts or scope.band, or raise "
            "scope.max_empty_stages."
        )
    _logger.warning("%s, so the solver's stage is skipped.", found)
    run.count("pool/empty", 1)
    return State(state.iteration + 1, empty_pools=state.empty_pools + 1)


async def train_solver(run: Run, scope: Scope, state: State) -> State:
    config, stage, step = scope.config, scope.config.solver_stage, run.step
    if scope.tasks:  # One order runs through all iterations.
        pool, first, seed = scope.tasks, run.round * stage.prompts, run.settings.seed
    else:
        pool, first, seed = state.pool, state.done * stage.prompts, derive_seed(run.settings.seed, state.iteration)
        tried = sum(state.outcomes.values())
        run.log(
            {"pool/tasks": len(pool), "pool/kept": len(pool) / tried, "pool/valid": state.outcomes["valid"] / tried}
        )
    tasks = [pool[place] for place in shuffled(range(first, first + stage.prompts), len(pool), seed)]
    transcripts = await solve(run, scope, [task.text for task in tasks], stage.samples)
    groups = await grade(run, config, tasks, transcripts, greedy=False)
    run.log(_solver_figures(groups))
    run.update([Group("solver", [each.episode(config) for each in group], "standardize_unbiased") for group in groups])
    return replace(state, done=state.done + run.step - step)


def _in_band(score: float | None, config: ScopeConfig) -> bool:
    return score is not None and config.band[0] <= score <= config.band[1]


def _outcomes(candidates: Sequence[Candidate]) -> Counter[str]:
    return Counter(candidate.rejection or "valid" for candidate in candidates)


def _listed(outcomes: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in outcomes.most_common())


def _archive(run: Run, candidates: Sequence[Candidate]) -> None:
    records = (
        candidate.record()
        | {"rejection": candidate.rejection, "replies": candidate.transcript.replies}
        | {"attempts": [{"answer": a.transcript.final, "verdicts": a.verdicts} for a in candidate.attempts[:2]]}
        for candidate in candidates
    )
    run.workdir.write_records(f"proposals/round_{run.round:05d}.jsonl", records)


def _solver_figures(groups: Sequence[Sequence[Attempt]]) -> dict[str, float]:
    attempts = [attempt for group in groups for attempt in group]
    scores = [own for group in groups if (own := [each.score for each in group if each.score is not None])]
    return {
        "solver/rubric_score": mean(score for own in scores for score in own),
        "solver/score_spread": mean(map(statistics.pstdev, scores)),
        "solver/answered": mean(bool(attempt.transcript.final) for attempt in attempts),
        "solver/answer_tokens": mean(attempt.tokens for attempt in attempts if attempt.tokens),
        "solver/searches": mean(len(attempt.transcript.queries) for attempt in attempts),
    }
