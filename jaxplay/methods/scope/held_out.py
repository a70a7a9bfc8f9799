"""Scores the solver on files of tasks and of questions, with one greedy attempt each and no length penalty."""

from collections.abc import Sequence
from dataclasses import replace

from jaxplay.methods.scope.settings import Scope
from jaxplay.methods.scope.solver import grade, solve
from jaxplay.parts.questions import by_set
from jaxplay.parts.search import Transcript, search_episode, show_passages
from jaxplay.parts.search.held_out import answer_metrics, self_judged
from jaxplay.runtime.jobs import Job
from jaxplay.runtime.run import Run
from jaxplay.runtime.settings import EVAL_JUDGE
from jaxplay.text.tags import escape_tags

SEARCHER, ANSWERER = "searcher", "answerer"


async def evaluate(run: Run, scope: Scope, state: object) -> dict[str, float]:
    """The score is the rubrics' if there are tasks, and otherwise the questions' accuracy."""
    config, tasks, questions = scope.config, scope.held_out_tasks, scope.held_out_questions
    metrics: dict[str, float] = {}
    if questions:
        transcripts = await _respond(run, scope, [question.text for question in questions])
        metrics |= await answer_metrics(run, questions, transcripts, config.eval.judge, config.eval.use_judge)
    if tasks:
        groups = [[transcript] for transcript in await _respond(run, scope, [task.text for task in tasks])]
        graded = await grade(run, replace(config, length_penalty=False), tasks, groups, greedy=True, role=EVAL_JUDGE)
        metrics |= by_set("rubric_score", [(attempt.task.source, attempt.score) for (attempt,) in graded])
    if (headline := "rubric_score" if tasks else "accuracy") in metrics:
        metrics |= {
            "score": metrics[headline],
            "self_judged": int(bool(tasks or config.eval.use_judge) and self_judged(run)),
        }
    return {f"eval/{name}": value for name, value in metrics.items()}


async def _respond(run: Run, scope: Scope, tasks: Sequence[str]) -> list[Transcript]:
    """If the config names a searcher or an answerer, one model searches and the other answers from what it found."""
    config, settings = scope.config, run.settings
    searched = [only for (only,) in await solve(run, scope, tasks, 1, 0.0, settings.outside_or(SEARCHER, "solver"))]
    if not (settings.is_outside(SEARCHER) or settings.is_outside(ANSWERER)):
        return searched

    async def answer(job: Job, pair: tuple[str, Transcript]) -> Transcript:
        task, found = pair
        prompt = config.prompts.from_evidence.format(task=escape_tags(task), evidence=show_passages(found.evidence))
        chat, last_call = replace(config.solver, temperature=0.0), config.prompts.answer_due.format()
        own = await search_episode(
            job, prompt, "answer", scope.search_corpus, run.tokenizer, chat, turns=1, last_call=last_call
        )
        return replace(found, final=own.final, failure=found.failure or own.failure)

    return await run.map(settings.outside_or(ANSWERER, "solver"), answer, list(zip(tasks, searched, strict=True)))
