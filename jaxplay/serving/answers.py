"""Runs a request's choices on the engines, and writes them in OpenAI's forms."""

import asyncio
import contextlib
import secrets
import time
from collections import Counter
from collections.abc import AsyncGenerator, Sequence
from typing import Any

from jaxplay.runtime.jobs import derive_seed
from jaxplay.sampling import Client, Completion, Engine
from jaxplay.sampling.settings import FAMILY_SIZE
from jaxplay.serving.replies import Reply
from jaxplay.serving.requests import Asked


class Engines:
    """`busy` counts each engine's choices, whether they run or wait."""

    def __init__(self, engines: Sequence[Engine]) -> None:
        self.first, self.busy = engines[0], Counter(dict.fromkeys(engines, 0))

    async def updates(self, asked: Asked) -> AsyncGenerator[tuple[int, list[int] | Completion], None]:
        """Each choice's tokens as they come, and last its completion. Closing this frees the slots."""
        queue: asyncio.Queue[tuple[int, Any]] = asyncio.Queue()
        engine, seed = (
            min(self.busy, key=self.busy.__getitem__),
            secrets.randbits(63) if asked.seed is None else asked.seed,
        )

        client = Client(group=FAMILY_SIZE * secrets.randbits(15))  # Or a reply's speed would tell of others' text.

        def start(index: int) -> asyncio.Task[Completion]:
            prompt, own = asked.prompts[index // asked.n], derive_seed(seed, index)
            reply = engine.generate(
                prompt, asked.sampling, own, client, listener=lambda new: queue.put_nowait((index, new))
            )
            task = asyncio.create_task(reply)
            task.add_done_callback(lambda task: queue.put_nowait((index, task)))
            return task

        tasks = list(map(start, range(len(asked.prompts) * asked.n)))
        self.busy[engine] += (left := len(tasks))
        try:
            while left:
                index, update = await queue.get()
                if isinstance(update, asyncio.Task):
                    update, left = update.result(), left - 1
                yield index, update
        finally:
            self.busy[engine] -= len(tasks)
            for task in tasks:
                task.cancel()


class Answer:
    def __init__(self, asked: Asked, engines: Engines, model: str) -> None:
        self._asked, self._engines = asked, engines
        self._replies = [Reply(asked, engines.first.tokenizer, i) for i in range(len(asked.prompts) * asked.n)]
        self._reasons: dict[int, str] = {}
        self._sampled = 0
        self._head = {
            "id": f"{'chat' * asked.chat}cmpl-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": model,
        }

    async def whole(self) -> dict[str, Any]:
        async with contextlib.aclosing(self._engines.updates(self._asked)) as updates:
            async for index, update in updates:
                if isinstance(update, Completion):
                    self._replies[index].add(update.tokens, last=True)
                    self._finish(index, update)
        choices = [
            self._choice(i, {"message": reply.message()} if self._asked.chat else {"text": reply.parts["content"]})
            for i, reply in enumerate(self._replies)
        ]
        return self._body("chat.completion", choices) | self._usage()

    async def chunks(self) -> AsyncGenerator[dict[str, Any], None]:
        begun = set()
        async with contextlib.aclosing(self._engines.updates(self._asked)) as updates:
            async for index, update in updates:
                if isinstance(update, Completion):
                    delta = self._replies[index].add([], last=True)
                    self._finish(index, update)
                else:
                    delta = self._replies[index].add(update)
                if index not in begun:
                    delta = {"role": "assistant"} | delta
                    begun.add(index)
                if delta or index in self._reasons:
                    part = {"delta": delta} if self._asked.chat else {"text": delta.get("content", "")}
                    yield self._body("chat.completion.chunk", [self._choice(index, part)])
        if self._asked.stream_usage:
            yield self._body("chat.completion.chunk", []) | self._usage()

    def _finish(self, index: int, completion: Completion) -> None:
        self._sampled += len(completion.tokens)
        stopped = "tool_calls" if self._replies[index].calls else "stop"
        self._reasons[index] = stopped if completion.end == "stop" else "length"

    def _choice(self, index: int, part: dict[str, Any]) -> dict[str, Any]:
        return {"index": index, **part, "logprobs": None, "finish_reason": self._reasons.get(index)}

    def _body(self, chat_kind: str, choices: list[dict[str, Any]]) -> dict[str, Any]:
        return self._head | {"object": chat_kind if self._asked.chat else "text_completion", "choices": choices}

    def _usage(self) -> dict[str, Any]:
        given = sum(map(len, self._asked.prompts))
        return {
            "usage": {"prompt_tokens": given, "completion_tokens": self._sampled, "total_tokens": given + self._sampled}
        }
