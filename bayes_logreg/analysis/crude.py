"""Crude fits: one variable at a time, on the rows of the full model."""

from dataclasses import replace

import numpy as np

from bayes_logreg.analysis.refits import is_sound, quick_refit, sampling_of
from bayes_logreg.design.dataset import Dataset, assemble
from bayes_logreg.design.from_table import column_aliases
from bayes_logreg.design.groupings import group_effects, group_labels
from bayes_logreg.design.options import Options
from bayes_logreg.design.schema import Schema
from bayes_logreg.design.stated_priors import DEFAULT_GROUP
from bayes_logreg.errors import Unavailable
from bayes_logreg.formula.encoder import Encoder
from bayes_logreg.formula.expressions import Expression
from bayes_logreg.formula.parsing import Formula, Term
from bayes_logreg.imputation.completed import ImputedProblem, stacking
from bayes_logreg.numerics.blocks import Array, single_threaded_blas
from bayes_logreg.numerics.scaling import standardise
from bayes_logreg.priors.prior import Distribution
from bayes_logreg.results.contrasts import made_from
from bayes_logreg.results.fit import Fit
from bayes_logreg.results.scenarios import asked_for


def _own_terms(schema: Schema, name: str) -> tuple[Term, ...]:
    """The variable as the formula codes it, with its powers and splines but no interaction."""
    formula = schema.encoder.formula
    own = {name} | {made for made in schema.products if made_from(schema, made) == {name}}
    terms = [term for term in formula.terms if all({*f.variables} <= own for f in term)]
    factors = [(factor,) for factor in formula.factors if {*factor.variables} <= own]
    return tuple(terms or factors or [(Expression.column(name),)])


def _unstacked(problem: ImputedProblem, design: Array) -> list[Array]:
    """Each imputation's design, from one with a row for each of `Dataset.population`."""
    rows = np.tile(np.arange(problem.rows), (len(problem.designs), 1))
    rows[1:, ~problem.complete] = np.arange(problem.rows, len(design)).reshape(len(rows) - 1, -1)
    return [np.asfortranarray(design[each]) for each in rows]


def _formula(schema: Schema, name: str) -> Formula:
    """Groups and matched sets stay. Of the slopes that vary, only the variable's own do."""
    formula, terms = schema.encoder.formula, _own_terms(schema, name)
    own, groups = {frozenset(factor.label for factor in term) for term in terms}, []
    for group in formula.group_terms:
        slopes = tuple(slope for slope in group.slopes if slope in own)
        if slopes or group.intercept:
            groups.append(replace(group, slopes=slopes))
    return replace(formula, terms=terms, intercept=not formula.strata, group_terms=tuple(groups))


def _stated(schema: Schema, names: set[str]) -> dict[str, Distribution]:
    """The priors of the full model that are for any of these names."""
    joint = schema.joint_prior
    stated: dict[str, Distribution] = {each.term: each.prior for each in joint.statements}
    for each, spread in zip(schema.effects, joint.spreads, strict=False):
        if spread != DEFAULT_GROUP:
            in_own_units = each.effect.unit == 1 or each.effect.column is None
            stated[each.name if in_own_units else each.grouping] = spread
    return {name: prior for name, prior in stated.items() if name in names}


@single_threaded_blas
def with_only(data: Dataset, name: str) -> Dataset:
    """Only the terms change. Rows, family, counts, offset, groups and stated priors are kept."""
    problem, schema, (columns, trials) = data.problem, data.schema, data.population
    encoder = Encoder(schema.encoder.text, schema.encoder.dot)
    formula = encoder.formula = _formula(schema, name)
    raw = encoder.train(data.columns, problem.trials, asked_for)
    rows = np.arange(problem.rows)
    if isinstance(problem, ImputedProblem):
        raw = encoder.encode(columns, len(trials), asked_for)
        rows = stacking(problem.complete, len(problem.designs))[0]
    matched = bool(formula.strata)
    design, scaling = standardise(raw[:, int(not matched) :], trials, not matched, raw, matched)
    aliases, groups = (
        column_aliases(encoder),
        group_effects(encoder, columns, design, scaling, trials),
    )
    names = {alias for each in aliases for alias in each}
    names |= {alias for each, _ in groups for alias in (each.name, each.grouping)}
    alone, described = assemble(
        encoder=encoder,
        aliases=aliases,
        design=design,
        scaling=scaling,
        outcome=schema.outcome,
        counts=problem.counts[:, rows] * (trials / problem.trials[rows]),
        offset=problem.offset[0, rows] if schema.offset else None,
        variables=schema.variables,
        groups=groups,
        options=Options(priors=_stated(schema, names)),
        columns=columns,
        sets=group_labels(columns, formula.strata).codes if matched else None,
    )
    if isinstance(problem, ImputedProblem):
        first = replace(alone.take(rows[: problem.rows]), counts=problem.counts)
        alone = ImputedProblem.of(first, _unstacked(problem, design), problem.complete)
    described = replace(described, rows=schema.rows, offset=schema.offset)
    return replace(data, problem=alone, schema=described, stored_columns=data.columns)


def crude_fit(fit: Fit, name: str) -> Fit:
    """The same method with one variable alone."""
    if fit.schema.predictors == [name]:
        return fit
    data = with_only(fit.require_data("A crude odds ratio"), name)
    found = quick_refit(data.problem, fit.method, sampling_of(fit))
    if not is_sound(found):
        raise Unavailable("its sampling was poor.")
    return Fit(fit.method, found, data.schema, data)
