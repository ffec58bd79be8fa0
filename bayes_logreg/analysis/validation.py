"""Validate a model on its own rows, by the optimism bootstrap (Harrell, Lee and Mark, 1996).

The model is built again on each resample, and scored there and on the original rows. The mean
gap between the two is how much a model flatters itself, and is taken off the apparent score.

Two thirds of the original rows are in each resample, so a model that can learn its rows by heart
still looks good on them. Where that happens, only the rows that a resample left out are scored.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy import linalg

from bayes_logreg.analysis.refits import predictive_refit, run_all
from bayes_logreg.analysis.repeats import seeds
from bayes_logreg.core.problem import Problem, Rows
from bayes_logreg.core.separation import aliased_directions
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.design.options import Options
from bayes_logreg.design.resampling import in_new_groups, relearn, resample
from bayes_logreg.errors import InputError, Unavailable, check_probability
from bayes_logreg.estimators.draws import centre_and_spread
from bayes_logreg.estimators.methods import METHODS, MethodName, Sampling
from bayes_logreg.estimators.point import critical_value
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.quantiles import equal_tailed
from bayes_logreg.numerics.scaling import spread_out_rows
from bayes_logreg.results import validation
from bayes_logreg.results.fit import Fit
from bayes_logreg.results.scores import SCORES, Scored
from bayes_logreg.results.validation import Resamples, Validation

MOST_FOLLOWED = 2000  # rows whose risk is kept from every refit
PREDICTING_DRAWS = 1000
LEAST_LEFT_OUT = 0.2  # of the observations; rows that count many are seldom left out
WILD = 4  # robust SDs
LINE = slice(3, 5)  # the calibration slope and intercept, among the figures
TEST_WEIGHT = 1.25  # in the spread that gives the limits, as in Harrell's rms


@dataclass(frozen=True)
class _Plan:
    data: Dataset
    options: Options
    method: MethodName
    sampling: Sampling
    risks: dict[int, Array]  # of the calibration curves
    followed: Array


@dataclass(frozen=True)
class _Refit:
    fate: Literal["used", "incomplete", "infinite", "failed"]
    train: Array | None = None
    test: Array | None = None
    left_out: Array | None = None
    chances: Array | None = None


def _figures(scored: Scored, risks: dict[int, Array], own_rows: bool) -> Array:
    """The scores, the calibration curves and the net benefits, end to end.

    On its own rows a model's calibration line is taken to be perfect, as an MLE's is. The
    corrected line is then the mean of the refits' lines on the original rows.
    """
    scores = [measure.value for measure in (scored.auc, scored.brier, scored.log_loss)]
    line = [1, 0] if own_rows else [measure.value for measure in scored.calibration_line]
    curve = [point.value for k in risks for point in scored.curve(k, risks[k])]
    return np.hstack([scores, line, curve, validation.benefits(scored)])


def _redundant(problem: Problem) -> list[int]:
    """Columns that never vary or that repeat others, and that the rest can do without."""
    if not (aliased := aliased_directions(problem)).size:
        return []
    aliased[: int(problem.scaling.intercept)] = 0
    return linalg.qr(aliased.T, mode="r", pivoting=True)[1][: aliased.shape[1]].tolist()


def _refit(original: Problem, seed: int, plan: _Plan) -> _Refit:
    sample = resample(original, np.random.default_rng(seed))
    if not sample.counts.any(axis=1).all():
        return _Refit("failed")
    try:
        data, everyone = relearn(plan.data, sample, plan.options)
        problem, columns = data.problem, np.eye(data.problem.shape.terms)
        if lost := [] if METHODS[plan.method].has_prior else _redundant(problem):
            problem = problem.holding_at_zero(columns[lost])
            everyone = replace(everyone, design=np.delete(everyone.design, lost, axis=1))
        found = predictive_refit(problem, plan.method, replace(plan.sampling, seed=seed))
    except InputError:
        return _Refit("failed")
    if found.infinite:
        return _Refit("infinite")
    found = found.draws.thinned(PREDICTING_DRAWS) if found.draws else found
    chances, classes = found.predict(everyone, None)[0], list(plan.risks)
    test = _figures(Scored.of(chances, original.counts, classes), plan.risks, False)
    unseen, left_out = original.counts.copy(), np.nan * test
    unseen[:, sample.rows] = 0
    if unseen.any(axis=1).all() and unseen.sum() >= LEAST_LEFT_OUT * original.trials.sum():
        left_out = _figures(Scored.of(chances, unseen, classes), plan.risks, False)
    return _Refit(
        "incomplete" if lost else "used",
        _figures(Scored.of(chances[:, sample.rows], sample.counts, classes), plan.risks, True),
        test,
        left_out,
        chances[:, plan.followed][classes],
    )


@np.errstate(all="ignore")
def _corrected(apparent: Array, train: Array, test: Array, level: float) -> Array:
    """(figures, 3): each with its limits, or nan if most of the refits gave no finite value."""
    known = np.isfinite(train - test)

    def mean(values: Array, counted: Array, lost: int = 0) -> Array:
        return np.where(counted, values, 0).sum(axis=0) / (counted.sum(axis=0) - lost)

    centre = np.where(known.mean(axis=0) > 0.5, apparent - mean(train - test, known), np.nan)
    spread = train - TEST_WEIGHT * test
    spread -= mean(spread, known)
    above, below = (
        np.sqrt(mean(spread**2, known & side, 1)) for side in (spread >= 0, spread <= 0)
    )
    z = critical_value(level)
    return np.column_stack([centre, centre - z * above, centre + z * below])


@np.errstate(all="ignore")
def _tamed(values: Array) -> Array:
    """With wild values pulled in. A refit with next to no slope has a huge calibration slope."""
    centre, spread = centre_and_spread(values[np.isfinite(values).all(axis=1)], robust=True)
    return np.clip(values, centre - WILD * spread, centre + WILD * spread)


def _out_of_bag(left_out: Array, level: float) -> Array:
    """As `_corrected`, from the rows left out: the median over the refits, and their range."""
    known = ~np.isnan(left_out)
    usable, found = known.mean(axis=0) > 0.5, np.full((left_out.shape[1], 3), np.nan)
    shares = [0.5, (1 - level) / 2, (1 + level) / 2]
    if usable.any():
        found[usable] = np.nanquantile(left_out[:, usable], shares, axis=0, method="nearest").T
    return found


def _blended(apparent: Array, out_of_bag: Array) -> Array:
    """The .632+ scores (Efron and Tibshirani, 1997), with overfitting judged by the AUC."""
    gap = apparent[0] - max(out_of_bag[0], 0.5)
    overfitting = gap / (apparent[0] - 0.5) if gap > 0 else 0
    blend = apparent + 0.632 / (1 - 0.368 * overfitting) * (out_of_bag - apparent)
    blend[0] = np.maximum(blend[0], min(apparent[0], 0.5))
    return blend


def _stability(plan: _Plan, chances: Array, refits: Array, level: float) -> pd.DataFrame:
    """The instability of each row's risk (Riley and Collins, 2023)."""
    labels = pd.Index([plan.data.row_label(row) for row in plan.followed], name="row")
    parts = []
    for k, refitted in zip(plan.risks, refits.swapaxes(0, 1), strict=True):
        risk, (lower, upper) = chances[k, plan.followed], equal_tailed(refitted, level)
        part = {"class": plan.data.schema.outcome.classes[k], "risk": risk}
        moves = {"lower": lower, "upper": upper, "move": np.abs(refitted - risk).mean(axis=0)}
        parts.append(pd.DataFrame(part | moves, labels))
    return pd.concat(parts)


def by_bootstrap(
    fit: Fit, options: Options, repeats: int, level: float, sampling: Sampling
) -> Validation:
    """Rows in groups are predicted as if their group were new."""
    check_probability("level", level)
    fit._estimate.require_finite("risks to validate")
    data, each = fit.require_data("Validation"), seeds(sampling, repeats)
    problem, schema = data.problem, data.schema
    if not problem.counts.any(axis=1).all():
        raise Unavailable(f"Every row has the same {schema.outcome.name}; validation needs both.")
    chances = fit._estimate.predict(in_new_groups(Rows.of(problem)), None)[0]
    scored = Scored.of(chances, problem.counts, schema.outcome.shown_classes)
    risks, followed = validation.curve_risks(scored), spread_out_rows(problem.rows, MOST_FOLLOWED)
    plan = _Plan(data, options, fit.method, sampling, risks, followed)
    refits = run_all(_refit, [(seed, plan) for seed in each], problem, "Validating")

    fates = Counter(refit.fate for refit in refits)
    used = [refit for refit in refits if refit.train is not None]
    if len(used) <= repeats / 2:
        causes = {
            "the MLE was infinite": fates["infinite"],
            "no fit could be made": fates["failed"],
        }
        raise Unavailable(
            f"Of {repeats:,} resamples, "
            + " and ".join(f"{cause} in {count:,}" for cause, count in causes.items() if count)
            + ", so the rest would mislead; use MAP or the posterior, or more rows."
        )
    train, test, left_out, moved = (
        np.array([getattr(r, n) for r in used]) for n in ("train", "test", "left_out", "chances")
    )
    if np.isfinite(test[:, LINE]).all(axis=1).any():
        test[:, LINE] = _tamed(test[:, LINE])
    own, unseen = _figures(scored, risks, True), _out_of_bag(left_out, level)
    found, blend = _corrected(own, train, test, level), _blended(own, unseen[:, 0])
    error = (found[0, 0] - found[0, 1]) / critical_value(level)
    if by_heart := blend[0] < found[0, 0] - error - 1e-9:
        found = unseen
    else:  # the correction may itself fall short, so the limits reach to hold under either
        gap = np.nan_to_num(blend - found[:, 0], posinf=0, neginf=0)[: len(SCORES)]
        found[: len(SCORES), 1:] += np.column_stack([np.minimum(gap, 0), np.maximum(gap, 0)])
    apparent = _figures(scored, risks, False)[: len(SCORES)]
    scores, curve, benefit = np.split(
        found, np.cumsum([len(SCORES), sum(map(len, risks.values()))])
    )
    scores[:3] = np.clip(scores[:3], 0, np.array([[1], [min(len(risks), 2)], [np.inf]]))
    if scores[0, 1] > 1 - 1e-9:  # every refit sorted the rows perfectly
        scores[0, 1] = validation.perfect_auc_limit(scored, level)
    return Validation(
        fit.method,
        schema,
        level,
        scored,
        validation.score_table(scores),
        validation.curve_table(schema, risks, curve),
        validation.benefit_table(schema, scored, benefit[:, 0]),
        pd.Series(apparent, pd.Index(SCORES, name="score"), name="apparent"),
        _stability(plan, chances, moved, level),
        Resamples(
            len(used), fates["infinite"], fates["failed"], fates["incomplete"], bool(by_heart)
        ),
    )
