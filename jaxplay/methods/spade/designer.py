"""The designer's side: a program that passes validation, and a hint for it."""

import contextlib
import random
from collections.abc import Sequence
from dataclasses import dataclass, field

from jaxplay import EndpointError, Episode, Job
from jaxplay.environments import Flaw, find_copy, find_flaw, sketch
from jaxplay.methods.spade.briefs import brief, game_name, slot_skills
from jaxplay.methods.spade.memory import Record
from jaxplay.methods.spade.samples import BACK_END, GAME
from jaxplay.methods.spade.settings import SpadeConfig
from jaxplay.text import after_reasoning, extract_program, first_boxed

HINT_TRIES = 3
TOO_LONG = Flaw("broken", "the prompt fills the context; raise sampler.max_context or lower spade.document_words")
SAMPLES = {"the sample game": sketch(GAME, masked=True), "the sample back end": sketch(BACK_END, masked=True)}


@dataclass
class Game:
    code: str
    seed: int  # Its instances derive from this.
    name: str = ""
    skill: str = ""
    hint: str = ""
    episode: Episode | None = None  # How the designer wrote it.
    sketch: list[int] = field(default_factory=list)
    flaw: Flaw | None = None  # One that only the agent's plays brought out.


@dataclass
class Design:
    """What came of one slot: a game, unless every attempt failed."""

    name: str
    game: Game | None = None
    rejected: list[tuple[str, Flaw]] = field(default_factory=list)  # With each program.
    unanswered: list[str] = field(default_factory=list)  # Why each call to an outside designer failed.
    cut_off: int = 0

    @property
    def flawed(self) -> list[tuple[str, Flaw]]:
        """The rejected programs, and the game if its plays showed a flaw."""
        return self.rejected + ([(self.game.code, self.game.flaw)] if self.game and self.game.flaw else [])


def slots(round: int, config: SpadeConfig) -> list[tuple[str, str]]:
    """Each game's name and skill."""
    return [(game_name(round, i, skill), skill) for i, skill in enumerate(slot_skills(round, config))]


async def design(
    job: Job, slot: tuple[str, str], *, corpus: Sequence[str], memory: Sequence[Record], config: SpadeConfig
) -> Design:
    (name, skill), rng = slot, random.Random(job.seed)
    result, known = Design(name), SAMPLES | {record.name: record.sketch for record in memory}
    for _ in range(config.design_tries):
        chat = job.chat(config.designer, None if config.tool_use else config.prompts.system)
        document = rng.choice(corpus) if config.use_corpus else None
        try:
            reply = await chat.reply(brief(document, skill, memory, rng, config))
        except EndpointError as error:
            result.unanswered.append(str(error))
            continue
        code, episode = extract_program(after_reasoning(reply)), chat.episode()
        logic = sketch(code, masked=True) if config.guards.duplicates else []
        result.cut_off += chat.cut_off
        if episode.end == "context" and not reply:
            result.rejected.append(("", TOO_LONG))
        elif flaw := find_copy(logic, known, config.guards) or await _examine(job, code, config):
            result.rejected.append((code, Flaw(flaw.kind, flaw.reason + " (the reply was cut off)" * chat.cut_off)))
        else:
            hint = await write_hint(job, code, config) if config.needs_hints else ""
            result.game = Game(code, job.seed, name, skill, hint, episode, logic)
            break
    return result


def reject_copies(designs: Sequence[Design], config: SpadeConfig) -> None:
    """Slots are filled side by side, so only now can a program be compared with the others of its round."""
    known: dict[str, list[int]] = {}
    for each in designs:
        if each.game and (flaw := find_copy(each.game.sketch, known, config.guards)):
            each.rejected.append((each.game.code, flaw))
            each.game = None
        elif each.game:
            known[each.name] = each.game.sketch


async def _examine(job: Job, code: str, config: SpadeConfig) -> Flaw | None:
    flaw = await find_flaw(job.sandbox, code, config.guards, config.max_turns, needs_tools=config.tool_use)
    return flaw or (await audit(job, code, config) if config.tool_use and config.use_audit else None)


async def audit(job: Job, code: str, config: SpadeConfig) -> Flaw | None:
    """The model's own review. Only a boxed "no" rejects."""
    with contextlib.suppress(EndpointError):
        review = after_reasoning(await job.chat(config.audit).reply(config.prompts.audit.format(code=code))).strip()
        if (first_boxed(review) or "").removeprefix("\\text").strip(" {}.").lower() == "no":
            return Flaw("audit", f"the model's audit found it unsound: {review[-1500:]}")
    return None


async def write_hint(job: Job, code: str, config: SpadeConfig) -> str:
    """The writer sees the source and nothing else."""
    prompt = (config.prompts.tool_hint if config.tool_use else config.prompts.hint).format(code=code)
    with contextlib.suppress(EndpointError):
        for _ in range(HINT_TRIES):
            if hint := after_reasoning(await job.chat(config.hint).reply(prompt)).strip():
                return hint
    return ""
