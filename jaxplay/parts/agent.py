"""The agent's side: one play of one environment, by boxed moves or by tool calls."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

from jaxplay.environments import Action, Moves, episode_return
from jaxplay.environments.probing import act, tool_actions
from jaxplay.episodes import Episode
from jaxplay.errors import require_at_least
from jaxplay.parts.prompting import PromptSet
from jaxplay.runtime.jobs import Job
from jaxplay.sampling import Chat, ChatConfig
from jaxplay.sandbox import Environment, Step
from jaxplay.text import ToolCall, after_reasoning, boxed_action

AGENT = """\
You are playing a text game. Win it, using only the moves that it allows.

{observation}

Think about your move first, then write it inside \\boxed{{}}."""


@dataclass(frozen=True)
class AgentPrompts(PromptSet):
    VERBATIM = ("system", "bad_call")

    agent: str = AGENT
    bad_call: str = "A tool call in that reply does not parse, so none was run. Write it again in the required form."


@dataclass(frozen=True)
class EvalConfig:
    programs: str = ""  # A folder of held-out programs.
    plays: int = 8

    def __post_init__(self) -> None:
        require_at_least(1, self, "plays")


@dataclass(frozen=True)
class AgentConfig:
    """How environments are played, whoever made them."""

    max_turns: int = 25
    train_unfinished: bool = False  # Tool use: whether to train on an episode that ran out of turns or tokens.
    eval: EvalConfig = field(default_factory=EvalConfig)
    agent: ChatConfig = field(default_factory=lambda: ChatConfig(8192, temperature=0.6, top_k=20, top_p=0.95))
    prompts: AgentPrompts = field(default_factory=AgentPrompts)

    def __post_init__(self) -> None:
        require_at_least(1, self, "max_turns")


@dataclass
class Play:
    episode: Episode
    moves: Moves | None = None  # If the program ended it.
    instance: int = 0  # A hash of the first observation.


async def play(
    job: Job,
    code: str,
    seed: int,
    config: AgentConfig,
    *,
    decorate: Callable[[str], str] = str,
    prompt: str | None = None,
    read_action: Callable[[str], str] = boxed_action,
) -> Play:
    """`decorate` may add to the first observation. A game's then goes into `prompt`, by default the agent's."""
    seed %= 2**31
    async with job.sandbox.open(code, max_turns=config.max_turns) as env:
        start = await env.reset(seed)
        chat, text = job.chat(config.agent, tools=start.tools), decorate(start.observation)
        actions: list[Action] = []
        if start.fault:
            return Play(chat.episode(None, f"fault: {start.fault}"))
        if start.tools:
            last = await _use_tools(chat, env, start, text, actions, config)
        else:
            text = (config.prompts.agent if prompt is None else prompt).format(observation=text)
            last = await _make_moves(chat, env, text, actions, read_action)
    end = f"fault: {last.fault}" if last.fault else "terminated" if last.terminated else "truncated"
    episode = chat.episode(0.0) if chat.cut_off else chat.episode(episode_return(last), end)
    if start.tools and not (last.terminated or last.fault or config.train_unfinished):
        episode = episode.untrained()
    return Play(episode, Moves(seed, actions) if last.done else None, zlib.crc32(start.observation.encode()))


async def _make_moves(
    chat: Chat, env: Environment, text: str, actions: list[Action], read_action: Callable[[str], str]
) -> Step:
    step = Step(text)
    while not step.done:
        reply = await chat.reply(step.observation)
        if chat.cut_off:
            break
        actions.append(action := read_action(after_reasoning(reply)))
        step = await env.step(action)
    return step


async def _use_tools(
    chat: Chat, env: Environment, start: Step, text: str, actions: list[Action], config: AgentConfig
) -> Step:
    step = Step(text)
    results: list[str] = []
    for _ in range(config.max_turns):
        reply = await (chat.reply_to_tools(results) if results else chat.reply(step.observation))
        if chat.cut_off:
            break
        results, asked = [], tool_actions(reply, start.tools)
        if asked is None:
            chat.mask_reply()
            step = Step(config.prompts.bad_call)
        for action in asked or ():
            actions.append(action)
            if (step := await act(env, action)).done:
                return step
            results += [step.observation] * isinstance(action, ToolCall)
    return step
