"""SCOPE: self-play on open-ended tasks, which a frozen judge grades by hidden rubrics (arXiv:2605.31433)."""

from jaxplay.errors import UserError
from jaxplay.methods.scope.held_out import ANSWERER, SEARCHER, evaluate
from jaxplay.methods.scope.round import State, play_round
from jaxplay.methods.scope.settings import Scope, ScopeConfig
from jaxplay.methods.scope.tasks import read_tasks
from jaxplay.parts.questions import read_questions, without_held_out
from jaxplay.parts.search import corpus, open_search_corpus
from jaxplay.parts.stages import ending_after
from jaxplay.runtime.method import Method
from jaxplay.runtime.settings import FROZEN, Settings
from jaxplay.workdir import Workdir


def prepare(settings: Settings, config: ScopeConfig, workdir: Workdir) -> tuple[Settings, Scope]:
    if config.propose == bool(config.tasks):
        raise UserError("--config.scope.propose=false and --config.scope.tasks=FILE go together. Give both or neither.")
    tasks, tests = read_tasks(config.tasks, "scope.tasks"), read_tasks(config.eval.tasks, "scope.eval.tasks")
    questions = read_questions(config.eval.questions, "scope.eval.questions", searching=True)
    found = open_search_corpus(config.search, settings, workdir, "scope", draws=not tasks)
    tasks = without_held_out(tasks, [*tests, *questions], "scope.tasks")
    return ending_after(settings, config.planned_steps), Scope(config, found, tasks, tests, questions)


METHOD = Method(
    "scope",
    play_round,
    config=ScopeConfig,
    state=State,
    evaluate=evaluate,
    prepare=prepare,
    roles={"challenger": "challenger", "solver": "solver", "judge": FROZEN},
    outside_roles=("judge", "rubric_writer", "grader", SEARCHER, ANSWERER),
    free_on_resume=(*corpus.FREE_ON_RESUME, "iterations", "max_empty_stages"),
    holds=lambda settings, config: [config.search.encoder()],
)
