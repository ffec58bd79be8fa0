"""What matched sets do to a table's rows and variables."""

from collections.abc import Mapping

import numpy as np

from bayes_logreg.design.groupings import varies_within
from bayes_logreg.design.outcome import Outcome
from bayes_logreg.errors import InputError, listing, plural
from bayes_logreg.formula.encoder import Encoder
from bayes_logreg.formula.parsing import Formula
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.columns import Column

FEW_PER_LEVEL = 10  # with m to a level, the other slopes are about m / (m - 1) times too large
MANY_LEVELS = 10


def informative(
    formula: Formula,
    sets: Array,
    outcome: Outcome,
    counts: Array,
    notes: list[str],
) -> Array:
    """Which rows are in a set that has both a case and a control."""
    if outcome.event is None:
        raise InputError("Matched sets need an outcome with two classes, cases and controls.")
    name = listing(formula.strata)
    controls, cases = (np.bincount(sets, each) for each in counts)
    if not (useful := (cases > 0) & (controls > 0)).any():
        raise InputError(f"No set of {name} has both a case and a control; check that column.")
    lost = int(np.count_nonzero(cases + controls) - useful.sum())
    said = f"Matched by {name} in {plural(int(useful.sum()), 'set')}"
    notes.append(said + f"; {plural(lost, 'more set')} carried no information" * bool(lost) + ".")
    return useful[sets]


def absorbed(
    formula: Formula, sets: Array, columns: Mapping[str, Column], notes: list[str]
) -> list[str]:
    """The predictors that are constant within every set, such as those matched on."""
    names = list(dict.fromkeys(name for factor in formula.factors for name in factor.variables))
    constant = [name for name in names if not varies_within(sets, columns[name])]
    said = f"{listing(constant)} {'is' if len(constant) == 1 else 'are'} constant within every set"
    if constant == names:
        raise InputError(f"{said}, so there is nothing to estimate; add a predictor that varies.")
    if constant:
        notes.append(f"{said}, so the matching takes up any effect of its own.")
    return constant


def thin_factors(encoder: Encoder, observations: float) -> list[str]:
    """A warning for each factor with so few rows to a level that it biases the other slopes."""
    variables = {factor.label: factor.variables[0] for factor in encoder.formula.factors}
    return [
        f"{label} has about {observations / len(levels):.0f} observations to a level. So many "
        "intercepts bias the other odds ratios away from 1, the MLE's most; for matched sets write "
        f"strata({variables[label]}), and otherwise (1 | {variables[label]})."
        for label, levels in encoder.levels.items()
        if len(levels) >= max(MANY_LEVELS, observations / FEW_PER_LEVEL) and len(variables) > 1
    ]
