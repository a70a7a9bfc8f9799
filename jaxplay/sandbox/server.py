"""The fork server: a small single-threaded process that forks children and ends them, and never sees a program."""

import contextlib
import gc
import importlib
import marshal
import os
import select
import signal
import site
import socket
import sys
import time
from typing import Any

from . import child, confine, procfs, wire

_WEIGHING_SECONDS = 0.05


def main() -> None:
    """Sets up as the pool's first frame asks, reports the missing layers, and serves until the pool has gone."""
    control_fd = os.dup(0)  # The socket arrives as standard input, which children must find empty.
    os.dup2(1, 0)
    settings = marshal.loads(wire.read_frame(control_fd))
    _forget_the_parent()
    if "netns" not in settings["missing"]:
        try:
            confine.leave_network()  # Before any import can start a thread, which would rule it out.
        except OSError as error:
            settings["missing"]["netns"] = f"not available here: {error.strerror}"
    settings["readable"] += [*sys.path, os.path.join(sys.base_prefix, "lib")]
    sys.path += settings["path"]
    for name in settings["preload"]:
        try:
            importlib.import_module("numpy.random" if name == "numpy" else name)  # NumPy defers that submodule.
        except Exception as error:
            wire.write_all(control_fd, wire.frame(marshal.dumps({"bad_preload": f"{name!r} ({error})"})))
            return
    sys.dont_write_bytecode = True
    site.setquit()
    child.warm_up(settings)
    confinement = confine.Confinement(settings)
    os.dup2(1, 2)  # The pool reads standard error only to explain a failed start.
    gc.collect()
    gc.freeze()  # Otherwise a child's first collection would write to, and so copy, every page of objects.
    wire.write_all(control_fd, wire.frame(marshal.dumps({"missing": confinement.missing})))
    _Server(socket.socket(fileno=control_fd), settings, confinement).serve()


def _forget_the_parent() -> None:
    """Undoes what survives exec. The clocks and `wait` rely on these signals having their default actions."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in (signal.SIGPROF, signal.SIGXCPU, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    os.environ.pop("LD_LIBRARY_PATH", None)


class _Server:
    """A child is reaped only after the pool has ended it, so its pid is never someone else's when it is killed."""

    def __init__(self, control: socket.socket, settings: dict[str, Any], confinement: confine.Confinement) -> None:
        self._control = control
        self._settings = settings
        self._confinement = confinement
        self._pids: dict[int, int] = {}
        self._dying: list[int] = []
        self._pinned: set[int] = set()
        self._evicted: set[int] = set()
        self._inherited, self._weighed = procfs.inherited(), 0.0

    def serve(self) -> None:
        orders = select.poll()
        orders.register(self._control, select.POLLIN)
        try:
            # The socket alone is not enough: a fork of the trainer could keep it open after the trainer's death.
            while os.getppid() == self._settings["pool_pid"]:
                crowded = len(self._pids) * self._settings["memory_mib"] > self._settings["total_memory_mib"]
                if orders.poll(20 if self._dying or crowded else 500) and not self._obey():
                    break
                if crowded and time.monotonic() > self._weighed + _WEIGHING_SECONDS:
                    self._make_room()
                self._dying = [pid for pid in self._dying if not os.waitpid(pid, os.WNOHANG)[0]]
        finally:
            for pid in self._pids.values():
                _kill(pid)
            for pid in (*self._pids.values(), *self._dying):
                os.waitpid(pid, 0)
            with contextlib.suppress(OSError):
                os.rmdir(os.getcwd())

    def _make_room(self) -> None:
        """Evicts the largest children until the rest fit in the total."""
        sizes = {n: procfs.held(pid, self._inherited) for n, pid in self._pids.items() if n not in self._evicted}
        excess = sum(sizes.values()) - (self._settings["total_memory_mib"] << 20)
        for number in sorted(sizes.keys() - self._pinned, key=lambda number: -sizes[number]):
            if excess > 0 and sizes[number]:
                _kill(self._pids[number])
                self._evicted.add(number)
                excess -= sizes[number]
        self._weighed = time.monotonic()

    def _obey(self) -> bool:
        order, fds, _, _ = socket.recv_fds(self._control, wire.ORDER.size, 1)
        if not order:
            return False
        if fds and self._settings["acknowledge"]:
            self._control.send(b".")
        verb, number = wire.ORDER.unpack(order)
        with contextlib.suppress(OSError):  # Whoever asked may have been cancelled since.
            if verb in (wire.SPAWN, wire.SPAWN_PINNED):
                self._pinned |= {number} if verb == wire.SPAWN_PINNED else set()
                self._spawn(number, fds[0])
            elif verb == wire.UNPIN:
                self._pinned.discard(number)
            elif verb == wire.LOOK:
                os.write(fds[0], wire.ACTIVITY.pack(*procfs.activity(self._pids.get(number, 0))))
            else:
                self._end(number, fds[0] if fds else None)
        for fd in fds:
            os.close(fd)
        return True

    def _spawn(self, number: int, channel: int) -> None:
        try:
            pid = os.fork()
        except OSError as error:
            wire.write_all(channel, wire.frame(wire.NOT_STARTED + f"fork failed: {error}".encode()))
            return
        if pid == 0:
            try:
                child.main(channel, self._settings, self._confinement.apply)
            finally:
                os._exit(1)
        self._pids[number] = pid

    def _end(self, number: int, reply: int | None) -> None:
        evicted = number in self._evicted
        self._evicted.discard(number)
        self._pinned.discard(number)
        if (pid := self._pids.pop(number, None)) is None:
            return
        _kill(pid)
        if reply is None:
            self._dying.append(pid)
        else:
            _, status, usage = os.wait4(pid, 0)
            code = wire.EVICTED if evicted else os.waitstatus_to_exitcode(status)
            os.write(reply, wire.OBITUARY.pack(code, usage.ru_utime + usage.ru_stime))


def _kill(pid: int) -> None:
    for target in (pid, -pid):  # A child that has only just been forked has no group yet.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(target, signal.SIGKILL)
