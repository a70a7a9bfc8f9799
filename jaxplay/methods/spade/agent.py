"""The agent's side: one play of one game."""

from jaxplay.episodes import Episode
from jaxplay.methods.spade.designer import Game
from jaxplay.methods.spade.rewards import episode_return
from jaxplay.methods.spade.settings import SpadeConfig
from jaxplay.run import Job, derive_seed
from jaxplay.text import after_reasoning, boxed_action


async def play(job: Job, game: Game, *, config: SpadeConfig, offset: int = 0, hinted: bool = False) -> Episode:
    """Hinted play number i meets the same instance as unhinted play number i of the round's first step."""
    chat, prompts = job.chat(config.agent), config.prompts
    async with job.sandbox.open(game.code, max_turns=config.max_turns) as env:
        step = await env.reset(derive_seed(game.seed, offset, job.copy) % 2**31)
        if step.fault:
            return chat.episode(None, f"fault: {step.fault}")
        text = prompts.hinted.format(observation=step.observation, hint=game.hint) if hinted else step.observation
        text = prompts.agent.format(observation=text)
        while not step.done:
            reply = await chat.reply(text)
            if chat.cut_off:
                return chat.episode(0.0)
            step = await env.step(boxed_action(after_reasoning(reply)))
            text = step.observation
    end = f"fault: {step.fault}" if step.fault else "terminated" if step.terminated else "truncated"
    return chat.episode(episode_return(step), end)
