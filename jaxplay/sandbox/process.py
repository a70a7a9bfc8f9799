"""The pool's end of one child: frames in and out under a wall deadline, and the cause when the child dies."""

import asyncio
import collections
import marshal
import signal
import socket
import threading
from typing import Any, NoReturn

from . import wire
from .config import SandboxConfig
from .launcher import ForkServer
from .results import SandboxError
from .slots import wake
from .wire import FaultKind, ProgramError

_CHUNK_BYTES = 1 << 16
_TICK_SECONDS = 1.0
_OBITUARY_SECONDS = 60.0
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

    def __init__(self, server: ForkServer, config: SandboxConfig, cache: BytecodeCache) -> None:
        self._server = server
        self._config = config
        self._cache = cache
        self._number, self._channel = server.spawn()
        self._received = bytearray()
        self._seconds_left = 0.0

    async def load(self, source: str, request: dict[str, Any]) -> None:
        """Sends the program with its first request, which saves a round trip."""
        if len(source) > (most := self._config.max_program_chars):
            size = f"{len(source):,} characters, over {most:,}"
            raise ProgramError(FaultKind.SIZE, f"the program has {size} (sandbox.max_program_chars)")
        bytecode = self._cache.get(source)
        await self.send(request | ({"bytecode": bytecode} if bytecode else {"source": source}))
        first = await self.receive(wire.MAX_BYTECODE_BYTES)
        if first.startswith(wire.NOT_STARTED):
            raise SandboxError(f"The sandbox could not start a process: {first[1:].decode()}")
        if first:
            self._cache.put(source, first)

    async def send(self, request: dict[str, Any]) -> None:
        """Also starts the wall clock, which runs until the next request."""
        self._seconds_left = self._config.call_wall_seconds
        data = wire.frame(marshal.dumps(request))
        while data:
            try:
                data = data[self._channel.send(data) :]
            except BlockingIOError:
                if not await self._wait(self._channel, writing=True):
                    await self._fail(timed_out=True)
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

    def close(self) -> None:
        self._server.end(self._number)
        self._channel.close()

    async def _fill(self, size: int) -> None:
        while len(self._received) < size:
            if not (chunk := await self._read(self._channel)):
                await self._fail(timed_out=chunk is None)
            self._received += chunk

    async def _read(self, channel: socket.socket) -> bytes | None:
        """Returns nothing at the end of the stream, and None when time is up."""
        while await self._wait(channel):
            try:
                return channel.recv(_CHUNK_BYTES)
            except BlockingIOError:
                continue
            except OSError:
                return b""
        return None

    async def _wait(self, channel: socket.socket, *, writing: bool = False) -> bool:
        """Waits until the channel is ready or a tick has passed; false if there was no time left to wait.

        A wait costs the program one tick at most, so it is not blamed for a loop that a compilation has held up.
        """
        if self._seconds_left <= 0:
            return False
        loop = asyncio.get_running_loop()
        watch, unwatch = (loop.add_writer, loop.remove_writer) if writing else (loop.add_reader, loop.remove_reader)
        ready = loop.create_future()
        tick = min(_TICK_SECONDS, self._config.call_wall_seconds / 8)
        began = loop.time()
        timer = loop.call_at(began + tick, wake, ready)
        fd = channel.fileno()
        watch(fd, wake, ready)
        try:
            await ready
        finally:
            unwatch(fd)
            timer.cancel()
        self._seconds_left -= min(loop.time() - began, tick)
        return True

    async def _fail(self, *, timed_out: bool) -> NoReturn:
        """Only a server that can still answer shows that the program, and not the pool, is at fault."""
        self._seconds_left = _OBITUARY_SECONDS
        with self._server.end_and_report(self._number) as channel:
            obituary = await self._read(channel)
        if not obituary:
            self._server.abandon()
            raise SandboxError("The sandbox's fork server has stopped. It restarts on next use, so try again.")
        raise _cause(self._config, timed_out, *wire.OBITUARY.unpack(obituary))


def _cause(config: SandboxConfig, timed_out: bool, code: int, cpu_seconds: float) -> ProgramError:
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
