"""A count of the work done, and the live display. With no terminal, that prints a line now and then instead."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

console = Console(stderr=True)

PLAIN_SECONDS = 10
HEADLINES = (
    *("eval/score", "agent/reward", "solver/reward", "executor/reward"),
    *("designer/valid", "challenger/valid", "planner/valid", "loss"),
)

_advances = 0


def advance() -> None:
    """Tells the watchdog that a piece of real work is done. Nothing that merely waits may call it."""
    global _advances
    _advances += 1


def advances() -> int:
    return _advances


def advancing_bar() -> Any:
    """The hub's progress bar, under which a download counts as progress."""
    from huggingface_hub.utils import tqdm

    class Bar(tqdm):
        def update(self, n: float | None = 1) -> Any:
            if n:
                advance()
            return super().update(n)

    return Bar


def headline(metrics: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {metrics[name]:.3g}" for name in HEADLINES if name in metrics)


@contextlib.contextmanager
def progress(title: str, total: int, read: Callable[[], tuple[int, str]]) -> Iterator[None]:
    """Polls `read` for the steps done and a note, from a thread, so that the work never stops to draw."""
    columns = (BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    display = Progress(title, *columns, console=console, auto_refresh=False)
    task, finished, started = display.add_task("", total=total), threading.Event(), time.monotonic()

    def show() -> None:
        done, note = read()
        if console.is_terminal:
            display.update(task, completed=done, description=note, refresh=True)
        else:
            console.out(f"{title} {done}/{total}  {time.monotonic() - started:.0f} s  {note}", highlight=False)

    def poll() -> None:
        while not finished.wait(0.5 if console.is_terminal else PLAIN_SECONDS):
            show()

    thread = threading.Thread(target=poll, daemon=True)
    with display if console.is_terminal else contextlib.nullcontext():
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()
        show()
