"""From arrays X and y to a `Dataset`, without copying clean numbers more than once."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_logreg.design.dataset import Dataset, assemble
from bayes_logreg.design.from_table import from_table
from bayes_logreg.design.options import ROLES, Options
from bayes_logreg.design.outcome import class_counts
from bayes_logreg.design.variables import Variable
from bayes_logreg.errors import InputError
from bayes_logreg.formula.encoder import Encoder, check_size
from bayes_logreg.limits import LARGEST_VALUE, MOST_TRIALS
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.scaling import standardise
from bayes_logreg.reading.sources import read_table


def as_matrix(values: Any) -> Array:
    """(rows, columns); a flat list is one column."""
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        matrix = values.toarray() if hasattr(values, "toarray") else np.asarray(values)
    except ValueError as error:
        raise InputError("X must have the same number of values in every row.") from error
    if matrix.ndim not in (1, 2):
        raise InputError(f"X must be a table of rows and columns, not {matrix.ndim}-dimensional.")
    return matrix[:, None] if matrix.ndim == 1 else matrix


def _clean_numbers(
    matrix: Array, y: Array, names: list[str], name: str, options: Options
) -> Dataset | None:
    """The short way, open to finite numbers with no row to drop."""
    weights = np.ones(len(y)) if options.weights is None else np.asarray(options.weights)
    plain = options.trials is None and options.offset is None and not options.missing
    if not (plain and weights.shape == y.shape and len(y)):
        return None
    if any(array.dtype.kind not in "iufb" for array in (matrix, y, weights)):
        return None
    if not (np.isfinite(y).all() and weights.min() > 0 and weights.max() <= MOST_TRIALS):
        return None
    outcome, counts = class_counts(name, y, options.family, options.event)
    if options.weights is not None:
        counts *= weights
    with np.errstate(all="ignore"):
        design, scaling = standardise(matrix, weights.astype(float, copy=False), intercept=True)
        two_values = scaling.unit == (scaling.highest - scaling.lowest) * scaling.scale
        typical = np.where(two_values, scaling.lowest, scaling.mean)
        ranges = (
            np.array([scaling.lowest, scaling.highest, typical]) * scaling.scale + scaling.centre
        )[:, 1:]
    if not np.all(np.abs(ranges) <= LARGEST_VALUE):
        return None
    if matrix.dtype == np.float32:  # new rows are read as the decimals typed, a rounding away
        ranges[:2] += np.abs(ranges[:2]) * np.finfo(np.float32).eps * [[-1], [1]]
    return Dataset(
        *assemble(
            encoder=Encoder.of_numbers(name, names),
            design=design,
            scaling=scaling,
            outcome=outcome,
            counts=counts,
            offset=None,
            variables={
                n: Variable(None, *span) for n, span in zip(names, ranges.T.tolist(), strict=True)
            },
            groups=[],
            options=options,
        )
    )


def from_arrays(x: Any, y: Any, options: Options, intercept: bool = True) -> Dataset:
    """Columns keep a data frame's names, and are otherwise x0, x1 and so on."""
    if isinstance(x, pd.Series) or (isinstance(x, np.ndarray) and x.dtype.names):
        x = pd.DataFrame(x)
    # Everything is paired by position, whatever index it has.
    given = {role: getattr(options, role) for role in ROLES}
    options = replace(
        options, **{r: v.to_numpy() for r, v in given.items() if isinstance(v, pd.Series)}
    )
    frame = read_table(x).frame if hasattr(x, "columns") else None
    matrix: Any = as_matrix(x) if frame is None else frame
    rows, width = matrix.shape
    check_size(rows, width + 1)
    labels = range(width) if frame is None else frame.columns
    names = [f"x{label}" if isinstance(label, int) else str(label).strip() for label in labels]
    outcome = as_matrix(y).ravel() if np.ma.isMaskedArray(y) else np.asarray(y)
    ordered = (
        pd.Categorical(y) if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype) else None
    )
    if outcome.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"y must have one value for each of the {rows:,} rows of X, not {outcome.shape}."
        )
    outcome = outcome.ravel()
    name = "y"
    while name in map(str.lower, names):
        name += "_outcome"
    distinct = len({*names, "Intercept"}) == width + 1
    numeric = frame is None or all(
        isinstance(k, np.dtype) and k.kind in "iuf" for k in frame.dtypes
    )
    if (
        intercept
        and distinct
        and numeric
        and ordered is None
        and (found := _clean_numbers(np.asarray(matrix), outcome, names, name, options))
    ):
        return found
    table = (
        pd.DataFrame(matrix)
        .set_axis(names, axis="columns")
        .assign(**{name: outcome if ordered is None else ordered})
    )
    terms = ("." if intercept else "0 + .") if names else "1"
    return from_table(f"{name} ~ {terms}", table, options)
