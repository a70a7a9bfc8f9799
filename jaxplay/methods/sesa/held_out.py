"""Scores the solver on a file of questions, with the bank off and on."""

from jaxplay.methods.sesa.round import State, bank_of
from jaxplay.methods.sesa.settings import Sesa
from jaxplay.methods.sesa.solver import choose_cards, solve
from jaxplay.parts.search.held_out import answer_metrics, self_judged
from jaxplay.parts.skills import Bank
from jaxplay.runtime.run import Run


async def evaluate(run: Run, sesa: Sesa, state: State) -> dict[str, float]:
    """One greedy attempt at each question. The score is the one with the bank on, where there is one."""
    config, questions = sesa.config, sesa.held_out
    metrics: dict[str, float] = {}
    modes = [mode for mode in ("off", "on") if config.eval.bank in (mode, "both")] if config.use_bank else ["off"]
    for mode in modes if questions else ():
        cards = choose_cards(run, sesa, bank_of(sesa, state) if mode == "on" else Bank(), questions)
        transcripts = [only for (only,) in await solve(run, sesa, questions, cards, greedy=True)]
        own = await answer_metrics(run, questions, transcripts, config.judge, config.eval.use_judge)
        metrics |= {f"eval/{mode}/{name}": value for name, value in own.items()}
        metrics["eval/self_judged"] = int(config.eval.use_judge and self_judged(run))
    last = f"eval/{modes[-1]}/accuracy"
    return metrics | ({"eval/score": metrics[last]} if last in metrics else {})
