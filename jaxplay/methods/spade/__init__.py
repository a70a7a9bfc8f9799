"""SPADE: one model designs executable environments and plays them (arXiv:2608.19197)."""

from jaxplay.errors import UserError
from jaxplay.methods.spade.held_out import evaluate, held_out_programs
from jaxplay.methods.spade.round import State, play_round
from jaxplay.methods.spade.settings import SpadeConfig
from jaxplay.runtime.method import Method
from jaxplay.runtime.settings import FROZEN, SHARED, Settings
from jaxplay.workdir import Workdir


def prepare(settings: Settings, config: SpadeConfig, workdir: Workdir) -> tuple[Settings, SpadeConfig]:
    if config.use_corpus and not settings.data.corpus:
        raise UserError(
            "SPADE grounds its games in documents. Name some with --config.data.corpus=FILE.jsonl, or do without "
            "with --config.spade.use_corpus=false"
        )
    held_out_programs(config, "spade.eval.programs")
    return settings, config


def holds(settings: Settings, config: SpadeConfig) -> list[str]:
    trained = not config.freeze_designer and settings.is_trained("designer")
    return [FROZEN] if trained and config.designer_kl_weight else []


METHOD = Method(
    "spade",
    play_round,
    config=SpadeConfig,
    state=State,
    evaluate=evaluate,
    prepare=prepare,
    roles={"designer": SHARED, "agent": SHARED},
    evaluated_role="agent",
    outside_roles=("designer",),
    holds=holds,
)
