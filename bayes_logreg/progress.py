"""A progress bar for long work. It is silent unless the command line turns it on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_display: ContextVar[Any] = ContextVar("display", default=None)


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


@contextmanager
def task(label: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the amount of work done so far."""
    display = _display.get()
    if display is None:
        yield lambda done: None
        return
    bar = display.add_task(label, total=total)
    try:
        yield lambda done: display.update(bar, completed=done)
    finally:
        display.remove_task(bar)
