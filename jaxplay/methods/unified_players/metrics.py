"""What the stages report: the planner's tasks, and what verdict matrices say about the evaluator."""

import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from jaxplay import Run
from jaxplay.methods.unified_players.corruptor import OPERATORS
from jaxplay.methods.unified_players.evidence import Evidence
from jaxplay.methods.unified_players.rewards import acceptance, catch_rate
from jaxplay.methods.unified_players.roles import Proposal
from jaxplay.methods.unified_players.trajectories import majority
from jaxplay.methods.unified_players.verdicts import CRASHED, MASKED, Matrix
from jaxplay.parts import archive, canonical, curriculum, mean, report_proposals

ARCHIVED = 8  # Matrices of each round.


def detection(matrices: Sequence[Matrix]) -> dict[str, float]:
    """The mean of the share of originals accepted and the share of copies rejected, also by operator."""
    originals = [cell for matrix in matrices for cell in matrix.accepted[:, :, 0].compressed()]
    metrics = {}
    for name in ("", *OPERATORS):
        chosen = (m.accepted[:, :, 1:][:, (m.operators == name) | (not name)] for m in matrices)
        if (copies := [cell for each in chosen for cell in each.compressed()]) and originals:
            metrics[f"detection/{name}".rstrip("/")] = (mean(originals) + 1 - mean(copies)) / 2
    return metrics


def spreads(found: Sequence[Evidence]) -> dict[str, float]:
    """The variance of the executor's rewards within a task, and that of a 0/1 majority vote on the same attempts."""
    ours, theirs = [], []
    for each in found:
        if rewards := [reward for reward in each.rewards if reward is not None]:
            label = canonical(majority(trajectories := [attempt.trajectory for attempt in each.attempts])[0])
            ours.append(statistics.pvariance(rewards))
            theirs.append(
                statistics.pvariance([float(canonical(t.final_answer or "") == label != "") for t in trajectories])
            )
    return {"reward_spread": mean(ours), "majority_spread": mean(theirs)} if ours else {}


def gold_agreement(found: Sequence[Evidence], right: Sequence[Sequence[bool | None]]) -> dict[str, float]:
    """How often a valid verifier's verdict on an original is what the gold answer says."""
    agreed = (
        each.matrix.accepted[each.matrix.valid, :, 0] == np.ma.masked_invalid(np.array(own, float))
        for each, own in zip(found, right, strict=True)
    )
    cells = [cell for each in agreed for cell in each.compressed()]
    return {"gold_agreement": mean(cells)} if cells else {}


def report(run: Run, found: Sequence[Evidence]) -> None:
    """Of a round of training, where no answer is known to be right."""
    if not found:
        return
    matrices = [each.matrix for each in found]
    cells = np.concatenate([matrix.cells.ravel() for matrix in matrices])
    run.log(curriculum(each.p for each in found))
    metrics = spreads(found) | detection(matrices)
    metrics |= {
        "valid": mean(is_valid for matrix in matrices for is_valid in matrix.valid),
        "acceptance": mean(a for matrix in matrices for a in acceptance(matrix)[matrix.valid]),
        "p": mean(each.p for each in found),
        "crashed": mean(cells == CRASHED),
        "masked": mean(cells == MASKED),
    }
    if matrices[0].operators.size:
        metrics["catch_rate"] = mean(rho for matrix in matrices for rho in catch_rate(matrix)[matrix.valid])
    run.log({f"verdicts/{name}": value for name, value in metrics.items()})
    archive(run, (each.record() for each in found[:ARCHIVED]), "verdicts")


def report_planner(run: Run, proposals: Sequence[Proposal], p: Mapping[str, float]) -> None:
    outcomes = [(each.task or "", "" if each.task else "malformed") for each in proposals]
    report_proposals(run, "planner", outcomes, ["malformed"])
    archive_proposals(run, proposals, p)


def archive_proposals(run: Run, proposals: Sequence[Proposal], p: Mapping[str, float]) -> None:
    """`p` has the tasks that were measured."""
    records = (
        {"task": each.task, "answer": each.answer, "p": p.get(each.task or "")}
        | {"reply": each.episode.messages[-1]["content"]}
        for each in proposals
    )
    archive(run, records)
