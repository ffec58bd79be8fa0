"""Run a command, and turn whatever happens into an exit status."""

import errno
import gc
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterable
from contextlib import nullcontext, redirect_stdout, suppress
from importlib import import_module
from typing import NoReturn, TextIO

from bayes_logreg import progress
from bayes_logreg.cli.arguments import as_flag, parse
from bayes_logreg.display import harmless
from bayes_logreg.errors import InputError, option_spelling


def _write(stream: TextIO | None, text: str) -> None:
    """Write now. After a failure, drop what is buffered, or Python would fail again at exit."""
    if stream is None:
        raise OSError(errno.EBADF, "it is closed")
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        with suppress(OSError), open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        raise


def _print(output: Iterable[str]) -> None:
    for piece in output:
        try:
            _write(sys.stdout, piece)
        except (
            BrokenPipeError
        ):  # the reader, such as head, has seen enough; later failures still count
            continue
        except OSError as error:
            raise InputError(
                f"Cannot write to standard output ({error.strerror}); send it elsewhere."
            ) from error


def _complain(message: str, status: int) -> int:
    with suppress(OSError):
        _write(sys.stderr, f"{harmless(message)}\n")
    return status


def _output(arguments: list[str]) -> Iterable[str]:
    with redirect_stdout(io.StringIO()) as printed:
        try:
            options = parse(arguments)
        except SystemExit:  # --help or --version
            return [printed.getvalue()]
    command = import_module(f"bayes_logreg.cli.{options.command}_command")
    with (
        warnings.catch_warnings(action="ignore"),
        progress.shown() if sys.stderr and sys.stderr.isatty() else nullcontext(),
    ):
        return command.run(options, arguments)


def run(arguments: list[str]) -> int:
    """0 for a result, 2 for a problem with the input or an output, 130 for Ctrl-C."""
    spelling = option_spelling.set(as_flag)
    try:
        _print(_output(arguments))
    except InputError as error:
        return _complain(f"error: {error}", 2)
    except MemoryError:
        return _complain("error: There is not enough memory; use fewer rows, terms or draws.", 2)
    except KeyboardInterrupt:
        return _complain("Stopped.", 130)
    finally:
        option_spelling.reset(spelling)
    return 0


def _stop_on_lost_interrupt(lost: "sys.UnraisableHookArgs") -> None:
    """Ctrl-C inside a compiler's callback cannot be raised, and would otherwise be ignored."""
    if isinstance(lost.exc_value, KeyboardInterrupt):
        print("\x1b[?25h\nStopped." if sys.stderr.isatty() else "Stopped.", file=sys.stderr)
        os._exit(130)


def main(arguments: list[str] | None = None) -> NoReturn:
    """The entry point. It sets up the whole process, so call `run` from other programs."""
    logging.disable(logging.CRITICAL)
    sys.unraisablehook = _stop_on_lost_interrupt
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace"
        )
    # Importing the libraries makes a million objects and no garbage. Scanning them while they
    # load, and again at exit, would take a quarter of the command's time.
    gc.set_threshold(300_000, 10, 100)
    status = run(sys.argv[1:] if arguments is None else arguments)
    if status == 130:  # do not wait for threads that are still at work
        os._exit(status)
    gc.freeze()
    sys.exit(status)
