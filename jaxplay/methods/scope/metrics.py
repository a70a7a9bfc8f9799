"""What the stages of SCOPE report."""

import statistics
from collections.abc import Sequence

from jaxplay.methods.scope.challenger import EXCUSED, FAULTS, Candidate
from jaxplay.methods.scope.settings import ScopeConfig
from jaxplay.methods.scope.solver import Attempt
from jaxplay.parts.proposals import archive, report_gates, report_repeats
from jaxplay.parts.scores import curriculum, mean
from jaxplay.runtime.run import Run


def report_challenger(run: Run, candidates: Sequence[Candidate], config: ScopeConfig) -> None:
    report_gates(run, "challenger", [candidate.rejection for candidate in candidates], (*FAULTS, *EXCUSED))
    report_repeats(run, "challenger", [candidate.task.text for candidate in candidates if not candidate.rejection])
    if measured := [candidate for candidate in candidates if candidate.mean_score is not None]:
        run.log({"challenger/mean_score": mean(candidate.mean_score or 0 for candidate in measured)})
        run.log(curriculum(candidate.mean_score for candidate in measured))
        run.log({"challenger/in_band": mean(candidate.in_band(config) for candidate in measured)})
    archive_candidates(run, candidates)


def archive_candidates(run: Run, candidates: Sequence[Candidate]) -> None:
    records = (
        candidate.record()
        | {"rejection": candidate.rejection, "replies": candidate.transcript.replies}
        | {"attempts": [{"answer": a.transcript.final, "verdicts": a.verdicts} for a in candidate.attempts[:2]]}
        for candidate in candidates
    )
    archive(run, records)


def solver_metrics(groups: Sequence[Sequence[Attempt]]) -> dict[str, float]:
    attempts = [attempt for group in groups for attempt in group]
    scores = [own for group in groups if (own := [each.score for each in group if each.score is not None])]
    return curriculum(map(mean, scores)) | {
        "solver/rubric_score": mean(score for own in scores for score in own),
        "solver/score_spread": mean(map(statistics.pstdev, scores)),
        "solver/answered": mean(bool(attempt.transcript.final) for attempt in attempts),
        "solver/answer_tokens": mean(attempt.tokens for attempt in attempts if attempt.tokens),
        "solver/searches": mean(len(attempt.transcript.queries) for attempt in attempts),
    }
