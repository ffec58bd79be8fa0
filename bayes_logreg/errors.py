"""The package's exception, and helpers for wording it."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from difflib import get_close_matches
from numbers import Real


class InputError(ValueError):
    """The data, formula, priors or options cannot be used. The message says what to change."""


class Unavailable(InputError):
    """One method cannot be applied to this model, though others may be."""


def _as_keyword(name: str, value: object) -> str:
    return f"{name}=" if value is None else f"{name}={value!r}"


# The command line sets this, so that its messages name flags.
option_spelling: ContextVar[Callable[[str, object], str]] = ContextVar(
    "option_spelling", default=_as_keyword
)


def option(name: str, value: object = None) -> str:
    """A keyword, with a value if one is given, as the caller would type it."""
    return option_spelling.get()(name, value)


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join items as a sentence would: 'a, b and c', or 'a, b and 20 more'."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def plural(number: float, noun: str) -> str:
    """'1 row', '1,200 rows'."""
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with the nearest one that does."""
    by_lower = {option.lower(): option for option in known}
    if nearest := get_close_matches(str(name).lower(), by_lower, n=1, cutoff=0.65):
        return InputError(f"There is no {kind} {name!r}; did you mean {by_lower[nearest[0]]!r}?")
    choices = listing(map(repr, by_lower.values()), most=12) or "none"
    return InputError(f"There is no {kind} {name!r}; the choices are {choices}.")


def check_probability(name: str, value: float) -> None:
    """Refuse a level or threshold that is not strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"The {name} must lie between 0 and 1 (0.95 for 95%), not {value}.")
