"""A forked child's life: lock itself down, load one program, and answer requests until it is killed."""

import contextlib
import json
import marshal
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from . import program, wire
from .game import Game
from .wire import FaultKind, ProgramError

_CHANNEL = 3
_FD_BOUND = 64  # The server holds a handful of descriptors, all of them low.
_OUT_OF_MEMORY = b'{"kind": "memory", "message": "MemoryError: the program went over sandbox.memory_mib"}'
_REHEARSAL = """
class RehearsalEnv:
    def reset(self, seed=None): return "", {}
    def step(self, action): return action, 0, False, False, {}
"""


def main(channel: int, settings: dict[str, Any], confine: Callable[[], None]) -> None:
    try:
        request = marshal.loads(wire.read_frame(channel))
        if request.get("stdin"):
            _back_with_file(0, request["stdin"])
        _back_with_file(1, b"")
        confine()
    except OSError as error:
        wire.write_all(channel, wire.frame(wire.NOT_STARTED + str(error).encode()))
        return
    os.dup2(channel, _CHANNEL, inheritable=False)
    os.closerange(_CHANNEL + 1, _FD_BOUND)
    os.register_at_fork(after_in_child=_leave_channel)
    session = _Session(settings)
    while True:
        signal.setitimer(signal.ITIMER_PROF, settings["call_cpu_seconds"])  # Fatal, so it stops C code too.
        reply = session.answer(request)
        wire.write_all(_CHANNEL, reply)
        request = marshal.loads(wire.read_frame(_CHANNEL))


def warm_up(settings: dict[str, Any]) -> None:
    """Plays a trivial game in the server, so children find the interpreter's caches filled and copy fewer pages."""
    namespace: dict[str, Any] = {}
    exec(program.compile_source(_REHEARSAL)[0], namespace)
    session = _Session(settings, Game(namespace, 1, 1))
    for seed in range(20):
        session.answer({"verb": "reset", "arguments": [seed]})
        session.answer({"verb": "step", "arguments": [""]})


def _back_with_file(fd: int, content: bytes) -> None:
    """A real descriptor, unlike a replaced `sys.stdout`, also serves `open(0)`, `os.write` and C code."""
    if hasattr(os, "memfd_create"):
        file = os.memfd_create("stdio")
    else:
        name = f"stdio-{os.getpid()}"
        file = os.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        os.unlink(name)
    if content:
        wire.write_all(file, content)
        os.lseek(file, 0, os.SEEK_SET)
    os.dup2(file, fd)
    os.close(file)


def _leave_channel() -> None:
    """Without seccomp a program can fork, and only the original may reply."""
    with contextlib.suppress(OSError):
        os.close(_CHANNEL)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


_ENCODER = json.JSONEncoder(allow_nan=False, default=_plain)


class _Session:
    """Turns each request into reply frames, whatever the program raises."""

    def __init__(self, settings: dict[str, Any], game: Game | None = None) -> None:
        self._settings = settings
        self._game = game
        self._stdout = sys.stdout
        self._output_fd = 1

    def answer(self, request: dict[str, Any]) -> bytes:
        try:
            reply = self._reply(request)
        except MemoryError:
            reply = _OUT_OF_MEMORY
        if request["verb"] != "run":
            return wire.frame(reply)
        return wire.frame(os.pread(self._output_fd, self._settings["max_output_bytes"], 0)) + wire.frame(reply)

    def _reply(self, request: dict[str, Any]) -> bytes:
        try:
            try:
                value = self._dispatch(request)
            finally:
                self._check_output()  # Takes precedence over the OSError that the failed write raised.
            return self._encode(value)
        except ProgramError as error:
            kind, message = error.kind, str(error)
        except MemoryError as error:
            kind, message = FaultKind.MEMORY, f"{program.describe(error)}: the program went over sandbox.memory_mib"
        except SystemExit as error:
            kind, message = FaultKind.EXIT, program.describe(error)
        except BaseException as error:
            loading = request["verb"] == "reset" and self._game is None
            kind, message = FaultKind.LOAD if loading else FaultKind.EXCEPTION, program.describe(error)
        return _ENCODER.encode({"kind": kind, "message": message}).encode()

    def _dispatch(self, request: dict[str, Any]) -> Any:
        """Any verb but "run" is a method of `Game`. The first is a reset, whose seed also governs the loading."""
        if request["verb"] == "run":
            return self._run(request)
        if self._game is None:
            namespace = program.execute(*_bytecode(request), name="program", seed=request["arguments"][0])
            self._game = Game(namespace, request["max_turns"], self._settings["max_observation_chars"])
        return getattr(self._game, request["verb"])(*request["arguments"])

    def _run(self, request: dict[str, Any]) -> Any:
        self._output_fd = os.dup(1)  # Scripts that write through `open(1, "w")` close the original.
        code, needs_numpy = _bytecode(request)
        if (call := request["call"]) is not None:
            function = program.execute(code, needs_numpy, name="program", seed=0).get(call)
            if not callable(function):
                raise ProgramError(FaultKind.LOAD, f"the program defines no function named {call!r}")
            return function(*json.loads(request["args"]))
        try:
            program.execute(code, needs_numpy, name="__main__", seed=0)
        except SystemExit as error:
            if error.code not in (None, 0):
                raise
        if threading := sys.modules.get("threading"):  # A script is not over until its threads are.
            for thread in threading.enumerate():
                if not thread.daemon and thread is not threading.current_thread():
                    thread.join()
        return None

    def _check_output(self) -> None:
        for stream in (self._stdout, sys.stdout):
            with contextlib.suppress(Exception):
                stream.flush()
        limit = self._settings["max_output_bytes"]
        if os.lseek(self._output_fd, 0, os.SEEK_CUR) > limit:
            raise ProgramError(FaultKind.SIZE, f"the program printed over {limit:,} bytes (sandbox.max_output_bytes)")

    def _encode(self, value: Any) -> bytes:
        try:
            reply = _ENCODER.encode({"value": value}).encode()
        except (TypeError, ValueError, RecursionError) as error:
            raise ProgramError(FaultKind.MALFORMED, f"the return value is not JSON: {error}") from None
        if len(reply) > (limit := self._settings["max_reply_bytes"]):
            raise ProgramError(
                FaultKind.SIZE, f"the result takes {len(reply):,} bytes, over {limit:,} (sandbox.max_reply_bytes)"
            )
        return reply


def _bytecode(request: dict[str, Any]) -> tuple[Any, bool]:
    """Sends the first frame. Compiling can crash or hang, so it happens here, and the pool only keeps the bytes."""
    fresh = b""
    try:
        if "source" in request:
            fresh = marshal.dumps(program.compile_source(request["source"]))
    finally:
        wire.write_all(_CHANNEL, wire.frame(fresh if len(fresh) <= wire.MAX_BYTECODE_BYTES else b""))
    return marshal.loads(fresh or request["bytecode"])
