"""Point estimates beside the peers, each at the loosest tolerance that is accurate enough."""

from functools import partial

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from datasets import as_frame, default_scales, formula_for, public_arrays, simulate, with_factor
from firthmodels import FirthLogisticRegression
from glum import GeneralizedLinearRegressor
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from timing import add_row, seconds, start_table

import bayes_logreg as blr

ACCURACY = 1e-4  # standard errors


def distance(coef, design, y, ridge):
    """How many standard errors a Newton step would still move any coefficient."""
    p = expit(design @ coef)
    covariance = np.linalg.inv((design.T * (p * (1 - p))) @ design + ridge * np.eye(len(coef)))
    return np.max(
        np.abs(covariance @ ((p - y) @ design + ridge * coef)) / np.sqrt(np.diag(covariance))
    )


def statsmodels(design, y, ridge, tolerance):
    return sm.Logit(y, design, check_rank=False).fit(tol=tolerance, disp=0).params


def scikit_learn(design, y, ridge, tolerance):
    return (
        LogisticRegression(
            alpha=ridge, solver="newton-cholesky", tol=tolerance, fit_intercept=False
        )
        .fit(design, y)
        .coef_[0]
    )


def glum(design, y, ridge, tolerance):
    model = GeneralizedLinearRegressor(
        family="binomial",
        alpha=ridge / len(y),
        l1_ratio=0,
        gradient_tol=tolerance,
        fit_intercept=False,
    )
    return model.fit(design, y).coef_


def peer_time(peer, design, y, ridge):
    for tolerance in 10.0 ** -np.arange(2, 11):
        if distance(peer(design, y, ridge, tolerance), design, y, ridge) < ACCURACY:
            return 1e3 * seconds(partial(peer, design, y, ridge, tolerance))
    return None


def our_coef(X, y, method):
    return blr.Model.from_arrays(X, y).fit(method).coef


def likelihood_and_map():
    header = [
        "Data",
        "Method",
        "ours",
        "statsmodels",
        "scikit-learn",
        "glum",
        "Ratio",
        "Our error (SE)",
    ]
    start_table("MLE and MAP from arrays, milliseconds", *header)
    problems = {
        "200 x 10": partial(simulate, 200, 10),
        "100,000 x 50": partial(simulate, 100_000, 50),
        "1,000,000 x 20": partial(simulate, 1_000_000, 20),
        "300,000 x 10, rare events": partial(simulate, 300_000, 10, rate=0.002, seed=1),
        "Fertility, 254,654 x 7": partial(public_arrays, "AER", "Fertility", "morekids", "yes"),
    }
    for name, make in problems.items():
        X, y = make()
        scales = default_scales(X)
        # On these columns the default prior is a ridge of 1. Making them is not timed.
        design = np.column_stack([np.full(len(y), 2.5), (X - X.mean(axis=0)) * scales])
        for method, ridge in (("mle", 0), ("map", 1)):
            intercept, *slopes = our_coef(X, y, method)
            coef = np.array([(intercept + X.mean(axis=0) @ slopes) / 2.5, *(slopes / scales)])
            ours = 1e3 * seconds(partial(our_coef, X, y, method))
            peers = [
                None if ridge and peer is statsmodels else peer_time(peer, design, y, ridge)
                for peer in (statsmodels, scikit_learn, glum)
            ]
            error = distance(coef, design, y, ridge)
            add_row(
                name, method.upper(), ours, *peers, min(filter(None, peers)) / ours, f"{error:.0e}"
            )


def formulas():
    start_table("MLE from a formula, milliseconds", "Data", "ours", "statsmodels", "Ratio")
    for name, frame in {
        "200 x 10": as_frame(*simulate(200, 10)),
        "50,000 rows, 200 levels": with_factor(50_000, 200),
    }.items():
        text = formula_for(frame)
        ours = seconds(lambda text=text, frame=frame: blr.Model(text, frame).fit("mle").coef)
        theirs = seconds(lambda text=text, frame=frame: smf.logit(text, frame).fit(disp=0))
        add_row(name, 1e3 * ours, 1e3 * theirs, theirs / ours)


def firth():
    start_table("Firth, milliseconds", "Data", "Intervals", "ours", "firthmodels", "Ratio")
    for rows in (1000, 100_000):
        X, y = simulate(rows, 50)
        ours = seconds(partial(our_coef, X, y, "firth"))
        theirs = seconds(partial(FirthLogisticRegression().fit, X, y))
        add_row(f"{rows:,} x 50", "none", 1e3 * ours, 1e3 * theirs, theirs / ours)
        ours = seconds(lambda X=X, y=y: blr.Model.from_arrays(X, y).fit("firth").summary())
        label = blr.Model.from_arrays(X, y).fit("firth").interval_label()
        # On the large data its profile takes a minute, so two terms are timed and scaled up.
        terms = list(range(51 if rows == 1000 else 2))
        both = seconds(
            lambda X=X, y=y, terms=terms: (
                FirthLogisticRegression().fit(X, y).conf_int(method="pl", features=terms)
            )
        )
        theirs += (both - theirs) * 51 / len(terms)
        add_row(
            f"{rows:,} x 50",
            f"profile (ours: {label[4:]})",
            1e3 * ours,
            1e3 * theirs,
            theirs / ours,
        )
