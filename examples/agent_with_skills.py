"""A method that no paper has: SPADE's agent, with SESA's skill bank. Lost games become cards for later ones.

Run: jaxplay train examples/agent_with_skills.py --config.model.name=MODEL --workdir runs/skills
"""

from dataclasses import dataclass, field
from pathlib import Path

from ml_collections import ConfigDict

from jaxplay import ChatConfig, Episode, Group, Job, Method, Run, default_config
from jaxplay.parts import (
    AgentConfig,
    Bank,
    Card,
    ask,
    escape_tags,
    next_batch,
    open_embedder,
    parse_card,
    play,
    read_programs,
)

DISTIL = """A player lost this game:
<game>{game}</game>
Write one lesson for games like it, as a JSON object. "description" says what to do, "triggers" lists signs of such a
game, "avoid" lists mistakes, and "query_templates" lists moves to try."""

EMBEDDER = open_embedder("words")


@dataclass(frozen=True)
class Config(AgentConfig):
    programs: str = str(Path(__file__).parent / "environments")
    games: int = 8  # In an update.
    plays: int = 8  # Of each.
    distiller: ChatConfig = field(default_factory=lambda: ChatConfig(512, temperature=0.7))


@dataclass
class State:
    bank: Bank = field(default_factory=Bank)


async def play_round(run: Run, config: Config, state: State) -> State:
    bank, programs = state.bank, next_batch(run, list(read_programs(config.programs).values()), config.games)
    games = [(code, run.rng.getrandbits(31)) for code in programs]

    async def attempt(job: Job, game: tuple[str, int]) -> tuple[Episode, list[Card]]:
        cards: list[Card] = []

        def with_cards(observation: str) -> str:
            cards.extend(bank.retrieve(EMBEDDER, [observation], k=3)[0])
            return "".join(card.shown() for card in cards) + observation

        return (await play(job, *game, config, decorate=with_cards)).episode, cards

    results = await run.map("agent", attempt, games, n=config.plays)
    lost = []
    for plays in results:  # The bank changes only here, outside `map`, so that all hosts keep the same one.
        scored = [(episode, cards) for episode, cards in plays if episode.reward is not None]
        for episode, cards in scored[:1]:
            bank.vote(cards, helpful=episode.reward == 1)
        lost += [episode for episode, _ in scored if episode.reward != 1][:1]

    transcripts = ["\n".join(message["content"] for message in episode.messages) for episode in lost]
    prompts = [DISTIL.format(game=escape_tags(text)) for text in transcripts]
    for card, _ in await ask(run, "distiller", prompts, config.distiller, parse_card):
        if card:
            bank.admit(EMBEDDER, card, most_similar=0.9)
    bank.evict(after=8)
    bank.cap(size=100)

    run.log({"bank/cards": len(bank.cards)})
    run.update([Group("agent", [episode for episode, _ in plays]) for plays in results])
    return state


# `ask` goes to the role "judge", here the frozen starting model, unless outside.distiller names another.
ROLES = {"agent": "policy", "judge": "base"}
METHOD = Method("skills", play_round, config=Config, state=State, roles=ROLES, outside_roles=("distiller",))


def get_config() -> ConfigDict:
    return default_config(__file__)
