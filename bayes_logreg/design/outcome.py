"""Turn the outcome column, with any trials and weights, into counts of each class."""

from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from bayes_logreg.errors import InputError, listing, option
from bayes_logreg.families import find_family
from bayes_logreg.formula.encoder import Locator
from bayes_logreg.limits import MOST_CLASSES, MOST_TRIALS
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.columns import Column, Labels, as_labels, level_key

OPPOSITE = {"1": "0", "true": "false", "yes": "no", "y": "n"}
ROUNDING = 1e-6  # 0.07 * 100 is 7.000000000000001


@dataclass(frozen=True)
class Outcome:
    """The outcome's name and classes, the baseline first. A binary outcome's event is second."""

    name: str
    classes: list[str]
    family: str = "binary"

    @property
    def event(self) -> str | None:
        return self.classes[1] if find_family(self.family).has_event else None

    @property
    def shown_classes(self) -> list[int]:
        """The classes worth showing: the event alone, or all of several."""
        return list(range(self.event is not None, len(self.classes)))


def as_counts(name: str, values: Array, where: Locator, whole: bool = True) -> Array:
    """Trials, weights and successes are counts."""
    counts = np.round(values) if whole else values
    bad = (counts < 0) | (counts > MOST_TRIALS) | (np.abs(values - counts) > ROUNDING)
    if bad.any():
        row = int(bad.argmax())
        raise InputError(
            f"{name} must hold counts from 0 to {MOST_TRIALS:.0e}, but {where(row)} has "
            f"{values[row]:g}; give whole numbers, not percentages or sampling weights."
        )
    return counts


def _binary_classes(name: str, levels: tuple[str, ...], event: object) -> list[str]:
    shown = listing(map(repr, levels))
    if len(levels) > 2 and (event is None or len(levels) > MOST_CLASSES):
        raise InputError(
            f"The outcome {name!r} has {len(levels):,} values ({shown}); give {option('event')} "
            f"for one against the rest, {option('family', 'multinomial')} for all of them, "
            f"{option('family', 'ordinal')} if they have an order, or "
            f"{option('trials')} if it is a count or a proportion of successes."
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
            len(levels) > 1 or get_close_matches(chosen, by_key, cutoff=0.7)
        ):
            raise InputError(
                f"The outcome {name!r} has no value {event!r}; choose {option('event')} from "
                f"{shown}."
            )
    elif familiar:
        chosen = yes[0] if yes else next(key for key in OPPOSITE if OPPOSITE[key] == no[0])
    elif len(levels) == 1:
        chosen = next(iter(by_key))
    else:
        raise InputError(
            f"The outcome {name!r} has the values {shown}; say which is the event with "
            f"{option('event')}."
        )
    label = by_key.pop(chosen, chosen if event is None else str(event))
    if len(by_key) > 1:
        return [f"not {label}", label]
    return [next(iter(by_key.values()), OPPOSITE.get(chosen, f"not {label}")), label]


def class_counts(name: str, column: Column, family: str, event: object) -> tuple[Outcome, Array]:
    """The outcome, and (classes, rows) with a 1 for each row's class."""
    has_event = find_family(family).has_event
    if not isinstance(column, Labels) and has_event and event is None:
        ones = column == 1
        if np.all(ones | (column == 0)):  # the usual case, without hashing every row
            return Outcome(name, ["0", "1"], family), np.array([~ones, ones], dtype=float)
    labels = as_labels(column).without_unused()
    if has_event:
        classes = _binary_classes(name, labels.levels, event)
    else:
        classes = list(labels.levels)
        if event is not None:
            raise InputError(
                f"{option('event')} is for a binary outcome; leave it out for a {family} one."
            )
        if not 2 <= len(classes) <= MOST_CLASSES:
            raise InputError(
                f"The {family} family needs 2 to {MOST_CLASSES} classes, but {name!r} has "
                f"{len(classes):,}."
            )
    positions = [classes.index(level) if level in classes else 0 for level in labels.levels]
    codes = labels.recoded(positions, classes).codes
    return Outcome(name, classes, family), (codes == np.arange(len(classes))[:, None]).astype(float)


def are_proportions(values: Array) -> bool:
    """Whether an outcome with trials gives shares of them rather than counts."""
    shares = (values > ROUNDING) & (values < 1 - ROUNDING)
    return bool(shares.any() and values.min() >= 0 and values.max() <= 1)


def _from_proportions(name: str, shares: Array, trials: Array, where: Locator) -> Array:
    """The counts, where each share is exact, or is rounded and only one count rounds to it."""
    successes = np.round(shares * trials)
    digits = next((d for d in range(1, 16) if np.allclose(shares, shares.round(d), 0, 1e-15)), 16)
    rounding = trials * 10.0**-digits
    slack = np.where(rounding <= 1, rounding / 2, 0) + ROUNDING
    if (bad := np.abs(shares * trials - successes) > slack).any():
        row = int(bad.argmax())
        raise InputError(
            f"{name!r} is {shares[row]:g} of {trials[row]:g} trials in {where(row)}, which is no "
            "whole number of successes; give the counts, or more digits."
        )
    return successes


def success_counts(
    name: str, successes: Array, trials: Array, where: Locator
) -> tuple[Outcome, Array]:
    """The outcome, and (failures, successes) for grouped data."""
    if are_proportions(successes):
        successes = _from_proportions(name, successes, trials, where)
    successes = as_counts(f"With trials, the outcome {name!r}", successes, where)
    if (successes > trials).any():
        row = int((successes > trials).argmax())
        raise InputError(
            f"{name!r} is {successes[row]:g} in {where(row)}, more than its {trials[row]:g} "
            f"trials; {option('trials')} is the total, successes included."
        )
    return Outcome(name, [f"not {name}", name]), np.array([trials - successes, successes])
