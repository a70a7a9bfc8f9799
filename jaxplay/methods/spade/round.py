"""One round of SPADE: design a set of games, play it for a few updates, then score its designer."""

import dataclasses
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from jaxplay.episodes import Episode, Group
from jaxplay.methods.spade.agent import play
from jaxplay.methods.spade.archive import archive
from jaxplay.methods.spade.designer import TOO_LONG, Design, Game, design, game_name, slot_skills
from jaxplay.methods.spade.memory import CODE_CHARS, Record
from jaxplay.methods.spade.rewards import designer_reward, mean, returns, role_weight
from jaxplay.methods.spade.settings import SpadeConfig
from jaxplay.run import Run

_logger = logging.getLogger(__name__)


@dataclass
class State:
    memory: list[Record] = field(default_factory=list)
    pending: list[Group] = field(default_factory=list)  # The designer's, scored and waiting for the next update.
    unlogged: int = 0  # Invalid programs of rounds that had no update, and so no row of figures.


@dataclass
class Score:
    game: Game
    wins: float
    regret: float
    reward: float


async def play_round(run: Run, config: SpadeConfig, state: State) -> State:
    slots = [(game_name(run.round, i, skill), skill) for i, skill in enumerate(slot_skills(run.round, config))]
    designs = await run.map("designer", partial(design, corpus=run.corpus, memory=state.memory, config=config), slots)
    games = [d.game for d in designs if d.game]
    archive(run.workdir, run.round, [name for name, _ in slots], designs)
    sampled = state.unlogged + len(games) + sum(len(d.rejected) for d in designs)
    run.log(_design_figures(designs, sampled))
    if games and any(reason == TOO_LONG for d in designs for _, reason in d.rejected):
        _logger.warning("Round %d: for some documents, %s.", run.round, TOO_LONG)
    if not games:
        _logger.warning("Round %d: no valid program. One reason: %s", run.round, designs[0].rejected[-1][1])
        run.update(state.pending)
        return State(state.memory, unlogged=0 if state.pending else sampled)

    with_hints = [game for game in games if game.hint]
    plays = await run.map("agent", partial(play, config=config, hinted=True), with_hints, n=config.hinted_plays)
    hinted = {game.name: episodes for game, episodes in zip(with_hints, plays, strict=True)}
    history, n = [], math.ceil(config.batch / len(games))
    for offset in range(min(config.steps_per_round, run.steps_left)):
        history.append(await run.map("agent", partial(play, config=config, offset=offset), games, n=n))
        run.update(batch(state.pending if offset == 0 else [], history[-1], config))

    scores = [score(g, hinted.get(g.name, []), [step[i] for step in history], config) for i, g in enumerate(games)]
    run.log({"designer/regret": mean(s.regret for s in scores), "designer/score": mean(s.reward for s in scores)})
    records = [Record(s.game.name, s.game.skill, s.game.code[:CODE_CHARS], s.wins, s.regret, run.round) for s in scores]
    pending = designer_groups(scores, run.settings.grpo.kl_weight + config.designer_kl_weight)
    return State((state.memory + records)[-config.memory.size :], pending if config.train_designer else [])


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


def score(game: Game, hinted: list[Episode], unhinted: Sequence[list[Episode]], config: SpadeConfig) -> Score:
    """Regret compares with the first step's plays only, which came from the same weights as the hinted ones."""
    first, helped = returns(unhinted[0]), returns(hinted)
    regret = mean(helped) - mean(first) if helped and first else 0.0
    window = mean(value for episodes in unhinted for value in returns(episodes))
    return Score(game, mean(value > 0 for value in first), regret, designer_reward(window, regret, config.reward))


def designer_groups(scores: Sequence[Score], kl_weight: float) -> list[Group]:
    """The programs of one skill share a baseline, although each had its own prompt."""
    groups: dict[str, Group] = {}
    for s in scores:
        assert s.game.episode is not None
        group = groups.setdefault(s.game.skill, Group("designer", [], "center", kl_weight=kl_weight))
        group.episodes.append(dataclasses.replace(s.game.episode, reward=s.reward))
    return list(groups.values())


def _design_figures(designs: Sequence[Design], sampled: int) -> dict[str, float]:
    programs = [d.game.code for d in designs if d.game]
    return {
        "designer/programs": sampled,
        "designer/valid": len(programs) / sampled,
        "designer/programs_cut_off": sum(d.cut_off for d in designs) / sampled,
        "designer/duplicates": 1 - len(set(programs)) / len(programs) if programs else 0.0,
    }
