"""Run a command, and turn whatever happens into an exit status."""

import gc
import io
import logging
import os
import sys
import warnings
from contextlib import nullcontext
from importlib import import_module
from typing import NoReturn

from bayes_logreg import progress
from bayes_logreg.cli.arguments import as_flag, parse
from bayes_logreg.display import harmless
from bayes_logreg.errors import InputError, option_spelling


def run(arguments: list[str]) -> int:
    """0 for a result, 2 for a problem with the input, 130 for Ctrl-C."""
    spelling = option_spelling.set(as_flag)
    try:
        options = parse(arguments)
        command = import_module(f"bayes_logreg.cli.{options.command}_command")
        with (
            warnings.catch_warnings(action="ignore"),
            progress.shown() if sys.stderr.isatty() else nullcontext(),
        ):
            output = command.run(options, arguments)
        for piece in output:
            sys.stdout.write(piece)
        sys.stdout.flush()
    except InputError as error:
        print(f"error: {harmless(str(error))}", file=sys.stderr)
        return 2
    except MemoryError:
        print("error: There is not enough memory; use fewer rows, terms or draws.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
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
