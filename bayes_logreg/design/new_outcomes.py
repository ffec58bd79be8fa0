"""Read new rows together with their outcomes, as the training rows were read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_logreg.core.problem import Rows
from bayes_logreg.design.groupings import group_labels
from bayes_logreg.design.new_rows import read_new_rows
from bayes_logreg.design.options import Tokens, read_tokens
from bayes_logreg.design.outcome import OPPOSITE, Outcome, as_counts, success_counts
from bayes_logreg.design.resampling import units
from bayes_logreg.design.schema import Schema, numeric_values
from bayes_logreg.errors import InputError, listing, option
from bayes_logreg.formula.encoder import Locator, unseen_level
from bayes_logreg.formula.expressions import Evaluator, Expression, Factor
from bayes_logreg.formula.parsing import parse_expression
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.cells import CellReader
from bayes_logreg.reading.columns import Column, as_labels, incomplete_rows, level_key
from bayes_logreg.reading.table import Table


@dataclass(frozen=True)
class Cases:
    """Complete rows whose outcomes are known."""

    rows: Rows
    counts: Array  # (classes, rows)
    unit: Array | None  # each row's group; None if observations are independent
    incomplete: int  # rows left out
    notes: list[str]


def _class_counts(column: Column, outcome: Outcome, where: Locator) -> Array:
    labels = as_labels(column).without_unused()
    known = {level_key(label): k for k, label in enumerate(outcome.classes)}
    for spellings in (OPPOSITE.keys(), OPPOSITE.values()):  # 1, true and yes are one outcome
        if len(shared := known.keys() & spellings) == 1 and outcome.event is not None:
            known |= dict.fromkeys(spellings, known[shared.pop()])
    rest = 0 if outcome.classes[0] == f"not {outcome.event}" else -1
    positions = [known.get(level_key(level), rest) for level in labels.levels]
    codes = labels.recoded(positions, outcome.classes).codes
    if (codes < 0).any():
        row = int(codes.argmin())
        level = labels.levels[labels.codes[row]]
        raise unseen_level(outcome.name, level, where(row), outcome.classes)
    return (codes == np.arange(len(outcome.classes))[:, None]).astype(float)


def _sizes(schema: Schema, table: Table, trials: str | int | None) -> dict[str, Expression]:
    """How to find the trials, and the weights if the table has them."""
    rows, found = schema.rows, {}
    named = [parse_expression(text) for text in rows.counted_by]
    if rows.binomials:
        if len(named) == 1 + (rows.binomials != rows.used) or len(named) == 2:
            found["trials"] = named.pop(0)
        if trials is not None:
            found["trials"] = Expression.column(str(trials))
        if "trials" not in found:
            raise InputError(
                f"The fit does not know where these rows' totals are; give {option('trials')}."
            )
    elif trials is not None:
        raise InputError(f"The model was fitted without {option('trials')}; leave it out.")
    if named and all(name in table for name in named[0].variables):
        found["weights"] = named[0]
    return found


def read_cases(
    source: object, schema: Schema, y: Any, trials: str | int | None, missing: Tokens
) -> Cases:
    """`y` holds the outcomes if the table does not."""
    new, outcome = read_new_rows(source, schema, missing), schema.encoder.formula.outcome
    table, size, tokens = new.table, len(new.incomplete), [*schema.missing, *read_tokens(missing)]
    sizes, given = _sizes(schema, table, trials), {}
    if y is not None:
        if np.shape(y) not in ((size,), (size, 1)):
            raise InputError(f"y must have one value for each of the {size:,} rows.")
        given[schema.outcome.name], outcome = np.ravel(y), Expression.column(schema.outcome.name)
    if trials is not None and str(trials).isdecimal() and str(trials) not in table:
        given[str(trials)] = np.full(size, int(trials))
    readers = CellReader(table, tokens), CellReader(Table(pd.DataFrame(given)), tokens)
    columns = dict(new.columns)
    for expression in (outcome, *sizes.values()):
        for name in expression.variables:
            if name not in given and name not in table:
                raise InputError(f"The new rows have no column {name!r}, which validation needs.")
            reader, counted = readers[name in given], "trials" in sizes or expression is not outcome
            columns[name] = reader.numbers(name) if counted else reader.column(name, outcome=True)
    kept = np.flatnonzero(~incomplete_rows(columns, size))
    if not len(kept):
        raise InputError("No new row has both its outcome and every predictor; give some.")

    def where(row: int) -> str:
        return table.where(kept[row])

    columns = {name: column[kept] for name, column in columns.items()}
    evaluate = Evaluator(columns)
    by_role = {
        role: as_counts(f"The {role} column", numeric_values(e, evaluate, where), where)
        for role, e in sizes.items()
    }
    value = evaluate(outcome)
    if "trials" in by_role:
        successes = numeric_values(outcome, evaluate, where)
        counts = success_counts(outcome.label, successes, by_role["trials"], where)[1]
    else:
        seen = (
            value.labels if isinstance(value, Factor) else numeric_values(outcome, evaluate, where)
        )
        counts = _class_counts(seen, schema.outcome, where)
    counts = counts * by_role.get("weights", 1)
    if absent := [
        repr(c) for c, n in zip(schema.outcome.classes, counts, strict=True) if not n.any()
    ]:
        raise InputError(
            f"No new row has {schema.outcome.name} = {listing(absent)}; validation needs rows "
            "with each outcome."
        )
    rows = schema.encode({name: columns[name] for name in new.columns}, len(kept), where)
    # Rows from a single group say how the fit does in that group, where they are independent.
    groups = {each.grouping: group_labels(columns, each.columns).codes for each in schema.effects}
    groups = {name: codes for name, codes in groups.items() if np.ptp(codes)}
    notes = [*table.notes, *readers[0].notes()]
    notes += [f"The intervals allow for the grouping by {listing(groups)}."] if groups else []
    return Cases(rows, counts, units(list(groups.values())), size - len(kept), notes)
