"""Write a file whole or not at all, and never over an input."""

import os
import shutil
import signal
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from uuid import uuid4

from bayes_logreg.errors import InputError

type PathLike = str | os.PathLike[str]

ENDING_SIGNALS = ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGINT", "SIGXCPU")


def check_destination(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Path:
    """Return the real path to write to, or say why it cannot be written."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    if not os.path.isdir(target.parent):
        raise InputError(f"The folder for {path} does not exist; create it or choose another.")
    if os.path.exists(target):
        if not target.is_file():
            raise InputError(f"{path} is not an ordinary file; give a file name to write to.")
        if any(source and os.path.exists(source) and target.samefile(source) for source in inputs):
            raise InputError(f"Writing {path} would overwrite the input; choose another name.")
    return target


@contextmanager
def _removed_afterwards(scratch: Path) -> Iterator[None]:
    """Remove a file after the block, even if a signal ends the process: it may hold rows."""

    def remove_and_end(number: int, frame: FrameType | None) -> None:
        scratch.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    # Only the main thread may set handlers, and a program's own are left alone.
    names = ENDING_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    fatal = [s for s in signal.Signals if s.name in names and signal.getsignal(s) == signal.SIG_DFL]
    try:
        for number in fatal:
            signal.signal(number, remove_and_end)
        yield
    finally:
        if os.path.exists(scratch):
            scratch.unlink()
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def replacing(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    target = check_destination(path, inputs)
    scratch = target.with_name(f".{uuid4().hex}{target.suffix}")
    try:
        with _removed_afterwards(scratch):
            if target.exists():  # it may be private, and then so must its replacement be
                scratch.touch(0o600)
            yield scratch
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot write {path} ({reason}); choose another place.") from error


def check_extension(path: PathLike, known: Collection[str]) -> str:
    """The file's extension, which chooses its format."""
    extension = Path(path).suffix.lower()
    if extension not in known:
        raise InputError(f"The format of {path} is unknown; end its name with {', '.join(known)}.")
    return extension
