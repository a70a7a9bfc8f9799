"""Questions to a frozen role: a judge, a checker, a distiller or a rubric writer."""

import logging
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from jaxplay.endpoints import EndpointError
from jaxplay.errors import UserError
from jaxplay.runtime.jobs import Job
from jaxplay.runtime.run import Run
from jaxplay.sampling import ChatConfig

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
    failures = [reply.failure for reply in replies if reply.failure]
    run.count(f"{role}/calls", len(replies))
    run.count(f"{role}/failed", len(failures))
    run.count(f"{role}/unparsed", unparsed := replies.count(Reply(None)))
    if failures:
        _logger.warning("Round %d: %d calls to the %s failed. One: %s", run.round, len(failures), role, failures[0])
    if 2 * unparsed > len(replies):
        _logger.warning("Round %d: %d of the %s's %d replies did not parse.", run.round, unparsed, role, len(replies))
    by_prompt = dict(zip(asked, replies, strict=True))
    return replies if config.temperature else [by_prompt[prompt] for prompt in prompts]
