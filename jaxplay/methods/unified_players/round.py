"""UnifiedPlayers, one round at a time: train the planner, gather a pool, train the executor, train the evaluator."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from jaxplay.methods.unified_players import evidence, metrics
from jaxplay.methods.unified_players.judges import Measure, Task, executor_groups, measure
from jaxplay.methods.unified_players.rewards import evaluator_rewards, planner_rewards
from jaxplay.methods.unified_players.roles import Proposal, plan
from jaxplay.methods.unified_players.settings import SECTION, Players, PlayersConfig
from jaxplay.methods.unified_players.similarity import novelty, template
from jaxplay.parts.draws import next_batch
from jaxplay.parts.proposals import archive, archive_pool, report_empty_pool, report_gates, report_repeats, tally
from jaxplay.parts.scores import scored_group
from jaxplay.runtime.run import Run

RECENT_VERIFIERS = 256


@dataclass
class State:
    iteration: int = 1
    stage: str = "warmup"
    done: int = 0  # Steps, or rounds, of the stage.
    pool: list[Task] = field(default_factory=list)
    written: list[str] = field(default_factory=list)  # Every well-formed task of the pool's stage, kept or not.
    outcomes: dict[str, int] = field(default_factory=dict)  # Of the pool's candidates.
    empty_pools: int = 0  # In a row.
    recent: list[str] = field(default_factory=list)  # The last step's verifiers.


async def play_round(run: Run, players: Players, state: State) -> State:
    config, step = players.config, run.step
    while state.stage != "pool" and state.done >= config.updates(state.iteration)[state.stage]:
        state = _next_stage(config, state)
    run.log({"iteration": state.iteration})
    if state.stage == "pool":
        return await gather_tasks(run, players, state)
    train = {"warmup": warm_up, "planner": train_planner, "executor": train_executor, "evaluator": train_evaluator}
    state = await train[state.stage](run, players, state)
    return replace(state, done=state.done + run.step - step)


async def train_planner(run: Run, players: Players, state: State) -> State:
    config, stage = players.config, players.config.planner_stage
    groups = await plan(run, config, stage.prompts, stage.samples)
    proposals = [proposal for group in groups for proposal in group]
    report_gates(run, "planner", ["" if each.task else "malformed" for each in proposals], ["malformed"])
    report_repeats(run, "planner", [each.task for each in proposals if each.task])
    measures = await measure(run, config, [each for each in proposals if each.task])
    _archive(run, proposals, measures)
    rewards = iter(planner_rewards([each.task for each in proposals], [each.merit for each in measures], config))
    run.update([scored_group("planner", [p.episode for p in own], [next(rewards) for _ in own]) for own in groups])
    return state


async def gather_tasks(run: Run, players: Players, state: State) -> State:
    config, stage = players.config, players.config.pool_stage
    proposals, rejections = await _new_tasks(run, players, stage.prompts, state.written)
    fresh = [proposal for proposal, rejection in zip(proposals, rejections, strict=True) if not rejection]
    measures = await measure(run, config, fresh)
    faults = [_fault(each, config) for each in measures]
    kept = [each.task for each, fault in zip(measures, faults, strict=True) if not fault]
    _archive(run, proposals, measures)
    archive_pool(run, state.iteration, state.done, kept)
    outcomes = dict(Counter(state.outcomes) + tally([*filter(None, rejections), *faults]))
    written = state.written + [each.task.text for each in measures]
    state = replace(state, done=state.done + 1, pool=state.pool + kept, written=written, outcomes=outcomes)
    if state.done % stage.rounds or not (state.pool or state.done > stage.rounds):
        return state
    if not state.pool:
        report_empty_pool(run, SECTION, outcomes, state.empty_pools + 1, config.max_empty_stages)
    return _next_stage(config, replace(state, empty_pools=0 if state.pool else state.empty_pools + 1))


async def train_executor(run: Run, players: Players, state: State) -> State:
    config = players.config
    run.log({"pool/tasks": len(state.pool), "pool/kept": len(state.pool) / sum(state.outcomes.values())})
    run.update(await executor_groups(run, config, next_batch(run, state.pool, config.executor_stage.prompts)))
    return state


async def train_evaluator(run: Run, players: Players, state: State, tasks: Sequence[str] = ()) -> State:
    config, stage = players.config, players.config.evaluator_stage
    tasks = tasks or next_batch(run, state.written, stage.prompts)
    found = await evidence.gather(run, config, tasks, stage.samples, config.copies * config.corruption)
    metrics.report(run, found)
    groups, recent = [], list(map(template, state.recent))
    for each in found:
        rewards = evaluator_rewards(each.matrix, novelty([v.code or "" for v in each.verifiers], recent), config)
        groups.append(scored_group("evaluator", [verifier.episode for verifier in each.verifiers], rewards))
    run.update(groups)
    return replace(state, recent=[v.code for each in found for v in each.verifiers if v.code][-RECENT_VERIFIERS:])


async def warm_up(run: Run, players: Players, state: State) -> State:
    proposals, rejections = await _new_tasks(run, players, players.config.evaluator_stage.prompts, [])
    _archive(run, proposals, [])
    tasks = [proposal.task or "" for proposal, rejection in zip(proposals, rejections, strict=True) if not rejection]
    return await train_evaluator(run, players, state, tasks) if tasks else state


def _next_stage(config: PlayersConfig, state: State) -> State:
    """Without a pool, the two stages that follow from it are skipped."""
    for stage in config.order[config.order.index(state.stage) + 1 :]:
        if state.pool or stage not in ("executor", "evaluator"):
            return replace(state, stage=stage, done=0)
    return State(state.iteration + 1, empty_pools=state.empty_pools, recent=state.recent)


async def _new_tasks(run: Run, players: Players, count: int, old: Sequence[str]) -> tuple[list[Proposal], list[str]]:
    """With the reason for which each cannot be used, if there is one."""
    proposals, rejections = [only for (only,) in await plan(run, players.config, count, 1)], []
    taken = dict.fromkeys(old, "duplicate") | {question.text: "held_out" for question in players.held_out}
    for proposal in proposals:
        if proposal.task and run.is_held_out(proposal.task):
            taken[proposal.task] = "held_out"
        rejections.append(taken.get(proposal.task, "") if proposal.task else "malformed")
        taken.setdefault(proposal.task or "", "duplicate")
    return proposals, rejections


def _fault(measure: Measure, config: PlayersConfig) -> str:
    in_band = config.band[0] <= measure.task.p <= config.band[1]
    return "uncheckable" if not measure.checkable else "" if in_band else "out_of_band"


def _archive(run: Run, proposals: Sequence[Proposal], measures: Sequence[Measure]) -> None:
    p = {each.task.text: each.task.p for each in measures}
    records = (
        {
            "task": each.task,
            "answer": each.answer,
            "p": p.get(each.task or ""),
            "reply": each.episode.messages[-1]["content"],
        }
        for each in proposals
    )
    archive(run, records)
