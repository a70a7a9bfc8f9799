"""What a step of SESA reports."""

import logging
from collections import Counter
from collections.abc import Sequence

from jaxplay.methods.sesa.challenger import EXCUSED, GATES, Proposal
from jaxplay.methods.sesa.settings import SesaConfig
from jaxplay.methods.sesa.solver import Attempts
from jaxplay.parts.proposals import archive, report_gates, report_repeats
from jaxplay.parts.scores import curriculum, mean
from jaxplay.runtime.run import Run

_logger = logging.getLogger(__name__)


def report(run: Run, proposals: Sequence[Proposal], results: Sequence[Attempts], config: SesaConfig) -> None:
    solved = [result.solved for result in results if result.solved is not None]
    wins = Counter(round(share * config.attempts) for share in solved)
    run.log({f"solved/{count}": wins[count] / len(solved) for count in range(config.attempts + 1) if solved})
    run.log(curriculum(solved))
    run.log({"solver/searches": mean(len(t.queries) for result in results for t in result.transcripts)})
    if not proposals:
        return
    report_gates(run, "challenger", [proposal.rejection for proposal in proposals], (*GATES, *EXCUSED))
    report_repeats(run, "challenger", [proposal.question.text for proposal in proposals if not proposal.rejection])
    records = (
        {"target": p.target.answer, "hops": p.target.hops, "question": p.transcript.final}
        | {"rejection": p.rejection, "solved": p.solved, "replies": p.transcript.replies}
        for p in proposals
    )
    archive(run, records)
    if not solved:
        _logger.warning("Round %d: no attempt could be scored, so the step is skipped.", run.round)
