"""From failures to cards: votes, the queue, and its consolidation into the bank."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from jaxplay import Run
from jaxplay.methods.sesa.settings import Sesa, SesaConfig
from jaxplay.methods.sesa.solver import Attempts, question_id
from jaxplay.parts import Bank, Card, Question, ask, escape_tags, parse_card, show_passages

LONG_EVIDENCE = 4000  # Characters.
OUTCOMES = ("admitted", "duplicates", "leaks", "evicted")


@dataclass(frozen=True)
class Failure:
    question: Question
    prediction: str
    queries: list[str]
    evidence: str
    card_ids: list[int]
    cards: str  # As the solver saw them, since they may be gone from the bank by the time that this is distilled.
    times: int  # Wrong attempts in its group.

    @property
    def priority(self) -> int:
        return 10 * bool(self.card_ids) + 5 * (self.times >= 2) + 3 * (len(self.evidence) > LONG_EVIDENCE)


def remember(
    run: Run, config: SesaConfig, bank: Bank, queue: Sequence[Failure], results: Sequence[Attempts]
) -> list[Failure]:
    """Counts one vote for each question, and returns the queue with the new failures."""
    by_id, voted = {question_id(failure.question): failure for failure in queue}, set()
    for result in results:
        key = question_id(result.question)
        scored = [(t, r) for t, r in zip(result.transcripts, result.rewards, strict=True) if r is not None]
        answered = [
            (transcript, reward) for transcript, reward in scored if config.judge.accepts(run, transcript.final)
        ]
        if answered and key not in voted:
            bank.vote(result.cards, helpful=answered[0][1] > 0)
            voted.add(key)
        wrong = next((transcript for transcript, reward in answered if not reward and transcript.passages), None)
        if wrong and (result.solved or config.bank.queue == "any_failure" or not config.frontier):
            by_id.pop(key, None)
            by_id[key] = Failure(
                result.question,
                wrong.final or "",
                wrong.queries,
                show_passages(wrong.evidence),
                [card.id for card in result.cards],
                "".join(card.shown(config.prompts.card) for card in result.cards),
                sum(not reward for _, reward in scored),
            )
    return list(by_id.values())[-config.bank.queue_size :]


def distiller_prompt(failure: Failure, config: SesaConfig) -> str:
    return config.prompts.distiller.format(
        question=escape_tags(failure.question.text),
        target=escape_tags(" or ".join(failure.question.answers)),
        prediction=escape_tags(failure.prediction),
        queries=escape_tags("\n".join(failure.queries)),
        evidence=failure.evidence,
        cards=failure.cards,
        categories=", ".join(Card.CATEGORIES),
    )


async def consolidate(run: Run, sesa: Sesa, bank: Bank, queue: list[Failure], bootstrap: bool) -> list[Failure]:
    """Evicts, distils, admits and caps. It returns what stays queued: everything, if no call got through."""
    config = sesa.config.bank
    counts = Counter(evicted=bank.evict(config.evict_after))
    chosen = sorted(queue, key=lambda failure: failure.priority)[::-1][: config.distilled]  # The newest on ties.
    prompts = [distiller_prompt(failure, sesa.config) for failure in chosen]
    replies = await ask(run, "distiller", prompts, sesa.config.distiller, parse_card)
    for failure, (card, _) in zip(chosen, replies, strict=True):
        if card and any(map(card.mentions, failure.question.answers)):
            counts["leaks"] += 1
        elif card:
            card.meta.origin = "bootstrap" if bootstrap else "distilled"
            card.meta.source_id, card.meta.created_step = question_id(failure.question), run.step + 1
            admitted = bank.admit(sesa.embedder, card, config.most_similar)
            counts["admitted" if admitted else "duplicates"] += 1
    counts["evicted"] += bank.cap(config.bootstrap_size if bootstrap else config.size)
    run.log({f"bank/{name}": counts[name] for name in OUTCOMES})
    return queue if all(reply.failure for reply in replies) else []
