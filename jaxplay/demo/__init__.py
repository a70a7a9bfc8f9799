"""The offline demo: SPADE itself, with a generated corpus, a warm-started tiny model and held-out games."""

import json
from dataclasses import dataclass, field, replace

from jaxplay.demo import corridor_demonstrations, corridors, desk_demonstrations
from jaxplay.demo.warm_start import WarmStartConfig, warm_start
from jaxplay.methods import spade
from jaxplay.methods.spade.rewards import mean
from jaxplay.run import Run
from jaxplay.settings import Settings
from jaxplay.workdir import Workdir


@dataclass(frozen=True)
class DemoConfig(spade.SpadeConfig):
    warm_start: WarmStartConfig = field(default_factory=WarmStartConfig)
    held_out_per_colour: int = 6  # In tool use, for each slang word.


def prepare(settings: Settings, config: DemoConfig, workdir: Workdir) -> tuple[Settings, DemoConfig]:
    """Makes each of the corpus, the held-out games and the model, unless the config names one."""
    world = (desk_demonstrations if config.tool_use else corridor_demonstrations).WORLD
    if not settings.data.corpus:
        workdir.write("demo/corpus.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in world.documents()))
        settings = replace(settings, data=replace(settings.data, corpus=str(workdir.path / "demo/corpus.jsonl")))
    if not config.eval_programs:
        for name, program in world.held_out(config.held_out_per_colour).items():
            workdir.write(f"demo/held_out/{name}", program)
        config = replace(config, eval_programs=str(workdir.path / "demo/held_out"))
    spade.prepare(settings, config, workdir)
    if not settings.model.name:
        folder = workdir.path / "warm_start"
        if workdir.writes and not workdir.metrics.exists():  # That file comes after the warm start is whole.
            warm_start(folder, world, config.warm_start, config, settings.seed)
        settings = replace(settings, model=replace(settings.model, name=str(folder)))
    return settings, config


async def play_round(run: Run, config: DemoConfig, state: spade.State) -> spade.State:
    """SPADE's round, and then the figures that only a known world allows."""
    state = await spade.play_round(run, config, state)
    written = [corridors.recognize(record.code) for record in state.memory if record.round == run.round]
    if written and not config.tool_use:
        run.log(
            {
                "demo/trivial": mean(bool(corridor and corridor.trivial) for corridor in written),
                "demo/novel": mean(bool(corridor and corridor.withheld) for corridor in written),
                "demo/irregular": mean(corridor is None for corridor in written),
                "demo/doors": mean(corridor.doors for corridor in written if corridor),
            }
        )
    return state


METHOD = replace(spade.METHOD, config=DemoConfig, play_round=play_round, prepare=prepare)
