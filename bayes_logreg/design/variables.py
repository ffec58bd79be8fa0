"""What a fit remembers of its table's columns and rows. Every field is plain JSON, and is saved."""

from dataclasses import dataclass, field

import numpy as np

from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.columns import Column, Labels


@dataclass(frozen=True)
class Variable:
    """A column as it was in training: its levels, or else its range and a typical value."""

    levels: list[str] | None = None
    lowest: float = np.nan
    highest: float = np.nan
    typical: float = np.nan  # the mean, or the lower of two values
    codes: dict[str, int] = field(default_factory=dict)  # Stata's or SPSS's, with each one's level

    @classmethod
    def of(cls, column: Column, trials: Array) -> "Variable":
        if isinstance(column, Labels):
            return cls(list(column.levels))
        lowest, highest = float(column.min()), float(column.max())
        two_values = np.all((column == lowest) | (column == highest))
        return cls(
            None, lowest, highest, lowest if two_values else float(column @ trials / trials.sum())
        )


@dataclass(frozen=True)
class RowsUsed:
    """What happened to the table's rows."""

    used: int
    class_totals: list[float]
    dropped: dict[str, int] = field(default_factory=dict)  # by reason
    notes: list[str] = field(default_factory=list)
    binomials: float | None = None  # how many counts out of a number of trials there are
    missing: dict[str, int] = field(default_factory=dict)  # cells by column; rows may overlap
    counted_by: list[str] = field(default_factory=list)  # the trials and weights, as expressions
    imputations: int = 0
    imputed: dict[str, int] = field(default_factory=dict)  # cells by column
    complete: int | None = None  # how many of the rows used have no imputed cell
    imputed_elsewhere: bool = False
