"""A stateful environment, living in a child process for as long as it is open."""

import contextlib
import dataclasses
import json
import operator
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from .config import SandboxConfig
from .process import Process
from .results import EvictedError, Fault, SandboxError, Step, parse_criteria, parse_reply, parse_step
from .slots import Slots
from .wire import FaultKind, ProgramError

Parsed = TypeVar("Parsed")

MAX_ACTION_CHARS = 100_000

_SURVIVABLE = (FaultKind.EXCEPTION, FaultKind.MALFORMED)


@dataclasses.dataclass(eq=False, repr=False)
class Environment:
    """What `Sandbox.open` gives. It takes one call at a time.

    An exception or a malformed result leaves the program running. After any other fault, `step` repeats that fault
    and `reset` loads the program afresh.
    """

    _spawn: Callable[[bool], Awaitable[Process]]
    _calls: Slots
    _reruns: Slots
    _config: SandboxConfig
    _code: str
    _max_turns: int

    def __post_init__(self) -> None:
        self._process: Process | None = None
        self._history: list[tuple[dict[str, Any], int]] = []  # The process's requests, each with its reply's hash.
        self._fatal: Fault | None = None
        self._turns = 0
        self._busy = False
        self._closed = False

    async def reset(self, seed: int | None = None) -> Step:
        """Starts an episode. The first reset also loads the program, so that the seed governs its constructor too."""
        self._turns = 0
        self._fatal = None
        return await self._advance("reset", None if seed is None else operator.index(seed))

    async def step(self, action: str) -> Step:
        """Plays one turn. The last turn allowed is truncated whether or not the program counts turns."""
        step = await self._advance("step", str(action[:MAX_ACTION_CHARS]))
        self._turns += 1
        if self._turns >= self._max_turns and not step.done:
            return dataclasses.replace(step, truncated=True)
        return step

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Step:
        """Runs one of the program's tools, which takes no turn. The observation is its output."""
        return await self._advance("call", str(name), json.loads(json.dumps(arguments)))

    async def criteria(self) -> list[bool | str] | Fault:
        """Whether each instruction of a tool-use program counts as carried out, or what its criterion raised."""
        return await self._call("criteria", (), parse_criteria)

    async def solution(self) -> str:
        """The program's own account of how to win, if it gives one."""
        result = await self._call("solution", (), lambda value: value)
        return result if isinstance(result, str) else ""

    def close(self) -> None:
        """Kills the program. Leaving the `async with` block does this."""
        self._closed = True
        self._kill()

    async def _advance(self, verb: str, *arguments: Any) -> Step:
        result = await self._call(verb, arguments, lambda value: parse_step(value, self._config.max_observation_chars))
        return Step("", fault=result) if isinstance(result, Fault) else result

    async def _call(self, verb: str, arguments: tuple[Any, ...], parse: Callable[[Any], Parsed]) -> Parsed | Fault:
        if self._fatal:
            return self._fatal
        if self._process is None and not self._closed and verb != "reset":
            raise RuntimeError("Call reset() before step(), and again after a call was cancelled or the pool failed.")
        if self._closed or self._busy:
            raise RuntimeError(f"This environment is {'closed' if self._closed else 'in the middle of another call'}.")
        self._busy = True
        try:
            async with self._calls:
                value, fault = parse_reply(await self._reply({"verb": verb, "arguments": arguments}))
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
            if self._closed:  # While the call waited for its turn.
                self._kill()
        self._kill()
        self._fatal = fault
        return fault

    async def _reply(self, request: dict[str, Any]) -> bytes:
        """An evicted program is brought back by playing its history again.

        It is pinned for one call only. So nothing ever waits for memory that an idle environment holds.
        """
        with contextlib.suppress(EvictedError):
            return await self._exchange(request)
        history = self._history
        self._kill()
        async with self._reruns:
            with contextlib.suppress(ProgramError):
                for earlier, _ in history:
                    await self._exchange(earlier, pinned=True)
            if self._history != history:
                raise SandboxError("A program was evicted to stay within sandbox.total_memory_mib, and did not repeat.")
            reply = await self._exchange(request, pinned=True)
            if self._process:
                self._process.unpin()
            return reply

    async def _exchange(self, request: dict[str, Any], pinned: bool = False) -> bytes:
        if (process := self._process) is None:
            process = self._process = await self._spawn(pinned)
            await process.load(self._code, request | {"max_turns": self._max_turns})
        else:
            await process.send(request)
        reply = await process.receive(self._config.max_reply_bytes)
        self._history.append((request, hash(reply)))
        return reply

    def _kill(self) -> None:
        self._history = []
        if self._process:
            self._process.close()
            self._process = None
