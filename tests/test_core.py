import multiprocessing
import os

import numpy as np
import pytest
from conftest import simulated
from scipy import special, stats
from scipy.optimize import approx_fprime

import bayes_logreg as blr
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.estimators.firth.objective import FirthObjective
from bayes_logreg.families.odds import Odds
from bayes_logreg.numerics import blocks


def test_logit_inverts_sigmoid():
    assert blr.sigmoid(0) == 0.5
    assert blr.logit(blr.sigmoid([-20, -1, 3])) == pytest.approx([-20, -1, 3])


@pytest.mark.filterwarnings("error")
def test_sigmoid_is_exact_at_the_extremes():
    log_odds = [-np.inf, -1e4, -700, -30, 30, 1e4, np.inf]
    assert blr.sigmoid(log_odds) == pytest.approx(special.expit(log_odds), rel=1e-14, abs=0)
    assert blr.sigmoid(np.uint8(3)) == pytest.approx(special.expit(3))


def test_losses_do_not_overflow():
    eta = np.array([[-1e4, 1e4, 1e4, 0]])
    counts = np.array([[1.0, 0, 1, 1], [0, 1, 0, 0]])
    assert Odds(eta).loss(counts, np.ones(4)) == pytest.approx(1e4 + np.log(2), abs=1e-11)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("classes", [2, 3, 60])
@pytest.mark.parametrize(("centre", "spread"), [(0, 1), (19.9, 0.01), (-300, 1), (0, 500)])
@pytest.mark.parametrize(("rows", "most_trials"), [(5, 1), (4099, 1), (4099, 3)])
def test_odds_agree_with_scipy(dtype, classes, centre, spread, rows, most_trials):
    random = np.random.default_rng(0)
    eta = random.normal(centre, spread, (2, classes - 1, rows)).astype(dtype)
    trials = random.integers(1, most_trials + 1, rows)
    counts = random.multinomial(trials, np.full(classes, 1 / classes)).T
    expected = special.log_softmax(np.pad(eta, [(0, 0), (1, 0), (0, 0)]).astype(float), axis=1)
    odds, tolerance = Odds(eta), 200 * float(np.finfo(dtype).eps)
    assert odds.loss(counts.astype(dtype), trials.astype(dtype)) == pytest.approx(
        -(counts * expected).sum(axis=(1, 2)), rel=tolerance
    )
    np.testing.assert_allclose(odds.log_probabilities(), expected, tolerance, tolerance)
    np.testing.assert_allclose(odds.probabilities(), np.exp(expected), tolerance, 1e-37)


@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ x + g", "binary"), ("g ~ x + z", "multinomial")]
)
def test_derivatives_match_finite_differences(formula, family):
    priors = {"x": blr.StudentT(3, 0.5, 1), "Intercept": blr.Flat()}
    problem = blr.Model(formula, simulated(), family=family, priors=priors).data.problem
    point = np.random.default_rng(0).normal(size=problem.shape.coefficients)
    nll, prior = NegativeLogLikelihood(problem), problem.priors
    for function, hessian in ((nll, nll.curvature), (prior.penalty, prior.curvature)):
        assert function(point)[1] == pytest.approx(
            approx_fprime(point, lambda p, f=function: f(p)[0]), abs=1e-4
        )
        assert hessian(point) == pytest.approx(
            approx_fprime(point, lambda p, f=function: f(p)[1]), abs=1e-4
        )


def test_firth_gradient_matches_finite_differences():
    objective = FirthObjective(blr.Model("y ~ x + g", simulated()).data.problem)
    point = np.array([0.3, -1, 0.5, 2])
    assert objective(point)[1] == pytest.approx(
        approx_fprime(point, lambda p: objective(p)[0]), abs=1e-4
    )


def test_default_prior_uses_range_or_two_standard_deviations():
    data = simulated().assign(d=lambda f: 10 + 4 * f.d)
    scales = {prior.term: prior.scale for prior in blr.Model("y ~ z + d", data).data.schema.priors}
    assert scales == pytest.approx({"Intercept": 2.5, "z": 2.5 / (2 * data.z.std()), "d": 2.5 / 4})


def test_a_rare_third_value_is_noticed_in_a_long_column():
    x = np.zeros(50_000)
    x[::3], x[7] = 1, 2
    model = blr.Model.from_arrays(x, np.arange(50_000) % 2)
    assert model.data.schema.priors[1].scale == pytest.approx(2.5 / (2 * x.std(ddof=1)))


def test_intercept_prior_sits_at_the_means():
    data = simulated()
    problem = blr.Model("y ~ z", data, priors={"z": blr.StudentT(4, 1, 2)}).data.problem

    def expected(point):
        intercept, slope = problem.to_user @ point
        return stats.norm.logpdf(intercept + slope * data.z.mean(), 0, 2.5) + stats.t.logpdf(
            slope, 4, 1, 2
        )

    a, b = np.array([0.3, -2.0]), np.array([-1.0, 5.0])
    assert problem.priors.log_density(a) - problem.priors.log_density(b) == pytest.approx(
        expected(a) - expected(b)
    )


def block_starts():
    return list(blocks.map_blocks(lambda rows: rows.start, 1000, blocks.BLOCK_CELLS // 100))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_makes_its_own_threads():
    expected = block_starts()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(block_starts).get(timeout=60) == expected


def test_results_do_not_depend_on_the_number_of_cores(monkeypatch):
    data = simulated(100_000)
    usual = blr.Model("y ~ x + z + g", data).fit("map").coef
    monkeypatch.setattr(blocks, "cores", lambda: 5)
    assert blr.Model("y ~ x + z + g", data).fit("map").coef.equals(usual)
