"""Keeps a run's warnings in its workdir, for the report to show."""

import contextlib
import logging
from collections import deque
from collections.abc import Callable, Iterator

from jaxplay.endpoints.masking import masked_message
from jaxplay.workdir import Workdir

FILE, MAX_KEPT = "warnings.jsonl", 500


class _Keeper(logging.Handler):
    def __init__(self, workdir: Workdir, step: Callable[[], int]) -> None:
        super().__init__(logging.WARNING)
        earlier = [each | {"text": masked_message(str(each.get("text")))} for each in workdir.read_records(FILE)]
        self._step, self._workdir, self._kept = step, workdir, deque(earlier, MAX_KEPT)
        self._unsaved, self._room = len(earlier), 0  # The lines that may be appended before the file is written anew.

    def emit(self, record: logging.LogRecord) -> None:
        self._kept.append({"step": self._step(), "text": masked_message(record.getMessage())[:2000]})
        self._unsaved += 1
        if len(logging.getLogger("jaxplay").handlers) == 1 and not logging.getLogger().handlers and logging.lastResort:
            logging.lastResort.handle(record)  # Python prints a warning only while there is no handler at all.

    def save(self) -> None:
        count, self._unsaved, kept = self._unsaved, 0, list(self._kept)
        if count > self._room:
            self._workdir.write_records(FILE, kept)
            self._room = MAX_KEPT
        elif count:
            self._workdir.append_records(FILE, kept[-count:])
            self._room -= count


@contextlib.contextmanager
def keeping_warnings(workdir: Workdir, step: Callable[[], int]) -> Iterator[Callable[[], None]]:
    """Yields what saves those so far."""
    keeper, logger = _Keeper(workdir, step), logging.getLogger("jaxplay")
    logger.addHandler(keeper)
    try:
        yield keeper.save
    finally:
        logger.removeHandler(keeper)
        with contextlib.suppress(OSError):
            keeper.save()
