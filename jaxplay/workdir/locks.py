"""Keeps a second writer out of a folder. A holder that dies leaves nothing to clean up."""

import contextlib
import fcntl
import logging
import os
import signal
import threading
import time
import uuid
from collections.abc import Iterator

from etils import epath

BEAT_SECONDS = 5.0
HEARTBEAT = "heartbeat"

_logger = logging.getLogger(__name__)


class Taken(Exception):
    pass


@contextlib.contextmanager
def local_lock(folder: epath.Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Taken from None
        except OSError:
            pass  # Some network file systems have no locks.
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def heartbeat(folder: epath.Path) -> Iterator[None]:
    """A bucket has no locks, so the holder keeps rewriting a file, and a newcomer watches whether that goes on."""
    file, leaving, owner = folder / HEARTBEAT, threading.Event(), uuid.uuid4().hex

    def read() -> str:
        try:
            return file.read_text()
        except FileNotFoundError:
            return ""

    def beat() -> None:
        while not leaving.wait(BEAT_SECONDS):
            with contextlib.suppress(Exception):  # Storage that stays down ends the run elsewhere.
                if (mark := read()) and not mark.startswith(owner):  # After a stall, or a start in the same moment.
                    _logger.warning("Another process has taken over %s, so this one stops.", folder)
                    return os.kill(os.getpid(), signal.SIGTERM)
                file.write_text(f"{owner} {time.time()}")

    seen, deadline = read(), time.monotonic() + 3 * BEAT_SECONDS
    while seen and time.monotonic() < deadline:
        time.sleep(BEAT_SECONDS / 5)
        if (now := read()) and now != seen:
            raise Taken
        seen = now
    file.write_text(owner)
    (thread := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        leaving.set()
        thread.join()
        with contextlib.suppress(Exception):
            if read().startswith(owner):
                file.unlink()
