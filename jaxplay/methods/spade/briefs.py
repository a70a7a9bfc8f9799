"""What the designer is asked for in each slot of a round."""

import random
import re
from collections.abc import Sequence

from jaxplay.methods.spade import samples
from jaxplay.methods.spade.memory import Record, examples
from jaxplay.methods.spade.settings import SpadeConfig
from jaxplay.methods.spade.topics import DOMAINS, GAME_SKILLS, IDEAS, TOOL_SKILLS, VARIANTS


def slot_skills(round: int, config: SpadeConfig) -> list[str]:
    """The skill of each slot. The active skills move on through the list from round to round."""
    active = min(config.active_skills, len(config.skills))
    return [config.skills[(round * active + slot % active) % len(config.skills)] for slot in range(config.games)]


def game_name(round: int, slot: int, skill: str) -> str:
    return f"game_{round:05d}_{slot:03d}_{re.sub(r'[^a-z0-9]+', '_', skill.lower())}"


def brief(document: str | None, skill: str, memory: Sequence[Record], rng: random.Random, config: SpadeConfig) -> str:
    prompts = config.prompts
    fields = {
        "skill": skill,
        "gloss": (GAME_SKILLS | TOOL_SKILLS).get(skill, skill),
        "examples": examples(memory, skill, rng, config) if config.use_memory else "",
    }
    if config.tool_use:
        return prompts.tool_designer.format(
            document="" if document is None else prompts.tool_document.format(document=_cut(document, config)),
            domain=rng.choice(DOMAINS),
            variant=rng.choices(list(VARIANTS), list(VARIANTS.values()))[0],
            sample=samples.BACK_END,
            **fields,
        )
    if document is None:
        ideas = rng.sample(IDEAS.get(skill) or [idea for each in IDEAS.values() for idea in each], 3)
        return prompts.ungrounded_designer.format(
            ideas="\n".join(f"- {idea}" for idea in ideas), sample=samples.GAME, **fields
        )
    return prompts.designer.format(document=_cut(document, config), **fields)


def _cut(document: str, config: SpadeConfig) -> str:
    words = document.split(maxsplit=config.document_words)
    if len(words) <= config.document_words:
        return document
    return config.prompts.cut_document.format(document=document[: -len(words[-1])].rstrip())
