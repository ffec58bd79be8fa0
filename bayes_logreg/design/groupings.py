"""From a formula's groups and matched sets to each row's group, and the effects that vary."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayes_logreg.core.shape import Effect
from bayes_logreg.errors import InputError
from bayes_logreg.formula.encoder import Encoder
from bayes_logreg.formula.parsing import GroupTerm
from bayes_logreg.limits import MOST_GROUP_EFFECTS
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.scaling import Scaling
from bayes_logreg.reading.columns import Column, Labels, as_labels


class GroupEffect(NamedTuple):
    """An effect with its names."""

    columns: Sequence[str]  # that name its groups
    term: str  # "Intercept", or the design column whose slope varies
    effect: Effect

    @property
    def grouping(self) -> str:
        return ":".join(self.columns)

    @property
    def name(self) -> str:
        return self.grouping if self.effect.column is None else f"{self.grouping}: {self.term}"


def group_labels(columns: Mapping[str, Column], names: Sequence[str]) -> Labels:
    """Each row's group. Several columns give one for each combination that occurs."""
    first, *others = (as_labels(columns[name]) for name in names)
    for other in others:
        pairs, codes = np.unique(first.codes * len(other.levels) + other.codes, return_inverse=True)
        both = zip(*np.divmod(pairs, len(other.levels)), strict=True)
        inner = [level.replace(":", "\\:") for level in other.levels]  # so that no two coincide
        first = Labels(codes, tuple(f"{first.levels[a]}:{inner[b]}" for a, b in both))
    return first


def varies_within(groups: Array, values: Column) -> bool:
    values = values.codes if isinstance(values, Labels) else values
    one_of_each = np.zeros(groups.max() + 1)
    one_of_each[groups] = values
    return bool((one_of_each[groups] != values).any())


def _slope_columns(term: GroupTerm, encoder: Encoder) -> list[int]:
    """A factor's slopes are its differences from the reference level."""
    references = {(k, encoder.levels[k].index(level)) for k, level in encoder.references.items()}
    found = []
    for slope in term.slopes:
        own = [j for j, c in enumerate(encoder.columns) if {k for k, _ in c.parts} == slope]
        if not own:
            raise InputError(
                f"The slope of {':'.join(sorted(slope))} varies by {term.name}, so it needs an "
                "average too; add it to the formula's other terms."
            )
        found += [j for j in own if not references & set(encoder.columns[j].parts)]
    return found


def _effects(
    terms: list[GroupTerm], labels: Labels, encoder: Encoder, design: Array, scaling: Scaling
) -> list[GroupEffect]:
    """One grouping's. Slopes are on the standard coding, so an intercept is at the means."""
    columns, name, found = terms[0].columns, terms[0].name, list[GroupEffect]()
    by_level = [any(slope <= encoder.levels.keys() for slope in term.slopes) for term in terms]
    intercepts = [term.intercept or levels for term, levels in zip(terms, by_level, strict=True)]
    for term, intercept in zip(terms, intercepts, strict=True):
        intercept = term.intercept or (intercept and not any(other.intercept for other in terms))
        for k, j in enumerate([*[None] * intercept, *_slope_columns(term, encoder)]):
            effect = Effect(
                len(labels.levels), same_groups=bool(found), correlated=term.correlated and k > 0
            )
            if j is not None:
                if not varies_within(labels.codes, design[:, j]):
                    raise InputError(
                        f"{encoder.columns[j].name} never varies within a {name}, so it has no "
                        f"slope there; write (1 | {name})."
                    )
                centre = (
                    scaling.mean[j] if any(intercepts) else -scaling.centre[j] / scaling.scale[j]
                )
                unit = float(scaling.unit[j])
                effect = effect._replace(
                    column=j, centre=centre, factor=scaling.scale[j] / unit, unit=unit
                )
            found.append(
                GroupEffect(columns, "Intercept" if j is None else encoder.columns[j].name, effect)
            )
    if not 0 < len({each.term for each in found}) == len(found) <= MOST_GROUP_EFFECTS:
        raise InputError(f"Give {name} from 1 to {MOST_GROUP_EFFECTS} effects, and each only once.")
    return found


def group_effects(
    encoder: Encoder, columns: Mapping[str, Column], design: Array, scaling: Scaling, trials: Array
) -> list[tuple[GroupEffect, Labels]]:
    """Every effect with its groups, the largest grouping's last."""
    by_grouping: dict[frozenset[str], list[GroupTerm]] = {}
    for term in encoder.formula.group_terms:
        by_grouping.setdefault(frozenset(term.columns), []).append(term)
    found = []
    for terms in by_grouping.values():
        labels, name = group_labels(columns, terms[0].columns), terms[0].name
        if len(labels.levels) < 2:
            raise InputError(
                f"Every row has the same {name!r}, so there are no groups; drop (1 | {name})."
            )
        if np.bincount(labels.codes, trials).max() <= 1:
            raise InputError(
                f"Each {name!r} has a single outcome, which cannot show how much the groups "
                f"differ; drop (1 | {name})."
            )
        found.append([(each, labels) for each in _effects(terms, labels, encoder, design, scaling)])
    found.sort(key=lambda effects: len(effects) * len(effects[0][1].levels))
    return [pair for effects in found for pair in effects]
