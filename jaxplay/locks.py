"""Keeps a second writer out of a folder. A holder that dies leaves nothing to clean up."""

import contextlib
import fcntl
import os
import threading
import time
import uuid
from collections.abc import Iterator

from etils import epath

BEAT_SECONDS = 5.0
HEARTBEAT = "heartbeat"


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
    file, leaving = folder / HEARTBEAT, threading.Event()

    def read() -> str:
        try:
            return file.read_text()
        except FileNotFoundError:
            return ""

    def beat() -> None:
        while not leaving.wait(BEAT_SECONDS):
            with contextlib.suppress(Exception):  # Storage that stays down ends the run elsewhere.
                file.write_text(uuid.uuid4().hex)

    seen, deadline = read(), time.monotonic() + 3 * BEAT_SECONDS
    while seen and time.monotonic() < deadline:
        time.sleep(BEAT_SECONDS / 5)
        if (now := read()) and now != seen:
            raise Taken
        seen = now
    file.write_text(uuid.uuid4().hex)
    (thread := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        leaving.set()
        thread.join()
        with contextlib.suppress(Exception):
            file.unlink()
