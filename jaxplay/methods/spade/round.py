"""One round of SPADE: design a set of games, play it for a few updates, then score its designer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from jaxplay import Episode, Group, Run
from jaxplay.methods.spade.designer import Game, design_games
from jaxplay.methods.spade.memory import CODE_CHARS, Record
from jaxplay.methods.spade.metrics import report
from jaxplay.methods.spade.rewards import role_weight
from jaxplay.methods.spade.settings import SpadeConfig
from jaxplay.methods.spade.trials import Averages, Trial, hinted_play, review, unhinted_play, updated_averages
from jaxplay.parts import returns


@dataclass
class State:
    memory: list[Record] = field(default_factory=list)
    pending: list[Group] = field(default_factory=list)  # The designer's, scored and waiting for the next update.
    averages: Averages = field(default_factory=dict)
    # These two are the report's own.
    unlogged: int = 0  # Invalid programs of rounds that had no update, and so no row of metrics.
    collapses: list[str] = field(default_factory=list)  # The last round's, which need no second warning.


async def play_round(run: Run, config: SpadeConfig, state: State) -> State:
    designs = await design_games(run, state.memory, config)
    games = [each.game for each in designs if each.game]
    trials = await try_out(run, games, state.pending, config) if games else []
    averages = updated_averages(state.averages, trials)
    rewards = [trial.reward(config.reward, averages) for trial in trials]
    state = report(run, state, designs, trials, rewards)
    if not games:
        run.update(state.pending)

    memory = state.memory + [_record(trial, run.round) for trial in trials if not trial.game.flaw]
    trained = not config.freeze_designer and run.settings.is_trained("designer")
    pending = designer_groups(games, rewards, run.settings.grpo.kl_weight + config.designer_kl_weight)
    return replace(state, memory=memory[-config.memory.size :], pending=pending if trained else [], averages=averages)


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
    groups = [replace(group, weight=weight) for group in pending]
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
        group.episodes.append(replace(game.episode, reward=reward))
    return list(groups.values())


def _record(trial: Trial, round: int) -> Record:
    game = trial.game
    return Record(game.name, game.skill, game.code[:CODE_CHARS], trial.first_wins, trial.regret, round, game.sketch)
