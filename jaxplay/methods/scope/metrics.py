"""What the stages of SCOPE report."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from jaxplay import Run
from jaxplay.methods.scope.challenger import EXCUSED, FAULTS, Candidate
from jaxplay.methods.scope.settings import ScopeConfig
from jaxplay.methods.scope.solver import Attempt
from jaxplay.parts import archive, curriculum, mean, report_proposals


def report_challenger(run: Run, candidates: Sequence[Candidate], config: ScopeConfig) -> None:
    report_proposals(run, "challenger", [(c.task.text, c.rejection) for c in candidates], (*FAULTS, *EXCUSED))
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


def pool_records(kept: Sequence[Candidate], iteration: int, first: int) -> list[dict[str, Any]]:
    return [{"id": f"{iteration}-{i}", "iteration": iteration} | each.record() for i, each in enumerate(kept, first)]


def report_solver(run: Run, groups: Sequence[Sequence[Attempt]], pool: int, outcomes: Mapping[str, int]) -> None:
    if tried := sum(outcomes.values()):
        run.log({"pool/tasks": pool, "pool/kept": pool / tried, "pool/valid": outcomes["valid"] / tried})
    attempts = [attempt for group in groups for attempt in group]
    scores = [own for group in groups if (own := [each.score for each in group if each.score is not None])]
    metrics = {
        "solver/rubric_score": mean(score for own in scores for score in own),
        "solver/score_spread": mean(map(statistics.pstdev, scores)),
        "solver/answered": mean(bool(attempt.transcript.final) for attempt in attempts),
        "solver/answer_tokens": mean(attempt.tokens for attempt in attempts if attempt.tokens),
        "solver/searches": mean(len(attempt.transcript.queries) for attempt in attempts),
    }
    run.log(curriculum(map(mean, scores)) | metrics)
