"""Chained equations that agree with the formula (Bartlett, Seaman, White and Carpenter, 2015).

A missing x is drawn from  p(x | other predictors) p(outcome | x, other predictors).  The second
factor is the user's own model, so its interactions and curves are in the imputations. Libraries
that regress x on the outcome instead, as scikit-learn's and statsmodels' do, flatten them.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayes_logreg import progress
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.formula.expressions import Evaluator, Factor
from bayes_logreg.imputation.completed import Columns, cells, like, locator
from bayes_logreg.imputation.regressions import Levels, Logistic, Numbers, pick
from bayes_logreg.limits import LARGEST_VALUE
from bayes_logreg.numerics.blocks import Array, slices
from bayes_logreg.reading.columns import Labels

FEW_VALUES = 5  # a numeric column with no more than these keeps to them
USUAL_SPREAD = 10  # the most that two SDs are taken to be, in median deviations
MEMORY = 0.05  # the most that one imputation may be correlated with the next
FEWEST_SWEEPS, MOST_SWEEPS = 3, 25  # between imputations
WARM_UP = 3  # so many imputations are thrown away
ENCODED_CELLS = 2**21


def _regression(draft: Dataset, name: str, seen: Array) -> Levels | Numbers:
    declared = any(name == each.declared_factor for each in draft.schema.encoder.formula.factors)
    distinct = len(np.unique(seen))
    few = distinct <= 2 or (distinct <= FEW_VALUES and len(seen) >= 3 * distinct)
    if declared or few or isinstance(draft.columns[name], Labels):
        return Levels(seen, draft.problem)
    return Numbers(seen)


class Chain:
    """A Gibbs sampler over the missing cells. `draft` has any possible values in them."""

    def __init__(self, draft: Dataset, gaps: Mapping[str, Array], seed: int) -> None:
        self._draft, self._random = draft, np.random.default_rng(seed)
        self._gaps = {name: np.flatnonzero(gap) for name, gap in gaps.items()}
        self._values = {name: cells(draft.columns[name]).copy() for name in draft.schema.variables}
        self._regressions = {
            name: _regression(draft, name, np.delete(self._values[name], self._gaps.get(name, [])))
            for name in draft.schema.encoder.formula.variables
        }
        self._features = {n: r.features(self._values[n]) for n, r in self._regressions.items()}
        self._problem = replace(draft.problem, design=draft.problem.design.copy(order="F"))
        priors = draft.problem.priors
        # An outlier inflates its column's SD, and so would pin the coefficient at zero.
        inflation = np.linalg.norm(priors.matrix, axis=1) / USUAL_SPREAD
        priors = replace(priors, scale=priors.scale * np.maximum(inflation, 1))
        centre = priors.from_standard(np.zeros(draft.problem.shape.coefficients))
        self._outcome = Logistic(centre, priors.curvature(centre), centre)

    def _columns(self, name: str, rows: Array, values: Array) -> Columns:
        """These rows, with other values in one column."""
        return {
            other: like(self._draft.columns[other], values if other == name else own[rows])
            for other, own in self._values.items()
        }

    def _allowed(self, name: str, rows: Array, values: Array) -> Array:
        """Where the formula has a value, as it has not for the square root of a negative number."""
        encoder, allowed = self._draft.schema.encoder, np.ones(len(rows), dtype=bool)
        for factor in encoder.formula.factors:
            if name in factor.variables and factor.label != name and not factor.declared_factor:
                found = Evaluator(self._columns(name, rows, values), encoder.state)(factor)
                if isinstance(found, Factor):
                    known = np.isin(found.labels.levels, encoder.levels[factor.label])
                    allowed &= known[found.labels.codes]
                    continue
                for column in found.values() if isinstance(found, dict) else [found]:
                    allowed &= np.abs(column) <= LARGEST_VALUE
        return allowed

    def _choose(self, name: str, gap: Array, found: Array, weights: Array, coef: Array) -> None:
        """Fill each gap with one of its candidates, weighted by the likelihood of its outcome."""
        problem, schema, rows = self._problem, self._draft.schema, np.tile(gap, len(found))
        allowed = self._allowed(name, rows, found.ravel())
        values = np.where(allowed, found.ravel(), self._values[name][rows])
        columns, where = self._columns(name, rows, values), locator(self._draft, rows)
        design = schema.scaling.apply(schema.encoder.encode(columns, len(rows), where))
        eta = coef.reshape(-1, design.shape[1]) @ design.T + problem.offset[:, rows]
        own = (problem.counts[:, rows] * problem.family.at(eta).log_probabilities()).sum(axis=0)
        weights = weights + np.where(allowed, own, -np.inf).reshape(found.shape)
        chosen = pick(weights, self._random) * len(gap) + np.arange(len(gap))
        self._values[name][gap], problem.design[gap] = values[chosen], design[chosen]

    def sweep(self) -> None:
        """Draw the outcome model's coefficients, then each column's regression and its gaps."""
        now = replace(self._problem)  # which has cached nothing of the design as it was
        coef, ones = self._outcome.draw(now, self._random), np.ones(now.rows)
        for name, gap in self._gaps.items():
            regression, values = self._regressions[name], self._values[name]
            others = np.column_stack([ones, *(x for n, x in self._features.items() if n != name)])
            found, weights = regression.candidates(values, gap, others, self._random)
            width = len(found) * self._problem.shape.terms
            for part in slices(len(gap), ENCODED_CELLS // width + 1):
                self._choose(name, gap[part], found[:, part], weights[:, part], coef)
            self._features[name] = regression.features(values)

    @property
    def filling(self) -> dict[str, Array]:
        return {name: self._values[name][gap] for name, gap in self._gaps.items()}


def impute(draft: Dataset, gaps: Mapping[str, Array], count: int, seed: int) -> dict[str, Array]:
    """For each column with gaps: (imputations, gaps) of `cells`.

    A sweep forgets at the rate of the fraction of missing information (Schafer, 1997), for which
    the share of incomplete rows stands in.
    """
    share = min(np.logical_or.reduce(list(gaps.values())).mean(), 0.99)
    apart = min(max(math.ceil(math.log(MEMORY, share)), FEWEST_SWEEPS), MOST_SWEEPS)
    chain, kept = Chain(draft, gaps, seed), []
    with progress.task("Imputing", WARM_UP + count) as report, np.errstate(all="ignore"):
        for done in range(WARM_UP + count):
            for _ in range(apart):
                chain.sweep()
            kept.append(chain.filling)
            report(done + 1)
    return {name: np.array([each[name] for each in kept[WARM_UP:]]) for name in gaps}
