"""A stateful environment, living in a child process for as long as it is open."""

import dataclasses
import json
import operator
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from .config import SandboxConfig
from .process import Process
from .results import Fault, Step, parse_criteria, parse_reply, parse_step
from .wire import FaultKind, ProgramError

Parsed = TypeVar("Parsed")

MAX_ACTION_CHARS = 100_000

_SURVIVABLE = (FaultKind.EXCEPTION, FaultKind.MALFORMED)


class Environment:
    """What `Sandbox.open` gives. It takes one call at a time.

    An exception or a malformed result leaves the program running. After any other fault, `step` repeats that fault
    and `reset` loads the program afresh.
    """

    def __init__(
        self, spawn: Callable[[], Awaitable[Process]], config: SandboxConfig, code: str, max_turns: int
    ) -> None:
        self._spawn = spawn
        self._config = config
        self._code = code
        self._max_turns = max_turns
        self._process: Process | None = None
        self._fatal: Fault | None = None
        self._turns = 0
        self._busy = False
        self._closed = False

    async def reset(self, seed: int | None = None) -> Step:
        """Starts an episode. The first reset also loads the program, so that the seed governs its constructor too."""
        self._turns = 0
        self._fatal = None
        return await self._advance({"verb": "reset", "seed": None if seed is None else operator.index(seed)})

    async def step(self, action: str) -> Step:
        """Plays one turn. The last turn allowed is truncated whether or not the program counts turns."""
        step = await self._advance({"verb": "step", "action": str(action[:MAX_ACTION_CHARS])})
        self._turns += 1
        if self._turns >= self._max_turns and not step.done:
            return dataclasses.replace(step, truncated=True)
        return step

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Step:
        """Runs one of the program's tools, which takes no turn. The observation is its output."""
        return await self._advance({"verb": "call", "name": str(name), "arguments": json.loads(json.dumps(arguments))})

    async def criteria(self) -> list[bool | str] | Fault:
        """Whether each instruction of a tool-use program counts as carried out, or what its criterion raised."""
        return await self._call({"verb": "criteria"}, parse_criteria)

    async def solution(self) -> str:
        """The program's own account of how to win, if it gives one."""
        result = await self._call({"verb": "solution"}, lambda value: value)
        return result if isinstance(result, str) else ""

    def close(self) -> None:
        """Kills the program. Leaving the `async with` block does this."""
        self._closed = True
        self._kill()

    async def _advance(self, request: dict[str, Any]) -> Step:
        result = await self._call(request, lambda value: parse_step(value, self._config.max_observation_chars))
        return Step("", fault=result) if isinstance(result, Fault) else result

    async def _call(self, request: dict[str, Any], parse: Callable[[Any], Parsed]) -> Parsed | Fault:
        if self._fatal:
            return self._fatal
        if self._process is None and not self._closed and request["verb"] != "reset":
            raise RuntimeError("Call reset() before step(), and again after a call was cancelled or the pool failed.")
        if self._closed or self._busy:
            raise RuntimeError(f"This environment is {'closed' if self._closed else 'in the middle of another call'}.")
        self._busy = True
        try:
            if self._process is None:
                self._process = await self._spawn()
                await self._process.load(self._code, request | {"verb": "open", "max_turns": self._max_turns})
            else:
                await self._process.send(request)
            value, fault = parse_reply(await self._process.receive(self._config.max_reply_bytes))
            if fault is None:
                return parse(value)
            if fault.kind in _SURVIVABLE:
                return fault
        except ProgramError as error:
            fault = Fault(error.kind, str(error))
        except BaseException:
            self._kill()  # Its late reply would be taken for the answer to the next call.
            raise
        finally:
            self._busy = False
        self._kill()
        self._fatal = fault
        return fault

    def _kill(self) -> None:
        if self._process:
            self._process.close()
            self._process = None
