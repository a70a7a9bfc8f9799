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
        self._step, self._workdir, self._changed = step, workdir, bool(earlier)
        self._kept = deque(earlier, MAX_KEPT)

    def emit(self, record: logging.LogRecord) -> None:
        self._kept.append({"step": self._step(), "text": masked_message(record.getMessage())[:2000]})
        self._changed = True
        if len(logging.getLogger("jaxplay").handlers) == 1 and not logging.getLogger().handlers and logging.lastResort:
            logging.lastResort.handle(record)  # Python prints a warning only while there is no handler at all.

    def save(self) -> None:
        if self._changed:
            self._changed = False
            self._workdir.write_records(FILE, list(self._kept))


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
