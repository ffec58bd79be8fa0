import subprocess
import sys

import arviz as az
import joblib
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from conftest import moments, public, quadrature, rare_exposure, simulated
from scipy.special import expit
from sklearn import metrics

import bayes_logreg as blr
from bayes_logreg.analysis import influence

HOURS, PASSED = blr.study_hours().to_numpy().T
SLOPE_SD = 2.5 / (2 * HOURS.std(ddof=1))


def test_steadiness_of_the_seven_students(students):
    result = students.steadiness()
    assert result.widening.index.tolist() == [("hours", w) for w in ("x1/4", "x1", "x4", "x16")]
    assert result.widening.estimate.is_monotonic_increasing
    # Only flipping one of the two students beside the gap leaves the data separated.
    assert result.movement.loc["mle", "infinite"].tolist() == [7, 2]
    assert result.movement.loc[("map", "flip"), "row"] == 1
    assert "9 of 14" in result.conclusion
    assert "the prior is what steadies it" in result.conclusion


def test_posterior_movement_matches_quadrature(students):
    def slope(x, y):
        values, _, weight = quadrature(x, y, SLOPE_SD, 8)
        return moments(values, weight)[0]

    refits = students.steadiness("posterior").refits.set_index(["change", "row"]).estimate_shift
    full = slope(HOURS, PASSED)
    for i in (0, 2, 6):
        flipped = np.where(np.arange(7) == i, 1 - PASSED, PASSED)
        assert refits["flip", i + 1] == pytest.approx(abs(slope(HOURS, flipped) - full), abs=0.025)
        assert refits["drop", i + 1] == pytest.approx(
            abs(slope(np.delete(HOURS, i), np.delete(PASSED, i)) - full), abs=0.012
        )


def test_mle_movement_matches_statsmodels_and_a_bounded_search_finds_it(monkeypatch):
    data = simulated(40)
    slopes = pd.Series(
        {i: smf.logit("y ~ x", data.drop(index=i)).fit(disp=0).params["x"] for i in data.index}
    )
    expected = (slopes - smf.logit("y ~ x", data).fit(disp=0).params["x"]).abs().max()
    monkeypatch.setattr(influence, "MOST_CHANGED", 8)
    result = blr.Model("y ~ x", data).steadiness("mle")
    assert result.movement.loc[("mle", "drop"), "estimate_shift"] == pytest.approx(expected)
    assert "only the 8 most influential of 40" in result.scope


def test_results_are_the_same_for_any_workers():
    def tables():
        result = blr.Model("passed ~ hours", blr.study_hours()).steadiness("map,posterior")
        return result.refits, result.widening

    expected = tables()
    for backend in ("threading", "loky"):
        with joblib.parallel_config(backend=backend, n_jobs=2):
            for ours, theirs in zip(expected, tables(), strict=True):
                pd.testing.assert_frame_equal(ours, theirs, check_exact=True)


def test_sensitivity_verdicts():
    data = rare_exposure(600, exposed=25).assign(
        noise=lambda f: np.resize([1, -1], len(f)) * f.groupby("y").cumcount() % 2
    )
    result = blr.Model("y ~ x + e + noise", data).sensitivity()
    assert result.conclusions.verdict.tolist() == ["holds", "direction holds", "unclear throughout"]
    assert result.power_scaling.prior["e"] > 0.05 > result.power_scaling.prior["x"]


def test_the_prior_decides_for_the_seven_students(students):
    result = students.sensitivity()
    assert "the prior decides its size" in result.conclusions.sentence["hours"]
    theirs = az.psense_summary(students.fit().idata, round_to=6)
    assert result.power_scaling.to_numpy() == pytest.approx(
        theirs[["prior", "likelihood"]].to_numpy(), abs=1e-4
    )
    random = np.random.default_rng(0)
    eta = random.normal(0, 2.5, (50_000, 1)) + random.normal(0, SLOPE_SD, (50_000, 1)) * (HOURS - 8)
    assert result.prior_predictive.near_certain.iloc[0] == pytest.approx(
        (abs(eta) > 4.595).mean(), abs=0.025
    )


@pytest.mark.parametrize("width", [1, 16])
def test_loo_agrees_with_brute_force(width):
    expected = []
    for i in range(7):
        slope, intercept, weight = quadrature(
            np.delete(HOURS, i), np.delete(PASSED, i), width * SLOPE_SD, 8
        )
        expected.append(
            (expit((2 * PASSED[i] - 1) * (intercept + slope * HOURS[i])) * weight).sum()
        )
    model = blr.Model("passed ~ hours", blr.study_hours(), priors=blr.Normal(0, width * SLOPE_SD))
    pointwise = model.check().pointwise
    assert pointwise.probability.to_numpy() == pytest.approx(expected, abs=0.04)
    assert pointwise.refitted.equals(pointwise.pareto_k > 0.7)
    assert pointwise.refitted.any() == (width == 16)


def test_loo_agrees_with_arviz(birthwt):
    theirs, scores = az.loo(birthwt.fit().idata), birthwt.check().scores
    assert [scores.elpd_loo, scores.elpd_se] == pytest.approx([theirs.elpd, theirs.se], abs=0.05)


def test_point_fit_scores_equal_scikit_learn_on_refits():
    data = simulated(40)
    held = [
        smf.logit("y ~ x", data.drop(index=i)).fit(disp=0).predict(data.loc[[i]])[i]
        for i in data.index
    ]
    checks = blr.Model("y ~ x", data).check("mle")
    expected = [f(data.y, held) for f in (metrics.log_loss, metrics.brier_score_loss)]
    assert checks.scores[["log_loss", "brier"]].tolist() == pytest.approx(expected)
    # One slope, whose sign no pair can change, ranks as x does.
    assert checks.scores.auc == pytest.approx(metrics.roc_auc_score(data.y, data.x))
    assert np.average(
        checks.calibration.observed, weights=checks.calibration["count"]
    ) == pytest.approx(data.y.mean())


def test_grouped_counts_score_like_their_single_rows():
    data = simulated(60)
    counted = data.groupby("g", as_index=False).agg(y=("y", "sum"), n=("y", "size"))
    single, grouped = (
        blr.Model("y ~ g", data).check("map"),
        blr.Model("y ~ g", counted, trials="n").check("map"),
    )
    assert grouped.scores.to_numpy() == pytest.approx(single.scores.to_numpy())


def test_the_predictive_check_notices_overdispersion():
    cbpp = public("lme4", "cbpp")
    checks = blr.Model("incidence ~ C(period)", cbpp, trials="size").check()
    assert checks.predictive["spread of counts"] < 0.01
    assert "misses something" in checks.predictive_sentences[0]


def test_formulas_are_compared_on_the_same_rows():
    data = simulated(120)
    data.loc[:9, "z"] = np.nan
    table = blr.compare_formulas(["y ~ z", "y ~ x"], data)
    assert table.index.tolist() == ["y ~ x", "y ~ z"]
    assert table.rows.tolist() == [110, 110]
    assert table.elpd_diff.iloc[1] == pytest.approx(table.elpd_loo.diff().iloc[1])
    with pytest.raises(blr.InputError, match="same outcome"):
        blr.compare_formulas(["y ~ x", "d ~ x"], data)


def test_idata_works_with_arviz(students):
    fit = students.fit()
    theirs = az.summary(fit.idata, ci_prob=0.95, round_to="none")
    ours = fit.summary()
    for name, other in {
        "estimate": "mean",
        "se": "sd",
        "ess_bulk": "ess_bulk",
        "r_hat": "r_hat",
        "mcse_mean": "mcse_mean",
    }.items():
        assert ours[name].to_numpy() == pytest.approx(theirs[other].to_numpy(), rel=1e-3)
    assert az.diagnose(fit.idata) is False
    for plot in (
        az.plot_trace,
        az.plot_forest,
        az.plot_prior_posterior,
        az.plot_ppc_pava,
        az.plot_energy,
    ):
        assert plot(fit.idata, backend="none").viz


def test_large_data_get_no_log_likelihood_unless_asked():
    fit = blr.Model("y ~ x", simulated(4000)).fit()
    assert "log_likelihood" not in fit.idata
    assert fit.to_idata(log_likelihood=True).log_likelihood["outcome"].shape == (4, 1000, 4000)


def test_nothing_is_credited_to_data_that_say_nothing():
    model = blr.Model(
        "y ~ d + copy", simulated().assign(copy=lambda f: f.d * 1.0, y=np.arange(80) % 2)
    )
    assert "the prior is what steadies it" in model.steadiness("posterior").conclusion
    for prior in (blr.Normal(-2, 0.01), blr.Normal(0, 0.001)):
        verdicts = blr.Model("y ~ x", simulated(), priors=prior).sensitivity().conclusions.verdict
        assert verdicts["x"] == "prior decides"


def test_weights_do_not_spoil_the_checks():
    binomial = pd.DataFrame({"y": range(5), "n": 4, "w": [5, 20, 30, 20, 5]})
    assert blr.Model("y ~ 1", binomial, trials="n", weights="w").check().predictive.min() > 0.2
    data = simulated()
    scores = [
        blr.Model.from_arrays(data.x, data.y, weights=np.full(80, w)).check("mle").scores
        for w in (1, 0.01)
    ]
    assert scores[1].iloc[2:].to_numpy() == pytest.approx(scores[0].iloc[2:].to_numpy(), rel=1e-4)


def test_compared_formulas_keep_a_series_offset_with_its_rows():
    data = simulated(40)
    data.loc[:4, "z"] = np.nan
    by_name, by_series = (
        blr.compare_formulas(["y ~ z", "y ~ d"], data, method="map", offset=offset)
        for offset in ("x", data.x.sort_values())
    )
    pd.testing.assert_frame_equal(by_series, by_name)


def test_checks_survive_a_jax_that_is_slow_to_load(tmp_path):
    (tmp_path / "jax.py").write_text("import time\ntime.sleep(0.5)\nclass Array: ...\n")
    script = """
import importlib.util as util, sys, numpy as np, bayes_logreg as blr
spec = util.spec_from_file_location("jax", sys.argv[1])
spec.loader = util.LazyLoader(spec.loader)
model = blr.Model.from_arrays(np.random.default_rng(0).normal(size=(200, 8)), np.arange(200) % 2)
model.fit()
sys.modules["jax"] = util.module_from_spec(spec)  # as ArviZ leaves it
spec.loader.exec_module(sys.modules["jax"])
model.check()
"""
    command = [sys.executable, "-c", script, tmp_path / "jax.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
