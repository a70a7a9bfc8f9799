"""SPADE: one model designs executable games and plays them (arXiv:2608.19197)."""

from jaxplay.errors import UserError
from jaxplay.methods import Method
from jaxplay.methods.spade.held_out import evaluate, read_programs
from jaxplay.methods.spade.round import State, play_round
from jaxplay.methods.spade.settings import SpadeConfig
from jaxplay.settings import Settings
from jaxplay.workdir import Workdir

ROLES = ("designer", "agent")


def prepare(settings: Settings, config: SpadeConfig, workdir: Workdir) -> tuple[Settings, SpadeConfig]:
    if not settings.data.corpus:
        raise UserError("SPADE grounds its games in documents. Name some with --config.data.corpus=FILE.jsonl")
    if config.eval_programs:
        read_programs(config.eval_programs)
    return settings, config


METHOD = Method("spade", SpadeConfig, State, play_round, evaluate, prepare, ROLES)
