"""What callers get back, and the checks that a child's reply must pass to become it."""

import dataclasses
import json
import math
from typing import Any

from .wire import MAX_MESSAGE_CHARS, MAX_REWARD, FaultKind, ProgramError

_MAX_SCHEMA_DEPTH = 32


class SandboxError(RuntimeError):
    """The pool failed, not the program. It restarts on next use, so play the episode or run the program again."""


class StalledError(SandboxError):
    """The host gave a program no CPU time for so long that the pool gave up on it."""


class EvictedError(SandboxError):
    """A program was killed because all of them together held too much memory. The pool then runs it again."""


@dataclasses.dataclass(frozen=True)
class Fault:
    """A failure that is the program's own doing."""

    kind: FaultKind
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


@dataclasses.dataclass(frozen=True)
class Step:
    """The outcome of a reset or a step. With a fault the other fields are blank: the caller decides its worth."""

    observation: str
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    fault: Fault | None = None
    tools: tuple[dict[str, Any], ...] = ()  # OpenAI function schemas, which only a reset gives.

    @property
    def done(self) -> bool:
        return self.terminated or self.truncated or self.fault is not None


@dataclasses.dataclass(frozen=True)
class Result:
    """The outcome of a one-shot run. `output` is lost if the process was killed."""

    output: str
    value: Any = None
    fault: Fault | None = None


def parse_reply(payload: bytes) -> tuple[Any, Fault | None]:
    """Trusts nothing: the program shares a process with the code that wrote the reply."""
    try:
        reply = _DECODER.decode(payload.decode())
        if "value" in reply:
            return reply["value"], None
        return None, Fault(FaultKind(reply["kind"]), _encodable(reply["message"][:MAX_MESSAGE_CHARS]))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise _garbled() from None


def parse_step(value: Any, max_observation_chars: int) -> Step:
    match value:
        case [str(observation), float(reward), bool(terminated), bool(truncated), tools] if (
            len(observation) <= max_observation_chars and abs(reward) <= MAX_REWARD
        ):
            return Step(_encodable(observation), reward, terminated, truncated, tools=_schemas(tools))
    raise _garbled()


def parse_criteria(value: Any) -> list[bool | str]:
    if not (isinstance(value, list) and all(isinstance(each, bool | str) for each in value)):
        raise _garbled()
    return [_encodable(each[:MAX_MESSAGE_CHARS]) if isinstance(each, str) else each for each in value]


def _schemas(tools: Any) -> tuple[dict[str, Any], ...]:
    """A chat template walks through these in the trainer's process, so they must have the form that it expects."""
    if not isinstance(tools, list):
        raise ProgramError(FaultKind.MALFORMED, "get_tools() must return a list")
    for index, tool in enumerate(tools):
        match tool:
            case {"function": {"name": str(name), **rest}} if name and isinstance(rest.get("parameters", {}), dict):
                continue
        form = '{"type": "function", "function": {"name": "...", "parameters": {...}}}'
        raise ProgramError(FaultKind.MALFORMED, f"tool {index} of get_tools() must have the form {form}")
    return tuple(_tame(tools, _MAX_SCHEMA_DEPTH))


def _tame(value: Any, depth: int) -> Any:
    if not depth:
        raise ProgramError(FaultKind.MALFORMED, f"a tool schema is nested over {_MAX_SCHEMA_DEPTH} levels deep")
    if isinstance(value, dict):
        return {_encodable(key): _tame(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_tame(item, depth - 1) for item in value]
    return _encodable(value) if isinstance(value, str) else value


def _garbled() -> ProgramError:
    return ProgramError(FaultKind.MALFORMED, "the reply is unreadable; the program may have written to its channel")


def _encodable(text: str) -> str:
    """Replaces lone surrogates, which JSON lets through and tokenizers and log files reject."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
