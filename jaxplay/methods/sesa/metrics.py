"""What a round of SESA reports."""

import logging
from collections import Counter
from collections.abc import Sequence

from jaxplay import Run
from jaxplay.methods.sesa.challenger import EXCUSED, GATES, Proposal
from jaxplay.methods.sesa.settings import SesaConfig
from jaxplay.methods.sesa.solver import Attempts
from jaxplay.parts import Bank, archive, curriculum, mean, report_proposals

_logger = logging.getLogger(__name__)


def report(
    run: Run, config: SesaConfig, proposals: Sequence[Proposal], results: Sequence[Attempts], bank: Bank, queued: int
) -> None:
    solved = [result.solved for result in results if result.solved is not None]
    wins = Counter(round(share * config.attempts) for share in solved)
    run.log({f"solved/{count}": wins[count] / len(solved) for count in range(config.attempts + 1) if solved})
    run.log(curriculum(solved))
    run.log({"solver/searches": mean(len(t.queries) for result in results for t in result.transcripts)})
    if solved and config.use_bank:
        bootstrap = run.step < config.bootstrap_steps
        run.log({"bank/cards": len(bank.cards), "bank/queued": queued, "bank/bootstrap": int(bootstrap)})
        run.workdir.write_records("skill_bank.jsonl", [card.record() for card in bank.cards])
    if not proposals:
        return
    report_proposals(run, "challenger", [(p.question.text, p.rejection) for p in proposals], (*GATES, *EXCUSED))
    records = (
        {"target": p.target.answer, "hops": p.target.hops, "question": p.transcript.final}
        | {"rejection": p.rejection, "solved": p.solved, "replies": p.transcript.replies}
        for p in proposals
    )
    archive(run, records)
    if not solved:
        _logger.warning("Round %d: no attempt could be scored, so the step is skipped.", run.round)
