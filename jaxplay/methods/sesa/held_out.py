"""How the solver attempts a suite of questions, and its own such suite, with the bank off and on."""

import random
from dataclasses import replace

from jaxplay import ChatConfig, Job
from jaxplay.evaluation import Item, ShortAnswers, Suite
from jaxplay.methods.sesa.round import State, bank_of
from jaxplay.methods.sesa.settings import Sesa, SesaConfig
from jaxplay.methods.sesa.solver import search, solver_prompt
from jaxplay.parts import Bank, SearchCorpus, Transcript
from jaxplay.retrieval import Embedder


def kinds(config: SesaConfig) -> list[ShortAnswers]:
    async def solve(job: Job, item: Item, chat: ChatConfig, corpus: SearchCorpus) -> Transcript:
        return await search(config, job, solver_prompt(item.text, item.hints or (), config), chat, corpus)

    kind = ShortAnswers(search=solve, answer_judge=config.judge, search_config=config.search, bank=config.bank)
    return [replace(kind, bank_in_run=_bank) if config.use_bank else kind]


def _bank(sesa: Sesa, state: State) -> tuple[Bank, Embedder]:
    return bank_of(sesa, state), sesa.embedder


def held_out(sesa: Sesa, state: State) -> list[Suite]:
    """One greedy attempt at each question. The score is the one with the bank on, where there is one."""
    config, greedy = sesa.config, replace(sesa.config.solver, temperature=0.0)
    kind = replace(kinds(config)[0], chat=greedy, search_corpus=sesa.search_corpus, judged=config.eval.use_judge)
    off = kind.suite("held_out", list(map(Item.of, sesa.held_out)), metric="off/accuracy")
    if not config.use_bank or config.eval.bank == "off":
        return [off]
    bank = bank_of(sesa, state)
    on = replace(kind.with_bank(off, bank, sesa.embedder), metric="on/accuracy")
    if config.cards == "random":
        rng, shown = random.Random(0), min(config.bank.shown, len(bank.cards))
        on = replace(on, items=[replace(item, hints=rng.sample(bank.cards, shown)) for item in on.items])
    return [on] if config.eval.bank == "on" else [off, on]
