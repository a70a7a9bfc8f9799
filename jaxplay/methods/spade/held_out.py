"""Scores the agent, without hints, on a folder of programs that it is not trained on."""

from collections.abc import Sequence

from jaxplay.environments import read_programs
from jaxplay.episodes import Episode
from jaxplay.parts.agent import AgentConfig, play
from jaxplay.parts.scores import mean, returns
from jaxplay.runtime.jobs import Job, derive_seed
from jaxplay.runtime.run import Run


def held_out_programs(config: AgentConfig, setting: str = "eval.programs") -> dict[str, str]:
    return read_programs(config.eval.programs, setting) if config.eval.programs else {}


def held_out_seed(name: str, play: int) -> int:
    """An instance depends on the file's name alone, so every run and every step meets the same ones."""
    return derive_seed(derive_seed("held out", name), 0, play)


async def evaluate(run: Run, config: AgentConfig, state: object) -> dict[str, float]:
    programs = held_out_programs(config)

    async def attempt(job: Job, name: str) -> Episode:
        return (await play(job, programs[name], held_out_seed(name, job.copy), config)).episode

    plays = await run.map("agent", attempt, list(programs), config.eval.plays)
    return success_metrics([episode for program in plays for episode in program])


def success_metrics(episodes: Sequence[Episode]) -> dict[str, float]:
    """The score is the share of plays that end with the full reward. One that hangs or cannot start is no success."""
    if not episodes:
        return {}
    scored = returns(episodes)
    return {
        "eval/score": sum(value >= 1 for value in scored) / len(episodes),
        "eval/failed": len(episodes) - len(scored),
        "eval/cut_off": mean(episode.cut_off for episode in episodes),
    }
