"""The offline demo: SPADE itself, with a generated corpus, a warm-started tiny model and held-out games."""

import json
from dataclasses import dataclass, field, replace

from jaxplay.demo import games
from jaxplay.demo.warm_start import WarmStartConfig, warm_start
from jaxplay.methods import Method, spade
from jaxplay.methods.spade.rewards import mean
from jaxplay.run import Run
from jaxplay.settings import Settings
from jaxplay.workdir import Workdir


@dataclass(frozen=True)
class DemoConfig(spade.SpadeConfig):
    warm_start: WarmStartConfig = field(default_factory=WarmStartConfig)
    held_out_per_colour: int = 6


def prepare(settings: Settings, config: DemoConfig, workdir: Workdir) -> tuple[Settings, DemoConfig]:
    """Makes each of the corpus, the held-out games and the model, unless the config names one."""
    if not settings.data.corpus:
        workdir.write("demo/corpus.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in games.documents()))
        settings = replace(settings, data=replace(settings.data, corpus=str(workdir.path / "demo/corpus.jsonl")))
    if not config.eval_programs:
        for i, corridor in enumerate(games.held_out(config.held_out_per_colour)):
            workdir.write(f"demo/held_out/{i:03d}_{corridor.sign}.py", corridor.program(games.PLACES[0]))
        config = replace(config, eval_programs=str(workdir.path / "demo/held_out"))
    spade.prepare(settings, config, workdir)
    if not settings.model.name:
        folder = workdir.path / "warm_start"
        if workdir.writes and not workdir.metrics.exists():  # That file comes after the warm start is whole.
            warm_start(folder, config.warm_start, config, settings.seed)
        settings = replace(settings, model=replace(settings.model, name=str(folder)))
    return settings, config


async def play_round(run: Run, config: DemoConfig, state: spade.State) -> spade.State:
    """SPADE's round, and then the figures that only a known world allows."""
    state = await spade.play_round(run, config, state)
    if written := [games.recognize(record.code) for record in state.memory if record.round == run.round]:
        run.log(
            {
                "demo/trivial": mean(bool(corridor and corridor.trivial) for corridor in written),
                "demo/novel": mean(bool(corridor and corridor.withheld) for corridor in written),
                "demo/irregular": mean(corridor is None for corridor in written),
                "demo/doors": mean(corridor.doors for corridor in written if corridor),
            }
        )
    return state


METHOD = Method("spade", DemoConfig, spade.State, play_round, spade.evaluate, prepare, spade.ROLES)
