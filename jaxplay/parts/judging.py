"""Questions to a frozen role: a judge, a checker, a distiller or a rubric writer."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from jaxplay.endpoints import EndpointError
from jaxplay.errors import UserError
from jaxplay.runtime.jobs import Job
from jaxplay.runtime.run import Run
from jaxplay.sampling import ChatConfig

Item = TypeVar("Item")
Result = TypeVar("Result")
Value = TypeVar("Value")

_logger = logging.getLogger(__name__)


class Reply(NamedTuple, Generic[Value]):
    value: Value | None  # None if the reply did not parse, or if there was none.
    failure: str = ""  # Why there was none. That says nothing about the work that was to be judged.


async def ask(
    run: Run,
    role: str,
    prompts: Sequence[str],
    config: ChatConfig,
    read: Callable[[str], Value | None],
    retry: str = "",
) -> list[Reply[Value]]:
    """One reply for each prompt, counted under `role`. A reply that `read` refuses is followed up once with `retry`.

    The role "judge" answers, unless the config names an outside model for `role`.
    """

    async def call(job: Job, prompt: str) -> Reply[Value]:
        chat = job.chat(config)
        try:
            value = read(await chat.reply(prompt))
            if value is None and retry and not chat.full:
                value = read(await chat.reply(retry))
        except EndpointError as error:
            return Reply(None, str(error))
        return Reply(
            value, "the prompt and reply do not fit in sampler.max_context" if value is None and chat.full else ""
        )

    if isinstance(prompts, str):
        raise UserError("ask takes a list of prompts, not one string. Write [prompt].")
    asked = list(prompts if config.temperature else dict.fromkeys(prompts))  # A greedy reply would only repeat itself.
    replies = await run.map(run.settings.outside_or(role, "judge"), call, asked)
    run.count(f"{role}/calls", len(replies))
    run.count(f"{role}/failed", sum(bool(reply.failure) for reply in replies))
    run.count(f"{role}/unparsed", replies.count(Reply(None)))
    run.dispatcher.report(_warn, (run.round, role), replies)
    by_prompt = dict(zip(asked, replies, strict=True))
    return replies if config.temperature else [by_prompt[prompt] for prompt in prompts]


def _warn(round: int, role: str, replies: list[Reply[Any]]) -> None:
    if failures := [reply.failure for reply in replies if reply.failure]:
        _logger.warning("Round %d: %d calls to the %s failed. One: %s", round, len(failures), role, failures[0])
    if 2 * (unparsed := replies.count(Reply(None))) > len(replies):
        _logger.warning("Round %d: %d of the %s's %d replies did not parse.", round, unparsed, role, len(replies))


async def play_and_judge(
    run: Run,
    role: str,
    play: Callable[[Job, Item], Awaitable[Result]],
    items: Sequence[Item],
    n: int,
    judge_role: str | None,
    judge: Callable[[Sequence[Item], list[list[Result]]], Awaitable[list[Value]]],
) -> list[Value]:
    """Attempts each item `n` times. `judge` takes some items and their attempts, and gives a value for each item.

    An item is judged as soon as its attempts end, unless the engines would have to change weights for `judge_role`.
    """

    async def both(job: Job, item: Item) -> Value:
        return (await judge([item], await run.map(role, play, [item], n)))[0]

    source_of = run.settings.source_of
    if source_of(judge_role and run.settings.outside_or(judge_role, "judge")) in (None, source_of(role)):
        return await run.map(None, both, items)
    return await judge(items, await run.map(role, play, items, n))
