"""The designer's side: a brief, a program that passes validation, and a hint for it."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from jaxplay.episodes import Episode
from jaxplay.methods.spade.memory import Record, examples
from jaxplay.methods.spade.prompts import SKILL_GLOSSES
from jaxplay.methods.spade.settings import SpadeConfig
from jaxplay.programs import find_flaw
from jaxplay.run import Job
from jaxplay.text import after_reasoning, extract_program

HINT_TRIES = 3
TOO_LONG = "the prompt fills the context; raise sampler.max_context or lower spade.document_words"


@dataclass
class Game:
    code: str
    seed: int  # Its instances derive from this.
    name: str = ""
    skill: str = ""
    hint: str = ""
    episode: Episode | None = None  # How the designer wrote it.


@dataclass
class Design:
    """What came of one slot: a game, unless every attempt was rejected."""

    game: Game | None = None
    rejected: list[tuple[str, str]] = field(default_factory=list)  # (Program, reason).
    cut_off: int = 0


def slot_skills(round: int, config: SpadeConfig) -> list[str]:
    """The skill of each slot. The active skills move on through the list from round to round."""
    first = round * config.active_skills
    return [config.skills[(first + slot % config.active_skills) % len(config.skills)] for slot in range(config.games)]


def brief(document: str, skill: str, memory: Sequence[Record], rng: random.Random, config: SpadeConfig) -> str:
    words = document.split(maxsplit=config.document_words)
    if len(words) > config.document_words:
        document = config.prompts.cut_document.format(document=document[: -len(words[-1])].rstrip())
    return config.prompts.designer.format(
        document=document,
        skill=skill,
        gloss=SKILL_GLOSSES.get(skill, skill),
        examples=examples(memory, skill, rng, config),
    )


def game_name(round: int, slot: int, skill: str) -> str:
    return f"game_{round:05d}_{slot:03d}_{re.sub(r'[^a-z0-9]+', '_', skill.lower())}"


async def design(
    job: Job, slot: tuple[str, str], *, corpus: Sequence[str], memory: Sequence[Record], config: SpadeConfig
) -> Design:
    """`slot` is the game's name and its skill."""
    (name, skill), rng, result = slot, random.Random(job.seed), Design()
    for _ in range(config.attempts):
        chat = job.chat(config.designer, config.prompts.system)
        code = extract_program(after_reasoning(await chat.reply(brief(rng.choice(corpus), skill, memory, rng, config))))
        result.cut_off += chat.cut_off
        if not chat.episode().segments:
            result.rejected.append(("", TOO_LONG))
        elif flaw := await find_flaw(job.sandbox, code):
            result.rejected.append((code, f"{flaw} (the reply was cut off)" if chat.cut_off else flaw))
        else:
            hint = await write_hint(job, code, config) if config.hinted_plays else ""
            result.game = Game(code, job.seed, name, skill, hint, chat.episode())
            break
    return result


async def write_hint(job: Job, code: str, config: SpadeConfig) -> str:
    """The writer sees the source and nothing else."""
    for _ in range(HINT_TRIES):
        if hint := after_reasoning(await job.chat(config.hint).reply(config.prompts.hint.format(code=code))).strip():
            return hint
    return ""
