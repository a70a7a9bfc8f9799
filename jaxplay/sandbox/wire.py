"""What the pool, the fork server and its children say to each other.

Messages are length-prefixed frames. Requests are marshalled, since they come from the trusted side; replies are JSON.
A child's first frame leaves before any of the program has run, so it alone can be believed: it holds the program's
bytecode if the child compiled it, `NOT_STARTED` and a reason if the child could not be set up, and otherwise nothing.
"""

import enum
import os
import struct

LENGTH = struct.Struct("!I")
ORDER = struct.Struct("!cQ")  # To the server: SPAWN, SPAWN_PINNED, UNPIN, LOOK or END, and the child's number.
OBITUARY = struct.Struct("!id")  # From the server: exit code (negative for a signal) and CPU seconds.
ACTIVITY = struct.Struct("!?QQ")  # From the server: what `procfs.activity` returns.
SPAWN, SPAWN_PINNED, UNPIN, LOOK, END = b"s", b"p", b"u", b"l", b"e"  # A pinned child is never evicted.
EVICTED = 256  # In place of the exit code of a child that the server killed to make room.
NOT_STARTED = b"!"
MAX_BYTECODE_BYTES = 1 << 20
MAX_MESSAGE_CHARS = 1000
MAX_REWARD = 10.0
NOT_FINITE = "the reward must be finite"  # Opens the message of that fault.


class FaultKind(enum.StrEnum):
    """How a program failed."""

    LOAD = "load"  # It does not compile, lacks the class or function, or an environment raised while being built.
    EXCEPTION = "exception"
    TIMEOUT = "timeout"  # It used up its CPU time, or slept too long.
    MEMORY = "memory"
    SIZE = "size"  # Too much output, or too large an observation or return value.
    EXIT = "exit"  # It exited or crashed.
    MALFORMED = "malformed"  # What it returned breaks the contract.


class ProgramError(Exception):
    """Carries a fault to the place where it becomes a result."""

    def __init__(self, kind: FaultKind, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def frame(payload: bytes) -> bytes:
    return LENGTH.pack(len(payload)) + payload


def write_all(fd: int, data: bytes) -> None:
    while data:
        data = data[os.write(fd, data) :]


def read_frame(fd: int) -> bytes:
    """Blocks for one frame from a trusted peer, and raises EOFError if the peer has gone."""
    (size,) = LENGTH.unpack(_read(fd, LENGTH.size))
    return _read(fd, size)


def _read(fd: int, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (chunk := os.read(fd, size - len(data))):
            raise EOFError
        data += chunk
    return data
