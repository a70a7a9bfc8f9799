"""One update on fixed environments: the next programs of a pool, or new questions from generators."""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from jaxplay.environments.generators import Generator, found_no_question
from jaxplay.episodes import Episode, Group
from jaxplay.errors import UserError
from jaxplay.methods.fixed.difficulty import Window
from jaxplay.methods.fixed.settings import FixedConfig, LoadedConfig
from jaxplay.methods.spade import held_out
from jaxplay.parts.agent import play
from jaxplay.parts.draws import next_batch
from jaxplay.parts.scores import curriculum, mean, returns, success
from jaxplay.runtime.jobs import Job, derive_seed
from jaxplay.runtime.run import Run


@dataclass
class State:
    windows: dict[str, Window] = field(default_factory=dict)  # By generator.
    pool_size: int = 0


class Question(NamedTuple):
    generator: Generator
    level: int
    seed: int
    held_out: bool = False


async def play_round(run: Run, loaded: LoadedConfig, state: State) -> State:
    config = loaded.config
    if loaded.programs:
        if state.pool_size not in (0, len(loaded.programs)):
            raise UserError(
                f"{config.programs} held {state.pool_size} programs when this run began, and now holds "
                f"{len(loaded.programs)}. Restore it, or use a new workdir."
            )
        programs = next_batch(run, [code for code in loaded.programs if code not in loaded.held_out], config.problems)
        plays = await run.map("agent", partial(_play_program, config=config), programs, config.plays)
        _update(run, plays)
        return State(pool_size=len(loaded.programs))

    windows = {each.name: state.windows.get(each.name, Window()) for each in loaded.generators}
    questions = [
        Question(generator, windows[generator.name].draw(run.rng, config.window), run.rng.getrandbits(31))
        for generator in run.rng.choices(loaded.generators, k=config.problems)
    ]
    plays = await run.map("agent", partial(_answer, config=config), questions, config.plays)
    _update(run, plays)
    for generator in loaded.generators:
        window = windows[generator.name]
        at_top = [e for q, own in zip(questions, plays, strict=True) if q[:2] == (generator, window.top) for e in own]
        windows[generator.name] = window.after(returns(at_top), config.window, generator.top_level)
    run.log({"fixed/top_level": mean(w.top for w in windows.values()), "fixed/level": mean(q.level for q in questions)})
    return State(windows)


async def evaluate(run: Run, loaded: LoadedConfig, state: State) -> dict[str, float]:
    """On `eval.programs` if there are any, and otherwise on questions that the generators keep from training."""
    config = loaded.config
    if config.eval.programs:
        return await held_out.evaluate(run, config, state)
    questions = [
        Question(generator, config.eval.level, derive_seed("held out", generator.name, i), held_out=True)
        for generator in loaded.generators
        for i in range(config.eval.questions_each)
    ]
    plays = await run.map("agent", partial(_answer, config=config), questions, config.eval.plays)
    episodes = [episode for own in plays for episode in own]
    asked = [episode for episode in episodes if not found_no_question(episode.end)]
    return held_out.success_metrics(asked) | ({"eval/left_out": len(episodes) - len(asked)} if episodes else {})


def _update(run: Run, plays: list[list[Episode]]) -> None:
    run.log(curriculum(map(success, plays)))
    run.update([Group("agent", episodes) for episodes in plays])


async def _play_program(job: Job, code: str, *, config: FixedConfig) -> Episode:
    return (await play(job, code, job.seed, config)).episode


async def _answer(job: Job, question: Question, *, config: FixedConfig) -> Episode:
    """All plays of a question share its seed, and the generator reads the whole reply."""
    code = question.generator.program(question.level, question.held_out)
    return (await play(job, code, question.seed, config, prompt=config.prompts.question, read_action=str)).episode
