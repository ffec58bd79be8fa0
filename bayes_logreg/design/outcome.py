"""Turn the outcome column, with any trials and weights, into counts of each class."""

from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from bayes_logreg.errors import InputError, listing
from bayes_logreg.formula.encoder import Locator
from bayes_logreg.limits import MOST_CLASSES, MOST_TRIALS
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.columns import Column, Labels, as_labels, level_key

FAMILIES = ("binary", "multinomial")
OPPOSITE = {"1": "0", "true": "false", "yes": "no", "y": "n"}


@dataclass(frozen=True)
class Outcome:
    """The outcome's name and classes, the baseline first. A binary outcome's event is second."""

    name: str
    classes: list[str]
    family: str = "binary"

    @property
    def event(self) -> str | None:
        return self.classes[1] if self.family == "binary" else None

    @property
    def shown_classes(self) -> list[int]:
        """The classes worth showing: the event alone, or all of several."""
        return list(range(self.event is not None, len(self.classes)))

    def term_names(self, columns: list[str]) -> list[str]:
        """The name of each coefficient."""
        if self.event is not None:
            return columns
        return [f"{label}: {column}" for label in self.classes[1:] for column in columns]


def check_counts(name: str, values: Array, where: Locator, whole: bool = True) -> None:
    """Trials, weights and successes are counts."""
    bad = (values < 0) | (values > MOST_TRIALS) | (whole & (values != np.round(values)))
    if bad.any():
        row = int(bad.argmax())
        raise InputError(
            f"{name} must hold counts from 0 to {MOST_TRIALS:.0e}, but {where(row)} has "
            f"{values[row]:g}; give whole numbers, not proportions or sampling weights."
        )


def _binary_classes(name: str, levels: tuple[str, ...], event: object) -> list[str]:
    shown = listing(map(repr, levels))
    if len(levels) > 2:
        raise InputError(
            f"The outcome {name!r} has {len(levels):,} values ({shown}); recode it to two, or "
            "give --family multinomial, or --trials if it counts successes."
        )
    by_key = {level_key(level): level for level in levels}
    yes = [key for key in by_key if key in OPPOSITE]
    no = [key for key in by_key if key in OPPOSITE.values()]
    familiar = len(yes) + len(no) == len(levels) and len(yes) < 2 and len(no) < 2
    if event is not None:
        chosen = level_key(event)
        if familiar and chosen not in by_key and chosen in (*OPPOSITE, *OPPOSITE.values()):
            chosen = [*(yes if chosen in OPPOSITE else no), chosen][0]
        if chosen not in by_key and (
            len(levels) == 2 or get_close_matches(chosen, by_key, cutoff=0.7)
        ):
            raise InputError(
                f"The outcome {name!r} has no value {event!r}; choose --event from {shown}."
            )
    elif familiar:
        chosen = yes[0] if yes else next(key for key in OPPOSITE if OPPOSITE[key] == no[0])
    elif len(levels) == 1:
        chosen = next(iter(by_key))
    else:
        raise InputError(
            f"The outcome {name!r} has the values {shown}; say which is the event with --event "
            "(event= in Python)."
        )
    label = by_key.pop(chosen, chosen if event is None else str(event))
    return [next(iter(by_key.values()), OPPOSITE.get(chosen, f"not {label}")), label]


def class_counts(name: str, column: Column, family: str, event: object) -> tuple[Outcome, Array]:
    """The outcome, and (classes, rows) with a 1 for each row's class."""
    if not isinstance(column, Labels) and family == "binary" and event is None:
        ones = column == 1
        if np.all(ones | (column == 0)):  # the usual case, without hashing every row
            return Outcome(name, ["0", "1"]), np.array([~ones, ones], dtype=float)
    labels = as_labels(column).without_unused()
    if family == "binary":
        classes = _binary_classes(name, labels.levels, event)
    else:
        classes = list(labels.levels)
        if event is not None:
            raise InputError("--event is for a binary outcome; leave it out for a multinomial one.")
        if not 2 <= len(classes) <= MOST_CLASSES:
            raise InputError(
                f"A multinomial outcome needs 2 to {MOST_CLASSES} classes, but {name!r} has "
                f"{len(classes):,}."
            )
    codes = labels.recoded([classes.index(level) for level in labels.levels], classes).codes
    return Outcome(name, classes, family), (codes == np.arange(len(classes))[:, None]).astype(float)


def success_counts(
    name: str, successes: Array, trials: Array, where: Locator
) -> tuple[Outcome, Array]:
    """The outcome, and (failures, successes) for grouped data."""
    check_counts(f"With --trials, the outcome {name!r}", successes, where)
    if (successes > trials).any():
        row = int((successes > trials).argmax())
        raise InputError(
            f"{name!r} is {successes[row]:g} in {where(row)}, more than its {trials[row]:g} "
            "trials; --trials is the total, successes included."
        )
    return Outcome(name, [f"not {name}", name]), np.array([trials - successes, successes])
