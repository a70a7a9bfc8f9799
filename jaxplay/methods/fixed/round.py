"""One update on fixed environments: the next programs of a pool, or new questions from generators."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from jaxplay import ChatConfig, Episode, Group, Job, Run, UserError
from jaxplay.environments import Generator
from jaxplay.methods.fixed.difficulty import Window
from jaxplay.methods.fixed.settings import FixedConfig, LoadedConfig
from jaxplay.parts import curriculum, mean, next_batch, play, returns, success


@dataclass
class State:
    windows: dict[str, Window] = field(default_factory=dict)  # By generator.
    pool_size: int = 0


class Question(NamedTuple):
    generator: Generator
    level: int
    seed: int


async def play_round(run: Run, loaded: LoadedConfig, state: State) -> State:
    config = loaded.config

    async def play_program(job: Job, code: str) -> Episode:
        return (await play(job, code, job.seed, config)).episode

    async def play_question(job: Job, question: Question) -> Episode:
        """All plays of a question share its seed."""
        return await answer(config, job, question.generator.program(question.level), question.seed, config.agent)

    if loaded.programs:
        if state.pool_size not in (0, len(loaded.programs)):
            raise UserError(
                f"{config.programs} held {state.pool_size} programs when this run began, and now holds "
                f"{len(loaded.programs)}. Restore it, or use a new workdir."
            )
        programs = next_batch(run, loaded.programs, config.problems)
        plays = await run.map("agent", play_program, programs, config.plays)
        _update(run, plays)
        return State(pool_size=len(loaded.programs))

    windows = {each.name: state.windows.get(each.name, Window()) for each in loaded.generators}
    questions = [
        Question(generator, windows[generator.name].draw(run.rng, config.window), run.rng.getrandbits(31))
        for generator in run.rng.choices(loaded.generators, k=config.problems)
    ]
    plays = await run.map("agent", play_question, questions, config.plays)
    _update(run, plays)
    for generator in loaded.generators:
        window = windows[generator.name]
        at_top = [e for q, own in zip(questions, plays, strict=True) if q[:2] == (generator, window.top) for e in own]
        windows[generator.name] = window.after(returns(at_top), config.window, generator.top_level)
    run.log({"fixed/top_level": mean(w.top for w in windows.values()), "fixed/level": mean(q.level for q in questions)})
    return State(windows)


def _update(run: Run, plays: list[list[Episode]]) -> None:
    run.log(curriculum(map(success, plays)))
    run.update([Group("agent", episodes) for episodes in plays])


async def answer(config: FixedConfig, job: Job, code: str, seed: int, chat: ChatConfig) -> Episode:
    """The generator reads the whole reply."""
    config = replace(config, agent=chat)
    return (await play(job, code, seed, config, prompt=config.prompts.question, read_action=str)).episode
