"""Each demo makes its corpus, its held-out set and its model, unless the config names them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from jaxplay.demo import (
    corridor_demonstrations,
    corridors,
    desk_demonstrations,
    facts,
    scope_demonstrations,
    sesa_demonstrations,
    sum_demonstrations,
    sums,
)
from jaxplay.demo.warm_start import WarmStartConfig, warm_start
from jaxplay.demo.world import Course
from jaxplay.methods import scope, sesa, spade, unified_players
from jaxplay.parts.scores import mean
from jaxplay.runtime.run import Run
from jaxplay.runtime.settings import Settings
from jaxplay.workdir import Workdir


@dataclass(frozen=True)
class SpadeDemo(spade.SpadeConfig):
    warm_start: WarmStartConfig = field(default_factory=WarmStartConfig)
    held_out_per_colour: int = 6  # In tool use, for each slang word.


@dataclass(frozen=True)
class SesaDemo(sesa.SesaConfig):
    warm_start: WarmStartConfig = field(default_factory=WarmStartConfig)
    held_out: int = 200


@dataclass(frozen=True)
class ScopeDemo(scope.ScopeConfig):
    warm_start: WarmStartConfig = field(default_factory=WarmStartConfig)
    held_out: int = 200


@dataclass(frozen=True)
class PlayersDemo(unified_players.PlayersConfig):
    warm_start: WarmStartConfig = field(default_factory=WarmStartConfig)
    held_out: int = 200


def _with_corpus(settings: Settings, documents: Iterable[str], workdir: Workdir) -> Settings:
    if settings.data.corpus:
        return settings
    workdir.write_records("demo/corpus.jsonl", ({"text": text} for text in documents))
    return replace(settings, data=replace(settings.data, corpus=str(workdir.path / "demo/corpus.jsonl")))


def _with_model(settings: Settings, course: Course, config: WarmStartConfig, workdir: Workdir) -> Settings:
    if settings.model.name:
        return settings
    folder = workdir.path / "warm_start"
    if workdir.writes and not workdir.metrics.exists():  # That file comes after the warm start is whole.
        warm_start(folder, course, config, settings.seed)
    return replace(settings, model=replace(settings.model, name=str(folder)))


def _held_out(questions: Iterable[tuple[str, str]], workdir: Workdir) -> str:
    workdir.write_records("demo/held_out.jsonl", ({"question": q, "golden_answers": [a]} for q, a in questions))
    return str(workdir.path / "demo/held_out.jsonl")


def prepare_sesa(settings: Settings, config: SesaDemo, workdir: Workdir) -> tuple[Settings, sesa.Sesa]:
    questions = config.eval.questions or _held_out(facts.held_out_questions(config.held_out), workdir)
    config = replace(config, eval=replace(config.eval, questions=questions))
    settings, loaded = sesa.prepare(_with_corpus(settings, facts.documents(), workdir), config, workdir)
    return _with_model(settings, sesa_demonstrations.course(config), config.warm_start, workdir), loaded


def prepare_scope(settings: Settings, config: ScopeDemo, workdir: Workdir) -> tuple[Settings, scope.Scope]:
    questions = config.eval.questions or _held_out(facts.held_out_reports(config.held_out), workdir)
    config = replace(config, eval=replace(config.eval, questions=questions))
    settings, loaded = scope.prepare(_with_corpus(settings, facts.documents(), workdir), config, workdir)
    return _with_model(settings, scope_demonstrations.course(config), config.warm_start, workdir), loaded


def prepare_players(
    settings: Settings, config: PlayersDemo, workdir: Workdir
) -> tuple[Settings, unified_players.Players]:
    questions = config.eval.questions or _held_out(sums.held_out(config.held_out), workdir)
    config = replace(config, eval=replace(config.eval, questions=questions))
    settings, loaded = unified_players.prepare(settings, config, workdir)
    return _with_model(settings, sum_demonstrations.course(config), config.warm_start, workdir), loaded


def prepare_spade(settings: Settings, config: SpadeDemo, workdir: Workdir) -> tuple[Settings, SpadeDemo]:
    world = (desk_demonstrations if config.tool_use else corridor_demonstrations).WORLD
    if not config.eval.programs:
        for name, program in world.held_out(config.held_out_per_colour).items():
            workdir.write(f"demo/held_out/{name}", program)
        config = replace(config, eval=replace(config.eval, programs=str(workdir.path / "demo/held_out")))
    settings, _ = spade.prepare(_with_corpus(settings, world.documents(), workdir), config, workdir)
    return _with_model(settings, world.course(config), config.warm_start, workdir), config


async def play_spade(run: Run, config: SpadeDemo, state: spade.State) -> spade.State:
    """SPADE's round, and then the metrics that only a known world allows."""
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


METHODS = {
    "demo_spade": replace(spade.METHOD, config=SpadeDemo, play_round=play_spade, prepare=prepare_spade),
    "demo_sesa": replace(sesa.METHOD, config=SesaDemo, prepare=prepare_sesa),
    "demo_scope": replace(scope.METHOD, config=ScopeDemo, prepare=prepare_scope),
    "demo_unified_players": replace(unified_players.METHOD, config=PlayersDemo, prepare=prepare_players),
}
