"""From a formula and a table to a `Dataset`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np

from bayes_logreg.design import matching
from bayes_logreg.design.dataset import Dataset, assemble
from bayes_logreg.design.groupings import group_effects, group_labels
from bayes_logreg.design.options import ROLES, Options
from bayes_logreg.design.ordering import in_order
from bayes_logreg.design.outcome import (
    Outcome,
    are_proportions,
    as_counts,
    class_counts,
    success_counts,
)
from bayes_logreg.design.roles import counted_by, read_roles
from bayes_logreg.design.schema import numeric_values
from bayes_logreg.design.totals import refuse_totals
from bayes_logreg.design.variables import Variable
from bayes_logreg.errors import InputError, listing
from bayes_logreg.families import find_family
from bayes_logreg.families.conditional import Conditional
from bayes_logreg.formula.encoder import Encoder, Locator, check_size
from bayes_logreg.formula.expressions import Evaluator, Expression, Factor
from bayes_logreg.formula.parsing import Formula, mentioned
from bayes_logreg.numerics.blocks import Array, single_threaded_blas
from bayes_logreg.numerics.scaling import standardise
from bayes_logreg.reading.cells import CellReader
from bayes_logreg.reading.columns import Column, Labels, as_labels, is_missing, level_key
from bayes_logreg.reading.layout import blank_rows
from bayes_logreg.reading.sources import read_table
from bayes_logreg.reading.table import Code, Table


def open_table(formulas: Iterable[str], source: object, options: Options) -> Table:
    """The table in which to look for the columns that these formulas and options name."""
    wanted = [name for text in formulas for name in mentioned(text)]
    for given in (getattr(options, role) for role in ROLES):
        if isinstance(given, str) and mentioned(given):
            wanted += [given, *mentioned(given)]
    return read_table(source, wanted, options.encoding, options.sheet, options.decimal)


def _dot_columns(
    text: str, formula: Formula, table: Table, roles: Mapping[str, Expression], unnamed: bool
) -> list[str]:
    """What `.` stands for: every named column with no other job, spelled as in the formula."""
    spelled: dict[int, str] = {}
    for name in mentioned(text):
        if (other := spelled.setdefault(table.position(name), name)) != name:
            raise InputError(f"{other!r} and {name!r} are the same column; spell it one way.")
    if "." not in text:
        return []
    taken = [*formula.outcome_variables, *formula.groups]
    taken += [name for expression in roles.values() for name in expression.variables]
    excluded = {table.position(name) for name in taken}
    return [
        spelled.get(position, name)
        for position, name in enumerate(table.names)
        if position not in excluded and name and (unnamed or not name.startswith("Unnamed: "))
    ]


def _declared_factors(formula: Formula) -> set[str | None]:
    return {factor.declared_factor for factor in formula.factors} | set(formula.groups)


def _read_columns(
    reader: CellReader, formula: Formula, roles: Mapping[str, Expression], options: Options
) -> dict[str, Column]:
    check_size(len(reader.table.frame), len(formula.terms))
    columns: dict[str, Column] = {}
    for name in formula.outcome_variables:
        columns[name] = (
            reader.numbers(name) if "trials" in roles else reader.column(name, outcome=True)
        )
    declared = _declared_factors(formula)
    for name in formula.variables:
        columns[name] = reader.column(name, as_factor=name in declared)
    for expression in roles.values():
        columns.update({name: reader.numbers(name) for name in expression.variables})
    measured = [name for name in formula.variables if name not in declared]
    measured += roles["offset"].variables if "offset" in roles else ()
    measured += () if "trials" in roles else formula.outcome_variables
    for name in [] if options.arrays else measured:
        if not isinstance(column := columns[name], Labels):
            reader.refuse_codes(name, column)
    return columns


def _complete_rows(
    table: Table, columns: Mapping[str, Column]
) -> tuple[Array, dict[str, int], dict[str, int]]:
    """The rows that have every column used, the others by reason, and each column's gaps."""
    gaps = {name: is_missing(column) for name, column in columns.items()}
    incomplete, is_data = np.logical_or.reduce(list(gaps.values())), np.ones(len(table.frame), bool)
    if table.lines is not None:
        is_data[blank_rows(table.frame, np.flatnonzero(incomplete))] = False
    if not is_data.any():
        raise InputError("The table has no rows of data; check that the file is complete.")
    missing = {}
    for name, gap in gaps.items():
        if gap.all():
            raise InputError(f"Column {name!r} has no values; fill it in or leave it out.")
        if count := int(np.count_nonzero(gap & is_data)):
            missing[name] = count
    dropped = {f"missing {name}": count for name, count in missing.items()}
    # Reasons must add up to the rows dropped, which they cannot if a row lacks two columns.
    if (total := int(np.count_nonzero(incomplete & is_data))) < sum(missing.values()):
        dropped = {"missing values": total}
    return np.flatnonzero(~incomplete), dropped, missing


def _vanished_levels(
    formula: Formula, before: Mapping[str, Column], after: Mapping[str, Column]
) -> list[str]:
    """A note for each factor that lost a level with the rows that were dropped."""
    notes, declared = [], _declared_factors(formula)
    for name, column in before.items():
        is_factor = isinstance(column, Labels) or name in declared
        if is_factor and name not in formula.groups and len(after[name]) < len(column):
            left = set(as_labels(after[name]).levels)
            if lost := [repr(level) for level in as_labels(column).levels if level not in left]:
                notes.append(f"In {name}, every row with {listing(lost)} was dropped.")
    return notes


def _variable(column: Column, trials: Array, labels: Mapping[Code, str]) -> Variable:
    variable = Variable.of(column, trials)
    position = (
        {level_key(level): i for i, level in enumerate(variable.levels or ())} if labels else {}
    )
    keys = {level_key(code): level_key(label) for code, label in labels.items()}
    return replace(variable, codes={c: position[key] for c, key in keys.items() if key in position})


def _take(columns: Mapping[str, Column], rows: Array) -> dict[str, Column]:
    """Some rows of each column, without levels that no longer occur."""
    taken = {
        name: column[rows] if len(rows) < len(column) else column
        for name, column in columns.items()
    }
    return {n: c.without_unused() if isinstance(c, Labels) else c for n, c in taken.items()}


def _refuse_identifiers(encoder: Encoder, columns: Mapping[str, Column], counted: bool) -> None:
    for factor in encoder.formula.factors:
        column = columns.get(factor.label)
        if isinstance(column, Labels):
            levels, rows = len(column.levels), len(column)
            nearly_unique = levels > 0.8 * rows and levels >= (30 if counted else 5)
            if nearly_unique or (levels > 0.45 * rows and levels >= 30):
                raise InputError(
                    f"Column {factor.label!r} has {levels:,} different values in {rows:,} rows, "
                    f"like an ID; leave it out, or write (1 | {factor.label}) for repeated "
                    f"measures or strata({factor.label}) for matched sets."
                )


def _counts(
    outcome: Expression,
    evaluate: Evaluator,
    given: Mapping[str, Array],
    options: Options,
    where: Locator,
) -> tuple[Outcome, Array, list[str]]:
    """The outcome, (classes, rows) of counts, and notes on how it was read."""
    name, value, notes = outcome.label, evaluate(outcome), []
    column = value.labels if isinstance(value, Factor) else numeric_values(outcome, evaluate, where)
    if "trials" in given and not isinstance(column, Labels):
        described, counts = success_counts(name, column, given["trials"], where)
        described = replace(described, family=options.family)
        if are_proportions(column):
            notes.append(f"{name} was read as a proportion of the trials.")
    else:
        described, counts = class_counts(name, column, options.family, options.event)
        if options.event is not None and len(levels := as_labels(column).levels) > 2:
            rest = listing(repr(level) for level in levels if level != described.event)
            notes.append(f"{rest} all count as no event.")
    return described, counts * given["weights"] if "weights" in given else counts, notes


@single_threaded_blas
def from_table(
    text: str,
    source: object,
    options: Options,
    fill: Callable[[Mapping[str, Column]], dict[str, Column]] | None = None,
) -> Dataset:
    """Read, clean and encode the rows that a formula needs. `fill` completes the predictors."""
    source_table = open_table([text], source, options)
    outline = Encoder(text, ["any"]).formula  # all but what `.` stands for
    table, roles = read_roles(source_table, outline, options)
    encoder = Encoder(text, _dot_columns(text, outline, table, roles, unnamed=options.arrays))
    if "." not in text:  # parsing is much of a small fit's time
        encoder.formula = outline
    formula, reader = encoder.formula, CellReader(table, options.missing, options.real)
    all_rows = _read_columns(reader, formula, roles, options)
    notes = reader.notes()
    if any(options.missing) and not reader.found_missing:
        notes.append(f"No cell in use is {listing(map(repr, filter(None, options.missing)))}.")
    by_code = {
        level_key(code): label for code, label in table.labels(formula.outcome.variables[0]).items()
    }
    if options.event is not None and isinstance(all_rows[formula.outcome.variables[0]], Labels):
        options = replace(options, event=by_code.get(level_key(options.event), options.event))
    if find_family(options.family).ordered or options.order:
        all_rows |= in_order(formula.outcome, all_rows, table, options.family, options.order, notes)
    known = [*formula.outcome_variables, *(v for role in roles.values() for v in role.variables)]
    required = {name: all_rows[name] for name in (known if fill else all_rows)}
    rows, dropped, missing = _complete_rows(source_table, required)
    if sum(missing.values()) > sum(dropped.values()):
        notes.append(
            f"Missing by column: {listing((f'{n:,} {c}' for c, n in missing.items()), 20)}."
        )
    columns = _take(all_rows, rows)

    def where(row: int) -> str:
        return table.where(rows[row])

    given: dict[str, Array] = {}
    for role, expression in roles.items():  # the offset comes last, after rows have been dropped
        given[role] = numeric_values(
            expression, Evaluator(columns, encoder.state, np.ones(len(rows))), where
        )
        if role != "offset":
            whole = not options.arrays or role == "trials"
            name = f"The {role} column {expression.label!r}"
            given[role] = as_counts(name, given[role], where, whole)
            if role == "trials" and len(rows):
                if formula.failures:  # or proportions would pass, as one trial each
                    for part in (formula.outcome, formula.failures):
                        values = numeric_values(part, Evaluator(columns), where)
                        as_counts(f"In cbind(), {part.label!r}", values, where)
                _counts(formula.outcome, Evaluator(columns), given, options, where)
            if not given[role].all():
                kept = np.flatnonzero(given[role])
                dropped[f"zero {role}"] = len(rows) - len(kept)
                rows, columns = rows[kept], _take(columns, kept)
                given = {name: values[kept] for name, values in given.items()}
    if not len(rows):
        reasons = listing(f"{count:,} with {reason}" for reason, count in dropped.items())
        raise InputError(f"No row is left to fit ({reasons}); check those columns.")

    outcome, counts, outcome_notes = _counts(
        formula.outcome, Evaluator(columns, {}, np.ones(len(rows))), given, options, where
    )
    sets = group_labels(columns, formula.strata).codes if formula.strata else None
    if sets is not None:
        kept = np.flatnonzero(matching.informative(formula, sets, outcome, counts, notes))
        sets = np.unique(sets[kept], return_inverse=True)[1]
        if len(kept) < len(rows):
            dropped["no case or no control in their set"] = len(rows) - len(kept)
        rows, columns, counts = rows[kept], _take(columns, kept), counts[:, kept]
        given = {name: values[kept] for name, values in given.items()}
        encoder.absorbed = matching.absorbed(formula, sets, columns, notes)
        outcome = replace(outcome, family=Conditional.names[0])
    trials = counts.sum(axis=0)
    if given.keys() - {"offset"} and not options.arrays:
        refuse_totals(table, rows, counts, columns)
    notes += [*_vanished_levels(formula, all_rows, columns), *outcome_notes]
    columns = fill(columns) if fill else columns
    _refuse_identifiers(encoder, columns, counted=trials.max() > 1)
    design = encoder.train(columns, trials, where)
    notes += matching.thin_factors(encoder, trials.sum())
    design, scaling = standardise(
        design[:, int(formula.intercept) :], trials, formula.intercept, design, bool(formula.strata)
    )
    needed = [*formula.variables, *(roles["offset"].variables if "offset" in roles else ())]
    columns = {name: columns[name] for name in needed}
    problem, schema = assemble(
        encoder=encoder,
        design=design,
        scaling=scaling,
        outcome=outcome,
        counts=counts,
        offset=given.get("offset"),
        variables={
            name: _variable(column, trials, table.labels(name)) for name, column in columns.items()
        },
        groups=group_effects(encoder, columns, design, scaling, trials),
        sets=sets,
        columns=columns,
        options=options,
    )
    binomials = float(np.sum(given.get("weights", len(rows)))) if "trials" in given else None
    schema = replace(
        schema,
        rows=replace(
            schema.rows,
            dropped=dropped,
            notes=[*notes, *schema.rows.notes],
            binomials=binomials,
            missing=missing,
            counted_by=counted_by(source_table, roles, options),
        ),
        offset=roles["offset"].text if "offset" in roles else None,
    )
    from_file = table.path is not None or table.lines is not None
    index, labels = None if from_file else table.frame.index[rows], table.descriptions(all_rows)
    return Dataset(problem, schema, rows, index, table.path, columns, labels=labels)
