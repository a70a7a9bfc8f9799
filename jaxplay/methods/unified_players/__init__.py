"""UnifiedPlayers: a planner, an executor with Python, and an evaluator that writes verifiers (arXiv:2609.20089)."""

from jaxplay import Method, Settings, Workdir
from jaxplay.methods.unified_players.held_out import audit, held_out, kinds, read_problems
from jaxplay.methods.unified_players.round import State, play_round
from jaxplay.methods.unified_players.settings import SECTION, Players, PlayersConfig
from jaxplay.parts import ending_after


def prepare(settings: Settings, config: PlayersConfig, workdir: Workdir) -> tuple[Settings, Players]:
    return ending_after(settings, config.planned_steps), Players(config, read_problems(config))


METHOD = Method(
    SECTION,
    play_round,
    config=PlayersConfig,
    state=State,
    evaluate=audit,
    held_out=held_out,
    kinds=kinds,
    prepare=prepare,
    inputs=lambda settings, config: [(config.eval.questions, lambda _: read_problems(config))],
    roles={role: role for role in ("planner", "executor", "evaluator")},
    evaluated_role="executor",
    free_on_resume=("iterations", "max_empty_stages"),
)
