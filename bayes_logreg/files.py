"""Write a file whole or not at all, and never over an input."""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from bayes_logreg.errors import InputError

type PathLike = str | os.PathLike[str]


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
def replacing(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    target = check_destination(path, inputs)
    scratch = target.with_name(f".{uuid4().hex}{target.suffix}")
    try:
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot write {path} ({reason}); choose another place.") from error
    finally:
        if os.path.exists(scratch):
            scratch.unlink()


def check_extension(path: PathLike, known: Collection[str]) -> str:
    """The file's extension, which chooses its format."""
    extension = Path(path).suffix.lower()
    if extension not in known:
        raise InputError(f"The format of {path} is unknown; end its name with {', '.join(known)}.")
    return extension
