"""Ends a process whose run has stopped making progress, so that it can be started again."""

import contextlib
import faulthandler
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

import jax
import jax.monitoring

from jaxplay import progress
from jaxplay.devices import hosts
from jaxplay.devices.stopping import say
from jaxplay.errors import HUNG

POLL_SECONDS = 5.0
LAST_WORD_SECONDS = 15.0
USUAL_MINUTES = 15.0

jax.monitoring.register_event_duration_secs_listener(lambda event, duration_secs, **_: progress.advance())


class Watchdog:
    """Progress is a call of `progress.advance` on any host, since a host may rightly wait hours for another.

    Attributes:
        on_hang: Is given the message, and LAST_WORD_SECONDS to record it.
        idle_seconds: Since the last progress. Time in which the process was suspended does not count.
    """

    def __init__(self, minutes: float = USUAL_MINUTES) -> None:
        """With 0 minutes, it only keeps the time."""
        self._limit, self.idle_seconds = 60 * minutes, 0.0
        self._pause = min(POLL_SECONDS, self._limit / 10 or POLL_SECONDS)
        self.on_hang: Callable[[str], None] = lambda message: None
        self._leaving, self._thread = threading.Event(), threading.Thread(target=self._watch, daemon=True)
        self._has_backstop = bool(self._limit) and not os.isatty(0)  # At a terminal, Ctrl-Z would set it off.

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        self._thread.join()
        if self._has_backstop:
            faulthandler.cancel_dump_traceback_later()

    def _watch(self) -> None:
        seen = None
        while not (self._limit and self.idle_seconds >= self._limit):
            if self._has_backstop:  # A thread in C, for a hang that holds the interpreter's lock and so stops this one.
                left = self._limit - self.idle_seconds + 2 * LAST_WORD_SECONDS
                faulthandler.dump_traceback_later(left, exit=True, file=2)
            if self._leaving.wait(self._pause):
                return
            before, seen = seen, _advances()
            self.idle_seconds = self.idle_seconds + self._pause if seen == before else 0.0
            if not self.idle_seconds and (file := os.environ.get("JAXPLAY_PROGRESS_FILE")):
                with contextlib.suppress(OSError):  # With this, a slice's guard sees a hang that outlasts the watchdog.
                    Path(file).write_text(f"{self._limit:.0f}")
        self._bite()

    def _bite(self) -> None:
        message = f"Nothing has advanced for {self._limit / 60:g} minutes, so the run is taken to hang."
        say(f"{message} If one piece of work takes that long, raise max_stall_minutes. Each thread is here:")
        faulthandler.dump_traceback(2)
        (last_word := threading.Thread(target=self.on_hang, args=[message], daemon=True)).start()
        time.sleep(2 * self._pause if hosts.store() else 0)  # The other hosts show their threads too.
        last_word.join(LAST_WORD_SECONDS)
        os._exit(HUNG)


def _advances() -> object:
    """Of every host, once they have joined."""
    own = progress.advances()
    if store := hosts.store():
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            store.key_value_set(f"jaxplay/advances/{hosts.number()}", str(own), allow_overwrite=True)
            return sorted(store.key_value_dir_get("jaxplay/advances/"))
    return own
