"""Progress of long work: bars on the command line, and one line in a Python session or notebook."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_display: ContextVar[Any] = ContextVar("display", default=None)
_counting: ContextVar[bool] = ContextVar("counting", default=False)
PATIENCE = 2.0  # seconds


@contextmanager
def shown() -> Iterator[None]:
    """Draw bars on standard error while the block runs, and erase them afterwards."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


def _someone_is_watching() -> bool:
    stream = sys.stderr
    interactive = stream and (stream.isatty() or type(stream).__module__.startswith("ipykernel"))
    return bool(interactive) and threading.current_thread() is threading.main_thread()


@contextmanager
def _line(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """It appears once the work has taken a while, and is erased at the end."""
    due, said, token = time.monotonic() + PATIENCE, "", _counting.set(True)

    def report(done: float) -> None:
        nonlocal due, said
        if time.monotonic() >= due:
            due, said = time.monotonic() + PATIENCE / 4, f"{label}: {min(done / total, 1):4.0%}"
            print(f"\r{said}", end="", file=sys.stderr, flush=True)

    try:
        yield report
    finally:
        _counting.reset(token)
        if said:
            print(f"\r{' ' * len(said)}\r", end="", file=sys.stderr, flush=True)


@contextmanager
def task(label: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the amount of work done so far."""
    display = _display.get()
    if display is None and total and not _counting.get() and _someone_is_watching():
        with _line(label, total) as report:
            yield report
        return
    if display is None:
        yield lambda done: None
        return
    bar = display.add_task(label, total=total)
    try:
        yield lambda done: display.update(bar, completed=done)
    finally:
        display.remove_task(bar)
