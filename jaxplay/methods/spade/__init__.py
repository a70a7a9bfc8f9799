"""SPADE: one model designs executable environments and plays them (arXiv:2608.19197)."""

from collections.abc import Callable

from jaxplay import Method, Settings, UserError, Workdir
from jaxplay.evaluation import program_suites
from jaxplay.methods.spade.round import State, play_round
from jaxplay.methods.spade.settings import SpadeConfig


def inputs(settings: Settings, config: SpadeConfig) -> list[tuple[str, Callable[[str], object]]]:
    if config.use_corpus and not settings.data.corpus:
        raise UserError(
            "SPADE grounds its games in documents. Name some with --config.data.corpus=FILE.jsonl, or do without "
            "with --config.spade.use_corpus=false"
        )
    return [(config.eval.programs, lambda _: program_suites(config, "spade.eval.programs"))]


def prepare(settings: Settings, config: SpadeConfig, workdir: Workdir) -> tuple[Settings, SpadeConfig]:
    for source, read in inputs(settings, config):
        read(source)
    return settings, config


def holds(settings: Settings, config: SpadeConfig) -> list[str]:
    trained = not config.freeze_designer and settings.is_trained("designer")
    return ["base"] if trained and config.designer_kl_weight else []


METHOD = Method(
    "spade",
    play_round,
    config=SpadeConfig,
    state=State,
    held_out=lambda config, state: program_suites(config),
    prepare=prepare,
    inputs=inputs,
    roles={"designer": "policy", "agent": "policy"},
    evaluated_role="agent",
    outside_roles=("designer",),
    holds=holds,
    updates_in_a_round=lambda config: config.steps_per_round,
)
