"""Held-out metrics of short answers."""

from collections.abc import Sequence
from dataclasses import dataclass

from jaxplay.parts.questions import Question, by_set
from jaxplay.parts.scores import mean
from jaxplay.parts.search.answers import AnswerJudge, judge_is_silent, score_answers
from jaxplay.parts.search.episode import Transcript, report_failures
from jaxplay.runtime.run import Run
from jaxplay.runtime.settings import EVAL_JUDGE


@dataclass(frozen=True)
class HeldOutConfig:
    questions: str = ""  # A file of questions with short answers.
    use_judge: bool = True  # False scores them by exact match alone.


async def answer_metrics(
    run: Run,
    questions: Sequence[Question],
    transcripts: Sequence[Transcript],
    judge: AnswerJudge,
    use_judge: bool,
) -> dict[str, float]:
    """`accuracy` is by exact match and then by the judge, and `exact_match` by that alone.

    Only inexact answers reach the judge, so to drop those that get no verdict would flatter the model. They count as
    the judged ones do on average, and with none of those there is no accuracy.
    """
    report_failures(run, transcripts)
    pairs = [(question, transcript.final) for question, transcript in zip(questions, transcripts, strict=True)]
    scores = await score_answers(run, pairs, judge, EVAL_JUDGE if use_judge else None)
    usual = mean(score.correct for score in scores if score.judged and score.correct is not None)
    rows = [(q.source, t.failure, s) for q, t, s in zip(questions, transcripts, scores, strict=True)]
    accuracy = [(source, None if lost else usual if s.correct is None else s.correct) for source, lost, s in rows]
    return (
        ({} if judge_is_silent(scores) else by_set("accuracy", accuracy))
        | by_set("exact_match", [(source, None if lost else score.exact) for source, lost, score in rows])
        | {"searches": mean(len(transcript.queries) for transcript in transcripts)}
    )


def self_judged(run: Run) -> bool:
    return not run.settings.is_outside(run.settings.outside_or(EVAL_JUDGE, "judge"))
