"""Spot numbers that stand for a missing value, such as 999 among ages."""

import re
from collections.abc import Mapping

import numpy as np

from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.table import Code

_LONG = [
    float(code)
    for n in range(2, 10)
    for code in ("9" * n + "9", "9" * n + "8", "9" * n + "7", "8" * n + "8", "7" * n + "7")
] + [999.9, 999.99, 9999.9, 9999.99]
_SHORT = [9, 77, 88, 97, 98, 99, 99.9, 99.99]
CODES = np.array([*_SHORT, *_LONG, *(-code for code in (1, 2, 3, 7, 8, *_SHORT, *_LONG))])
NO_ANSWER = re.compile(
    r"refus|declin|missing|unknown|(n.t|not) (know|appl|ask|answer|ascert|avail|record|state)"
    r"|no (answer|response|data)|inapp|skip|prefer not|^(dk|na|n/a|iap)$",
    re.IGNORECASE,
)


def _stands_apart(values: Array, counts: Array) -> bool:
    """Whether the first of these values, which run inwards from one end, is a code."""
    code = abs(values[0])
    # Codes come in runs, such as 99, 98 and 97, so the gap may lie past several of them.
    for run in range(1, np.isin(values, CODES).cumprod().sum() + 1):
        rest = values[run:][~np.isin(np.abs(values[run:]), _LONG)]
        if len(rest) < 2:
            break
        gap, spread = abs(values[run - 1] - rest[0]), abs(rest[0] - rest[-1])
        far = code >= 99 and gap > spread * (1 if code > 99 else 3)
        piled_up = counts[:run].sum() >= 3 and gap > 3 * np.abs(np.diff(rest)).max()
        only_negative = values[0] <= -9 and rest.min() >= 0 and (counts[0] > 1 or code >= 99)
        if far or piled_up or only_negative:
            return True
    return False


def unlabelled_code(numbers: Array) -> float | None:
    """A customary code that lies apart from the other values, if there is one."""
    lowest, highest = np.fmin.reduce(numbers, initial=0), np.fmax.reduce(numbers, initial=0)
    for code, inwards in ((highest, -1), (lowest, 1)):
        if code in CODES:
            values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
            if _stands_apart(values[::inwards], counts[::inwards]):
                return float(code)
    return None


def labelled_code(numbers: Array, labels: Mapping[Code, str]) -> float | None:
    """A labelled value that is no point on the scale, unlike 0 = none or 10 = worst."""
    plain = numbers[~np.isin(numbers, list(labels)) & ~np.isnan(numbers)]
    lowest, highest = (plain.min(), plain.max()) if len(plain) else (-np.inf, np.inf)
    for code, label in labels.items():
        if not isinstance(code, str) and (numbers == code).any():
            beyond = max(lowest - code, code - highest)
            customary = code in CODES and (beyond > 1 or code < 0 <= lowest)
            if NO_ANSWER.search(label) or customary or beyond > max((highest - lowest) / 2, 1):
                return float(code)
    return None
