"""Progress and messages, on standard error."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

LOG_EVERY_SECONDS = 30
_CHANGING = threading.Lock()


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield the items and show the time left: as a bar on a terminal, as occasional lines in a log."""
    if total > 1 and sys.stderr.isatty():
        return _with_bar(items, description, total)
    return _with_lines(items, description, total)


def _with_bar(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Work within other work, on any thread, gets a further line of the same display."""
    with _CHANGING:
        bars = _bars()
        task = bars.add_task(description, total=total)
        bars.start()
    try:
        for item in items:
            yield item
            bars.advance(task)
    finally:
        with _CHANGING:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()
                _bars.cache_clear()


@cache
def _bars() -> "Progress":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    # Lines printed to the same terminal go above the bars; piped results must stay in their pipe.
    return Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    )


def _with_lines(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    start = last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - last > LOG_EVERY_SECONDS:
            last = now
            left = timedelta(seconds=round((now - start) / done * max(total - done, 0)))
            say(f"{description}: {done:,} of {total:,}, {left} left")
