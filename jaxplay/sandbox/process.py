"""The pool's end of one child: frames in and out under a limit on its sleep, and the cause when the child dies."""

import asyncio
import collections
import marshal
import signal
import socket
import threading
from typing import Any, NoReturn

from . import wire
from .config import SandboxConfig, may_run
from .launcher import ForkServer
from .results import EvictedError, SandboxError, StalledError
from .slots import wake
from .wire import FaultKind, ProgramError

_CHUNK_BYTES = 1 << 16
_TICK_SECONDS = 1.0
_OBITUARY_SECONDS = 60.0
_PATIENCE = 5  # A child that gets no CPU time for this many times `call_wall_seconds` is given up.
_CACHED_BYTES = 64 << 20


class BytecodeCache:
    """Spares all but the first episode of a program its compilation. The bytes are never opened in this process."""

    def __init__(self) -> None:
        self._entries: collections.OrderedDict[str, bytes] = collections.OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def get(self, source: str) -> bytes | None:
        return self._entries.get(source)

    def put(self, source: str, bytecode: bytes) -> None:
        with self._lock:
            if source not in self._entries:
                self._entries[source] = bytecode
                self._size += len(source) + len(bytecode)
            while self._size > _CACHED_BYTES:
                self._size -= sum(map(len, self._entries.popitem(last=False)))


class Process:
    """A child. After any exception, ProgramError included, it is out of step and can only be closed."""

    def __init__(self, server: ForkServer, config: SandboxConfig, cache: BytecodeCache, pinned: bool) -> None:
        self._server = server
        self._config = config
        self._cache = cache
        self._number, self._channel = server.spawn(pinned)
        self._received = bytearray()
        self._tick = min(_TICK_SECONDS, config.call_wall_seconds / 8)
        self._waited = self._slept = self._stalled = 0.0  # Seconds of this call. The first are not yet accounted for.
        self._naps = self._cpu_ticks = 0  # At the last look.

    async def load(self, source: str, request: dict[str, Any]) -> None:
        """Sends the program with its first request, which saves a round trip."""
        if len(source) > (most := self._config.max_program_chars):
            size = f"{len(source):,} characters, over {most:,}"
            raise ProgramError(FaultKind.SIZE, f"the program has {size} (sandbox.max_program_chars)")
        if not may_run(self._config, self._server.missing, source, request.get("call"), request.get("args", "[]")):
            raise ProgramError(FaultKind.LOAD, "it was not run: the demo does not know it, and it cannot be confined")
        bytecode = self._cache.get(source)
        await self.send(request | ({"bytecode": bytecode} if bytecode else {"source": source}))
        first = await self.receive(wire.MAX_BYTECODE_BYTES)
        if first.startswith(wire.NOT_STARTED):
            raise SandboxError(f"The sandbox could not start a process: {first[1:].decode()}")
        if first:
            self._cache.put(source, first)

    async def send(self, request: dict[str, Any]) -> None:
        """Also starts the clocks, which run until the next request."""
        self._waited = self._slept = self._stalled = 0.0
        data = wire.frame(marshal.dumps(request))
        while data:
            try:
                data = data[self._channel.send(data) :]
            except BlockingIOError:
                await self._wait(writing=True)
            except OSError:
                return  # The child has died, and `receive` will find out why.

    async def receive(self, limit: int) -> bytes:
        await self._fill(wire.LENGTH.size)
        (size,) = wire.LENGTH.unpack_from(self._received)
        if size > limit:
            raise ProgramError(FaultKind.SIZE, f"the program announced a reply of {size:,} bytes, over {limit:,}")
        end = wire.LENGTH.size + size
        await self._fill(end)
        payload = bytes(self._received[wire.LENGTH.size : end])
        del self._received[:end]
        return payload

    def unpin(self) -> None:
        self._server.order(wire.UNPIN, self._number)

    def close(self) -> None:
        self._server.order(wire.END, self._number)
        self._channel.close()

    async def _fill(self, size: int) -> None:
        while len(self._received) < size:
            await self._wait()
            if (chunk := _read(self._channel)) == b"":
                await self._fail(timed_out=False)
            self._received += chunk or b""

    async def _wait(self, *, writing: bool = False) -> None:
        """Waits for the channel, one tick at most. A tick counts against the program only if it chose to sleep.

        One that computes is left to its CPU limits, however slowly a busy host lets it reach them.
        """
        if self._waited >= self._tick:
            awake, naps, cpu_ticks = wire.ACTIVITY.unpack(await self._ask(wire.LOOK))
            self._slept += self._waited * (not awake or naps != self._naps)
            self._stalled = (self._stalled + self._waited) * (cpu_ticks == self._cpu_ticks and awake)
            self._waited, self._naps, self._cpu_ticks = 0.0, naps, cpu_ticks
            if self._slept >= self._config.call_wall_seconds:
                await self._fail(timed_out=True)
            if self._stalled >= _PATIENCE * self._config.call_wall_seconds:
                raise StalledError(f"the host gave the sandbox no CPU time for {self._stalled:.0f} s")
        self._waited += await _ready(self._channel, self._tick, writing=writing)

    async def _ask(self, verb: bytes) -> bytes:
        """Only a server that can still answer shows that the program, and not the pool, is at fault."""
        waited = 0.0
        with self._server.ask(verb, self._number) as channel:
            while (answer := _read(channel)) is None and waited < _OBITUARY_SECONDS:
                waited += await _ready(channel, _TICK_SECONDS)
        if not answer:
            self._server.abandon()
            raise SandboxError("The sandbox's fork server has stopped. It restarts on next use, so try again.")
        return answer

    async def _fail(self, *, timed_out: bool) -> NoReturn:
        obituary = await self._ask(wire.END)
        raise _cause(self._config, timed_out, *wire.OBITUARY.unpack(obituary))


def _read(channel: socket.socket) -> bytes | None:
    """Returns nothing at the end of the stream, and None if there is nothing yet."""
    try:
        return channel.recv(_CHUNK_BYTES)
    except BlockingIOError:
        return None
    except OSError:
        return b""


async def _ready(channel: socket.socket, most: float, *, writing: bool = False) -> float:
    """Returns the seconds waited. The cap keeps a loop that a compilation held up from counting for more."""
    loop = asyncio.get_running_loop()
    watch, unwatch = (loop.add_writer, loop.remove_writer) if writing else (loop.add_reader, loop.remove_reader)
    ready, began, fd = loop.create_future(), loop.time(), channel.fileno()
    timer = loop.call_at(began + most, wake, ready)
    watch(fd, wake, ready)
    try:
        await ready
    finally:
        unwatch(fd)
        timer.cancel()
    return min(loop.time() - began, most)


def _cause(config: SandboxConfig, timed_out: bool, code: int, cpu_seconds: float) -> Exception:
    if code == wire.EVICTED:
        return EvictedError()
    if code == -signal.SIGPROF:
        message = f"a call used over {config.call_cpu_seconds:g} s of CPU (sandbox.call_cpu_seconds)"
    elif code == -signal.SIGXCPU or cpu_seconds >= config.episode_cpu_seconds:
        message = f"the program used over {config.episode_cpu_seconds} s of CPU in all (sandbox.episode_cpu_seconds)"
    elif timed_out:
        message = f"a call did not return within {config.call_wall_seconds:g} s (sandbox.call_wall_seconds)"
    elif code < 0:
        return ProgramError(FaultKind.EXIT, f"the program died of signal {-code} ({signal.strsignal(-code)})")
    else:
        return ProgramError(FaultKind.EXIT, f"the program exited with status {code}")
    return ProgramError(FaultKind.TIMEOUT, message)
