"""Put an ordered outcome's classes in their order. Text is never sorted by the alphabet."""

from collections.abc import Mapping, Sequence

from bayes_logreg.errors import InputError, listing, option
from bayes_logreg.families import find_family
from bayes_logreg.formula.expressions import Expression
from bayes_logreg.reading.columns import Column, Labels, as_labels, level_key
from bayes_logreg.reading.table import Table


def in_order(
    outcome: Expression,
    columns: Mapping[str, Column],
    table: Table,
    family: str,
    order: Sequence[str],
    notes: list[str],
) -> dict[str, Column]:
    """The outcome's column with its levels from lowest to highest, if it needs changing."""
    if not find_family(family).ordered:
        raise InputError(f"{option('order')} is for {option('family', 'ordinal')}; give that too.")
    name = outcome.variables[0]
    column, codes = columns[name], {level_key(c): label for c, label in table.labels(name).items()}
    if not order:
        own_order = (
            codes or getattr(table[name].dtype, "ordered", False) or table[name].dtype == bool
        )
        if isinstance(column, Labels) and not own_order:
            raise InputError(
                f"The classes of {name!r} ({listing(map(repr, column.levels))}) are text, which "
                f"has no order; list them from lowest to highest with {option('order')}."
            )
        return {}

    labels = as_labels(column)
    keys = [level_key(codes.get(level_key(level), level)) for level in order]
    if len(set(keys)) < len(keys):
        raise InputError(f"{option('order')} names a class twice; list each once.")
    if unlisted := [level for level in labels.levels if level_key(level) not in keys]:
        raise InputError(
            f"{option('order')} leaves out {listing(map(repr, unlisted))} of {name!r}; "
            "list every class."
        )
    levels = sorted(labels.levels, key=lambda level: keys.index(level_key(level)))
    if unseen := [
        x for x, key in zip(order, keys, strict=True) if key not in map(level_key, levels)
    ]:
        notes.append(f"No row has {listing(map(repr, unseen))}, so that is not among the classes.")
    return {name: labels.recoded([levels.index(level) for level in labels.levels], levels)}
