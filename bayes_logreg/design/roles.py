"""Trials, weights and offsets: however they are given, each becomes an expression of columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_logreg.design.options import ROLES, Options, PerRow
from bayes_logreg.errors import InputError, option
from bayes_logreg.families import find_family
from bayes_logreg.formula.expressions import Expression
from bayes_logreg.formula.parsing import Formula, parse_expression
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.table import Table


def in_row_order(given: PerRow, table: Table) -> Array:
    """One value for each row: by index if a Series has the table's rows, else by position."""
    index = table.frame.index
    if isinstance(given, pd.Series) and given.index.is_unique and index.isin(given.index).all():
        return given.loc[index].to_numpy()
    return np.asarray(given)


def _sum(expressions: Sequence[Expression]) -> Expression:
    return parse_expression(" + ".join(f"({expression.text})" for expression in expressions))


def read_roles(
    table: Table, formula: Formula, options: Options
) -> tuple[Table, dict[str, Expression]]:
    """Trials, weights and offset as expressions. Any given as numbers become columns."""
    roles = {}
    for role in ROLES:
        given = getattr(options, role)
        if isinstance(given, str) and given not in table and re.fullmatch(r"-?\d+\.?\d*", given):
            given = float(given)
        if isinstance(given, str):
            roles[role] = Expression.column(given) if given in table else parse_expression(given)
        elif given is not None:
            if np.shape(given) not in ((), (len(table.frame),)):
                raise InputError(
                    f"Give {role} as a column's name, one number, or one number for each row."
                )
            name = role if role not in table else f"{role} given"
            values = in_row_order(given, table) if np.ndim(given) else given
            table = replace(table, frame=table.frame.assign(**{name: values}))
            roles[role] = Expression.column(name)
    if formula.failures:
        if "trials" in roles:
            raise InputError(f"cbind() already gives the totals; leave out {option('trials')}.")
        roles = {"trials": _sum([formula.outcome, formula.failures]), **roles}
    if formula.offsets:
        roles["offset"] = _sum([*formula.offsets, *filter(None, [roles.get("offset")])])
    if "trials" in roles and (
        not find_family(options.family).has_event or options.event is not None
    ):
        raise InputError(
            f"With trials the outcome counts successes, so {option('event')} and "
            f"{option('family', 'multinomial')} do not apply; for one class to a row, give the "
            f"counts as {option('weights')}."
        )
    return table, roles


def counted_by(table: Table, roles: Mapping[str, Expression], options: Options) -> list[str]:
    """How to find the trials and weights of other rows. A Series is known by its name."""
    found = []
    for role in ("trials", "weights"):
        given = getattr(options, role)
        if isinstance(given, pd.Series) and str(given.name) in table:
            found.append(Expression.column(str(given.name)).text)
        elif role in roles and all(name in table for name in roles[role].variables):
            found.append(roles[role].text)
    return found
