"""Crude fits: one variable at a time, on the rows of the full model."""

from dataclasses import replace

import numpy as np

from bayes_logreg.analysis.refits import is_sound, quick_refit, sampling_of
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.design.options import Options
from bayes_logreg.design.rebuilding import rebuild
from bayes_logreg.design.schema import Schema
from bayes_logreg.design.stated_priors import DEFAULT_GROUP
from bayes_logreg.errors import Unavailable
from bayes_logreg.formula.encoder import Encoder
from bayes_logreg.formula.expressions import Expression
from bayes_logreg.formula.parsing import Formula, Term
from bayes_logreg.imputation.completed import ImputedProblem, stacking
from bayes_logreg.numerics.blocks import single_threaded_blas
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


def _formula(schema: Schema, name: str) -> Formula:
    """Groups and matched sets stay. Of the slopes that vary, only the variable's own do."""
    formula, terms = schema.encoder.formula, _own_terms(schema, name)
    own, groups = {frozenset(factor.label for factor in term) for term in terms}, []
    for group in formula.group_terms:
        slopes = tuple(slope for slope in group.slopes if slope in own)
        if slopes or group.intercept:
            groups.append(replace(group, slopes=slopes))
    return replace(formula, terms=terms, intercept=not formula.strata, group_terms=tuple(groups))


def _stated(schema: Schema, encoder: Encoder) -> dict[str, Distribution]:
    """The priors of the full model that are for any part of the smaller one."""
    names = {alias for each in encoder.aliases for alias in each}
    slopes = {(term.name, slope) for term in encoder.formula.group_terms for slope in term.slopes}
    for each in schema.effects:
        j = each.effect.column
        if (
            j is None
            or (each.grouping, frozenset(k for k, _ in schema.encoder.columns[j].parts)) in slopes
        ):
            names |= {each.name, each.grouping}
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
    encoder, rows = schema.encoder.untrained(_formula(schema, name)), np.arange(problem.rows)
    encoder.train(data.columns, problem.trials, asked_for)
    if isinstance(problem, ImputedProblem):
        rows = stacking(problem.complete, len(problem.designs))[0]
    options = Options(priors=_stated(schema, encoder))
    counts = problem.counts[:, rows] * (trials / problem.trials[rows])
    alone, described = rebuild(data, encoder, rows, columns, counts, options, asked_for)
    if isinstance(problem, ImputedProblem):
        alone = ImputedProblem.unstacked(
            alone, problem.counts, problem.complete, len(problem.designs)
        )
    described = replace(described, rows=schema.rows, variables=schema.variables)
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
