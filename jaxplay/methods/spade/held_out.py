"""Scores the agent, without hints, on a folder of games that it is not trained on."""

from functools import partial

from etils import epath

from jaxplay.errors import UserError
from jaxplay.methods.spade.agent import play
from jaxplay.methods.spade.designer import Game
from jaxplay.methods.spade.rewards import mean, returns
from jaxplay.methods.spade.settings import SpadeConfig
from jaxplay.programs import read_program
from jaxplay.run import Run, derive_seed


def read_programs(folder: str) -> list[Game]:
    """An instance depends on the file's name alone, so every run and every step meets the same ones."""
    paths = sorted(epath.Path(folder).glob("*.py"))
    if not paths:
        raise UserError(f"spade.eval_programs names {folder}, which is not a folder with .py files.")
    return [Game(read_program(path), derive_seed("held out", path.name), path.stem) for path in paths]


async def evaluate(run: Run, config: SpadeConfig) -> dict[str, float]:
    """The score is the share of plays that end with the full reward. One that hangs or cannot start is no success."""
    if not config.eval_programs:
        return {}
    plays = await run.map("agent", partial(play, config=config), read_programs(config.eval_programs), config.eval_plays)
    episodes = [episode for game in plays for episode in game]
    scored = returns(episodes)
    return {
        "eval/score": sum(value >= 1 for value in scored) / len(episodes),
        "eval/failed": len(episodes) - len(scored),
        "eval/cut_off": mean(episode.cut_off for episode in episodes),
    }
