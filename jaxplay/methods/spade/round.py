"""One round of SPADE: design a set of games, play it for a few updates, then score its designer."""

import dataclasses
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from jaxplay.episodes import Episode, Group
from jaxplay.methods.spade.archive import archive, archive_trials
from jaxplay.methods.spade.briefs import game_name, slot_skills
from jaxplay.methods.spade.designer import TOO_LONG, Design, Game, design, reject_copies
from jaxplay.methods.spade.memory import CODE_CHARS, Record
from jaxplay.methods.spade.metrics import collapses, design_metrics, play_metrics
from jaxplay.methods.spade.rewards import role_weight
from jaxplay.methods.spade.settings import SpadeConfig
from jaxplay.methods.spade.trials import Averages, Trial, hinted_play, review, unhinted_play, updated_averages
from jaxplay.parts.scores import mean, returns
from jaxplay.runtime.run import Run

_logger = logging.getLogger(__name__)


@dataclass
class State:
    memory: list[Record] = field(default_factory=list)
    pending: list[Group] = field(default_factory=list)  # The designer's, scored and waiting for the next update.
    averages: Averages = field(default_factory=dict)
    unlogged: int = 0  # Invalid programs of rounds that had no update, and so no row of metrics.
    collapses: list[str] = field(default_factory=list)  # The last round's, which need no second warning.


async def play_round(run: Run, config: SpadeConfig, state: State) -> State:
    slots = [(game_name(run.round, i, skill), skill) for i, skill in enumerate(slot_skills(run.round, config))]
    designs = await run.map("designer", partial(design, corpus=run.corpus, memory=state.memory, config=config), slots)
    reject_copies(designs, config)
    games = [d.game for d in designs if d.game]
    trials = await try_out(run, games, state.pending, config) if games else []
    archive(run.workdir, run.round, designs)

    averages = updated_averages(state.averages, trials)
    rewards = [trial.reward(config.reward, averages) for trial in trials]
    archive_trials(run.workdir, run.round, trials, rewards)
    metrics = design_metrics(designs, state.unlogged)
    valid = [trial for trial in trials if not trial.game.flaw]
    metrics |= play_metrics(valid) | {"designer/score": mean(rewards)} if valid else {}
    signs = _report(run, designs, metrics, state.collapses)
    if not games:
        run.update(state.pending)
    trained = not config.freeze_designer and run.settings.is_trained("designer")
    return State(
        (state.memory + [_record(trial, run.round) for trial in valid])[-config.memory.size :],
        designer_groups(games, rewards, run.settings.grpo.kl_weight + config.designer_kl_weight) if trained else [],
        averages,
        0 if valid or state.pending else int(metrics["designer/programs"]),
        signs,
    )


async def try_out(run: Run, games: Sequence[Game], pending: Sequence[Group], config: SpadeConfig) -> list[Trial]:
    """Plays each game with its hint, then without it for the round's updates. The first also trains the designer."""
    trials, n = [Trial(game, paired=config.guards.paired_seeds) for game in games], math.ceil(config.batch / len(games))
    with_hints = [trial for trial in trials if trial.game.hint]
    attempt = partial(hinted_play, config=config, instances=n)
    hinted = await run.map("agent", attempt, [trial.game for trial in with_hints], config.hinted_plays)
    for trial, plays in zip(with_hints, hinted, strict=True):
        trial.hinted = plays
    valid = trials
    for offset in range(min(config.steps_per_round, run.steps_left)):
        step = await run.map("agent", partial(unhinted_play, config=config, offset=offset), [t.game for t in valid], n)
        for trial, plays in zip(valid, step, strict=True):
            trial.steps.append(plays)
        if offset == 0:
            for game, flaw in zip(games, await run.map("agent", partial(review, config=config), trials), strict=True):
                game.flaw = flaw
            valid = [trial for trial in trials if not trial.game.flaw]
        run.update(batch(pending if offset == 0 else [], [[p.episode for p in t.steps[-1]] for t in valid], config))
        if not valid:
            break
    return trials


def batch(pending: Sequence[Group], plays: Sequence[list[Episode]], config: SpadeConfig) -> list[Group]:
    """The designer's groups, then the agent's until the batch is full. A group is never split."""
    size = sum(len(group.episodes) for group in pending)
    scored = sum(len(returns(episodes)) for episodes in plays)
    weight = role_weight(size, scored, config.steps_per_round, config.max_role_weight)
    groups = [dataclasses.replace(group, weight=weight) for group in pending]
    for episodes in plays:
        if size < config.batch:
            groups.append(Group("agent", episodes))
            size += len(returns(episodes))
    return groups


def designer_groups(games: Sequence[Game], rewards: Sequence[float], kl_weight: float) -> list[Group]:
    """The programs of one skill share a baseline, although each had its own prompt."""
    groups: dict[str, Group] = {}
    for game, reward in zip(games, rewards, strict=True):
        assert game.episode is not None
        group = groups.setdefault(game.skill, Group("designer", [], "center", kl_weight=kl_weight))
        group.episodes.append(dataclasses.replace(game.episode, reward=reward))
    return list(groups.values())


def _record(trial: Trial, round: int) -> Record:
    game = trial.game
    return Record(game.name, game.skill, game.code[:CODE_CHARS], trial.first_wins, trial.regret, round, game.sketch)


def _report(run: Run, designs: Sequence[Design], metrics: Mapping[str, float], warned: Sequence[str]) -> list[str]:
    """Logs the round, and returns its signs of collapse."""
    signs, reasons = collapses(metrics), [flaw.reason for d in designs for _, flaw in d.flawed]
    run.log({**metrics, "designer/collapsed": int(bool(signs))})
    if unanswered := [reason for d in designs for reason in d.unanswered]:
        _logger.warning("Round %d: %d calls to the designer failed. One: %s", run.round, len(unanswered), unanswered[0])
    if reasons and not metrics["designer/valid"]:
        _logger.warning("Round %d: no valid program. One reason: %s", run.round, reasons[-1])
    elif TOO_LONG.reason in reasons:
        _logger.warning("Round %d: for some documents, %s.", run.round, TOO_LONG.reason)
    for sign in signs:
        if sign not in warned:
            _logger.warning("Round %d: the designer may have collapsed: %s.", run.round, sign)
    return signs
