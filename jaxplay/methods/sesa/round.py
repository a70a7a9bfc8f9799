"""One step of SESA: propose questions, solve them with cards, learn from the failures, and update both roles."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from jaxplay.episodes import Group
from jaxplay.methods.draws import shuffled
from jaxplay.methods.scores import mean
from jaxplay.methods.search import Question
from jaxplay.methods.search.held_out import answer_figures, self_judged
from jaxplay.methods.sesa.challenger import EXCUSED, GATES, Proposal, propose, reward
from jaxplay.methods.sesa.memory import Failure, consolidate, remember
from jaxplay.methods.sesa.settings import Sesa, SesaConfig
from jaxplay.methods.sesa.solver import Attempts, attempt_all, choose_cards, question_id, solve
from jaxplay.methods.skills import Bank
from jaxplay.run import Run

_logger = logging.getLogger(__name__)


@dataclass
class State:
    bank: Bank | None = None  # None before the first round.
    queue: list[Failure] = field(default_factory=list)
    reusable: list[Question] = field(default_factory=list)  # Recent valid questions, which stand in for rejected ones.
    bootstrapped: bool = False


async def play_round(run: Run, sesa: Sesa, state: State) -> State:
    config, bank = sesa.config, _bank(sesa, state)
    bootstrap = run.step < config.bootstrap_steps
    if config.bootstrap_steps and not bootstrap and not state.bootstrapped:
        state = _end_bootstrap(run, bank)

    proposals = await propose(run, sesa) if config.propose else []
    valid = [proposal for proposal in proposals if not proposal.rejection]
    reusable = state.reusable + [proposal.question for proposal in valid]
    stand_ins = run.rng.choices(reusable, k=len(proposals) - len(valid)) if reusable else _from_file(run, sesa)
    results = await attempt_all(run, sesa, bank, [proposal.question for proposal in valid] + stand_ins)
    for proposal, result in zip(valid, results, strict=False):
        proposal.solved = result.solved
    _report(run, proposals, results, config)
    if all(result.solved is None for result in results):
        return replace(state, bank=bank)

    queue = state.queue
    if config.use_bank and (config.distill or bootstrap):
        queue = remember(run, config, bank, queue, results)
        if (run.step + 1) % config.bank.every == 0 and len(queue) >= config.bank.least_queued:
            queue = await consolidate(run, sesa, bank, queue, bootstrap)
    if config.use_bank:
        run.log({"bank/cards": len(bank.cards), "bank/queued": len(queue), "bank/bootstrap": int(bootstrap)})
        run.workdir.write_records("skill_bank.jsonl", bank.cards)
    run.update(challenger_groups(proposals, config) + [result.group for result in results])
    return State(bank, queue, reusable if run.step % config.reuse_steps else [], state.bootstrapped)


def challenger_groups(proposals: Sequence[Proposal], config: SesaConfig) -> list[Group]:
    episodes = [proposal.transcript.scored(reward(proposal, config)) for proposal in proposals]
    if config.freeze_challenger or not episodes:
        return []
    if config.samples == 1:
        return [Group("challenger", episodes, "none")]
    rows = range(0, len(episodes), config.samples)
    return [Group("challenger", episodes[i : i + config.samples], "standardize_unbiased") for i in rows]


def _bank(sesa: Sesa, state: State) -> Bank:
    if state.bank is not None:
        return state.bank
    bank = Bank()
    bank.add(sesa.first_cards)
    return bank


def _end_bootstrap(run: Run, bank: Bank) -> State:
    _logger.info("Step %d: the bootstrap leaves %d cards. The weights now start over.", run.step, len(bank.cards))
    for card in bank.cards:
        card.meta = replace(card.meta, retrieved=0, helpful=0, hurt=0)
    run.restart_weights()
    return State(bank, bootstrapped=True)


def _from_file(run: Run, sesa: Sesa) -> list[Question]:
    size = sesa.config.rows * sesa.config.samples * bool(sesa.questions)
    places = shuffled(range(run.round * size, (run.round + 1) * size), len(sesa.questions), run.settings.seed)
    return [sesa.questions[place] for place in places]


def _report(run: Run, proposals: Sequence[Proposal], results: Sequence[Attempts], config: SesaConfig) -> None:
    solved = [result.solved for result in results if result.solved is not None]
    wins = Counter(round(share * config.attempts) for share in solved)
    run.log({f"solved/{count}": wins[count] / len(solved) for count in range(config.attempts + 1) if solved})
    run.log({"solver/searches": mean(len(t.queries) for result in results for t in result.transcripts)})
    if not proposals:
        return
    rejections = Counter(proposal.rejection for proposal in proposals)
    valid = [question_id(proposal.question) for proposal in proposals if not proposal.rejection]
    run.log({f"rejected/{name}": rejections[name] for name in (*GATES, *EXCUSED)})
    run.log({"challenger/valid": len(valid) / len(proposals)})
    run.log({"challenger/duplicates": 1 - len(set(valid)) / len(valid)} if valid else {})
    records = (
        {"target": p.target.answer, "hops": p.target.hops, "question": p.transcript.final}
        | {"rejection": p.rejection, "solved": p.solved, "replies": p.transcript.replies}
        for p in proposals
    )
    run.workdir.write_records(f"proposals/round_{run.round:05d}.jsonl", records)
    if not valid:
        reasons = ", ".join(f"{count} {name}" for name, count in rejections.most_common())
        sequel = "the solver gets earlier ones" if results else "the step is skipped"
        _logger.warning("Round %d: no question passed the gates (%s), so %s.", run.round, reasons, sequel)
    elif len(valid) >= 8 and len(set(valid)) <= len(valid) / 4:
        _logger.warning("Round %d: the challenger may have collapsed: it repeats its questions.", run.round)


async def evaluate(run: Run, sesa: Sesa, state: State) -> dict[str, float]:
    """One greedy attempt at each question. The score is the one with the bank on, where there is one."""
    config, questions = sesa.config, sesa.held_out
    figures: dict[str, float] = {}
    modes = [mode for mode in ("off", "on") if config.eval.memory in (mode, "both")] if config.use_bank else ["off"]
    for mode in modes if questions else ():
        cards = choose_cards(run, sesa, _bank(sesa, state) if mode == "on" else Bank(), questions)
        transcripts = [only for (only,) in await solve(run, sesa, questions, cards, greedy=True)]
        own = await answer_figures(run, questions, transcripts, config.judge, config.eval.use_judge)
        figures |= {f"eval/{mode}/{name}": value for name, value in own.items()}
        figures["eval/self_judged"] = int(config.eval.use_judge and self_judged(run))
    last = f"eval/{modes[-1]}/accuracy"
    return figures | ({"eval/score": figures[last]} if last in figures else {})
