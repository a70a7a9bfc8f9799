"""The solver's attempts at tasks, and their grades."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from jaxplay import ChatConfig, Episode, Job, Run
from jaxplay.methods.scope.rewards import length_factor, rubric_score, solver_reward
from jaxplay.methods.scope.settings import Scope, ScopeConfig
from jaxplay.methods.scope.tasks import Task
from jaxplay.parts import (
    SearchCorpus,
    Transcript,
    ask,
    escape_tags,
    last_tagged,
    play_and_judge,
    report_failures,
    search_episode,
)
from jaxplay.text import after_reasoning


@dataclass
class Attempt:
    task: Task
    transcript: Transcript
    tokens: int  # Of the answer alone.
    verdicts: list[bool | None] = field(default_factory=list)
    score: float | None = 0.0  # By the rubric. None if the grader gave no grade, or a server failed.
    failed: bool = False  # Whether that was a server's doing, or a context's.

    def episode(self, config: ScopeConfig) -> Episode:
        reward = None if self.score is None else solver_reward(self.transcript, self.score, self.tokens, config)
        return self.transcript.scored(reward)


def solver_prompt(task: str, config: ScopeConfig) -> str:
    return config.prompts.solver.format(task=escape_tags(task), searches=config.max_turns - 1)


async def search(
    config: ScopeConfig, job: Job, prompt: str, chat: ChatConfig, corpus: SearchCorpus, turns: int, urged: bool = True
) -> Transcript:
    """A solver that is `urged` gets a last call to answer when it is out of turns."""
    reminder, last_call = config.prompts.reminder, config.prompts.answer_due.format() if urged else ""
    return await search_episode(
        job, prompt, "answer", corpus, job.tokenizer, chat, turns=turns, reminder=reminder, last_call=last_call
    )


async def solve(run: Run, scope: Scope, tasks: Sequence[Task], n: int, measuring: bool) -> list[list[Attempt]]:
    """`n` graded attempts at each task. The solver is shown the task's text and nothing else."""
    config = scope.config
    chat = replace(config.solver, temperature=config.attempt_temperature) if measuring else config.solver

    async def attempt(job: Job, task: Task) -> Transcript:
        prompt = solver_prompt(task.text, config)
        return await search(config, job, prompt, chat, scope.search_corpus, config.max_turns, urged=measuring)

    return await play_and_judge(
        run, "solver", attempt, tasks, n, "grader", partial(grade, run, config, greedy=measuring)
    )


def read_score(reply: str) -> bool | None:
    return {"0": False, "1": True}.get(last_tagged(after_reasoning(reply), "score") or "")


def grader_prompt(task: str, response: str, criterion: str, config: ScopeConfig) -> str:
    parts = {"task": task, "response": response, "criterion": criterion}
    return config.prompts.grader.format(**{name: escape_tags(text) for name, text in parts.items()})


async def grade(
    run: Run,
    config: ScopeConfig,
    tasks: Sequence[Task],
    groups: Sequence[Sequence[Transcript]],
    greedy: bool,
    role: str = "grader",
) -> list[list[Attempt]]:
    """One call for each criterion of each answer."""
    report_failures(run, [transcript for group in groups for transcript in group])
    attempts = [
        [Attempt(task, each, len(run.tokenizer.encode(each.final or ""))) for each in group]
        for task, group in zip(tasks, groups, strict=True)
    ]
    graded, prompts = [], list[str]()
    for attempt in (attempt for group in attempts for attempt in group):
        if attempt.transcript.failure:
            attempt.score, attempt.failed = None, True
        elif attempt.transcript.final and length_factor(attempt.tokens, config):
            response = run.tokenizer.cut(attempt.transcript.final, config.reward.answer_tokens[1])
            prompts += [grader_prompt(attempt.task.text, response, each.text, config) for each in attempt.task.rubric]
            graded.append(attempt)
    chat = replace(config.grader, temperature=0.0) if greedy else config.grader
    replies = iter(await ask(run, role, prompts, chat, read_score, config.prompts.score_due.format()))
    for attempt in graded:
        own = [next(replies) for _ in attempt.task.rubric]
        attempt.verdicts, attempt.failed = [reply.value for reply in own], any(reply.failure for reply in own)
        attempt.score = None if attempt.failed else rubric_score(attempt.task.rubric, attempt.verdicts, config.reward)
    return attempts
