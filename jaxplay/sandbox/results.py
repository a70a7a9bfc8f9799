"""What callers get back, and the checks that a child's reply must pass to become it."""

import dataclasses
import json
import math
from typing import Any

from .wire import MAX_MESSAGE_CHARS, MAX_REWARD, FaultKind, ProgramError


class SandboxError(RuntimeError):
    """The pool failed, not the program. It restarts on next use, so play the episode or run the program again."""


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
        case [str(observation), float(reward), bool(terminated), bool(truncated)] if (
            len(observation) <= max_observation_chars and abs(reward) <= MAX_REWARD
        ):
            return Step(_encodable(observation), reward, terminated, truncated)
    raise _garbled()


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
