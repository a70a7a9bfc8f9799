"""Held-out figures: each test set's mean, and the mean of those, so that every set counts equally."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from jaxplay.methods.scores import mean
from jaxplay.methods.search.answers import AnswerJudge, Question, score_answers
from jaxplay.methods.search.episode import Transcript, report_failures
from jaxplay.run import Run

JUDGE = "eval_judge"


@dataclass(frozen=True)
class HeldOutConfig:
    questions: str = ""  # A file of questions with short answers.
    use_judge: bool = True  # False scores them by exact match alone.


def by_set(name: str, scores: Iterable[tuple[str, float | None]]) -> dict[str, float]:
    """`scores` pairs a set's name with a score. What has none is left out, and counted."""
    sets, unscored = defaultdict(list), 0
    for source, score in scores:
        if score is None:
            unscored += 1
        else:
            sets[source].append(score)
    means = {source: mean(own) for source, own in sets.items()}
    figures = {f"{name}/{source}": value for source, value in means.items() if source}
    return figures | ({name: mean(means.values())} if means else {}) | {f"{name}_left_out": unscored}


async def answer_figures(
    run: Run, questions: Sequence[Question], transcripts: Sequence[Transcript], judge: AnswerJudge, use_judge: bool
) -> dict[str, float]:
    """`accuracy` is by exact match and then by the judge, and `exact_match` by that alone."""
    report_failures(run, transcripts)
    pairs = [(question, transcript.final) for question, transcript in zip(questions, transcripts, strict=True)]
    scores = await score_answers(run, pairs, judge, JUDGE if use_judge else None)
    rows = [(q.source, None if t.failure else s) for q, t, s in zip(questions, transcripts, scores, strict=True)]
    return (
        by_set("accuracy", [(source, score.correct if score else None) for source, score in rows])
        | by_set("exact_match", [(source, score.exact if score else None) for source, score in rows])
        | {"searches": mean(len(transcript.queries) for transcript in transcripts)}
    )


def self_judged(run: Run) -> bool:
    return not run.settings.is_outside(run.settings.outside_or(JUDGE, "judge"))
