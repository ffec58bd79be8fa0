import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import public, rare_exposure, simulated
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binom

import bayes_logreg as blr
from bayes_logreg.estimators.draws import normal_scores
from bayes_logreg.numerics.quantiles import equal_tailed

DATA = simulated(150)


def glm(formula, data, **keywords):
    return smf.glm(formula, data, family=sm.families.Binomial(), **keywords).fit()


def test_plug_in_predictions_equal_statsmodels():
    formula, new = "y ~ center(x) * g + np.log(z)", simulated(10, seed=5)
    expected = (
        glm(formula, DATA, offset=DATA.d).get_prediction(new, offset=new.d).summary_frame(alpha=0.1)
    )
    predicted = blr.Model(formula, DATA, offset="d").fit("mle").predict(new, level=0.9)
    assert predicted.iloc[:, :3].to_numpy() == pytest.approx(
        expected.iloc[:, [0, 2, 3]].to_numpy(), abs=1e-6
    )


def test_the_posterior_averages_over_its_draws(students):
    fit = students.fit()
    intercept, slope = fit.idata.posterior["coef"].to_numpy().reshape(-1, 2).T
    chances = expit(intercept + 9 * slope)
    expected = [chances.mean(), *np.quantile(chances, [0.025, 0.975])]
    assert fit.predict({"hours": 9}).iloc[0, :3].tolist() == pytest.approx(expected)


@given(st.integers(0, 5), st.integers(10, 5000), st.floats(1e-9, 1 - 1e-9), st.integers(0, 8))
def test_equal_tails_are_numpys_quantiles(rows, length, level, decimals):
    draws = np.random.default_rng(length).normal(size=(rows, 5, length)).round(decimals)
    draws[:, 1].sort()
    draws[:, 2], draws[:, 3] = 1, np.nan
    draws[:, 4, 0] = np.nan
    expected = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=-1)
    found = equal_tailed(np.moveaxis(draws, -1, 0), level)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize(
    "terms", ["scale(x) + poly(z, 2)", "bs(z, df=4) + C(d)", "cr(z, df=3) + I(g == 'a')"]
)
def test_one_row_is_predicted_with_the_training_state(terms):
    fit = blr.Model(f"y ~ {terms}", DATA).fit("map")
    assert fit.predict(DATA.iloc[[7]]).probability[7] == pytest.approx(
        fit.predict(DATA).probability[7]
    )
    far = fit.predict(DATA.iloc[[7]].assign(z=9.5))
    assert 0 < far.probability[7] < 1
    assert far.outside_range[7]


@pytest.mark.parametrize("method", ["map", "posterior"])
def test_rows_keep_their_index_and_gaps_stay_empty(method):
    fit = blr.Model("y ~ x + g", DATA).fit(method)
    new = pd.DataFrame({"x": [2, np.nan, -2, 0], "g": ["a", "a", " B", None]}, index=list("pqpr"))
    predicted = fit.predict(new)
    assert predicted.index.tolist() == list("pqpr")
    assert predicted.probability.isna().tolist() == [False, True, False, True]
    assert predicted.predicted.tolist() == [1, pd.NA, 0, pd.NA]
    assert fit.predict(new, threshold=0.01).predicted.iloc[2] == 1
    assert fit.predict(new.iloc[[1]]).note.tolist() == ["missing predictor"]
    assert fit.predict(new.head(0)).empty


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": "z"}, "g is 'z'"),
        ({"g": 1}, "g is '1'"),
        ({"d": 7}, r"C\(d\) is '7'"),
        ({"x": "high"}, "'x' should hold numbers"),
        ({"z": -1}, "undefined"),
    ],
)
def test_unusable_new_rows_are_named(change, message):
    fit = blr.Model("y ~ x + g + C(d) + log(z)", DATA).fit("map")
    with pytest.raises(blr.InputError, match=message):
        fit.predict(DATA.head(2).assign(**change))


def test_an_infinite_mle_predicts_its_limits(students):
    predicted = students.fit("mle").predict({"hours": [1, 6, 7, 8, 20]})
    np.testing.assert_array_equal(predicted.probability, [0, 0, np.nan, 1, 1])
    assert "cannot say" in predicted.note[2]
    data = rare_exposure()
    expected = np.where(data.e, 1, glm("y ~ x", data[data.e == 0]).predict(data))
    assert blr.Model("y ~ x + e", data).fit("mle").predict(
        data
    ).probability.to_numpy() == pytest.approx(expected)


def test_a_completely_separated_mle_reproduces_its_rows():
    X = np.random.default_rng(0).normal(size=(40, 6))
    y = X.sum(axis=1) > 0
    assert blr.Model.from_arrays(X, y).fit("mle").predict(X).probability.tolist() == y.tolist()


def test_odds_ratios_have_reference_rows_and_units(birthwt):
    fit = birthwt.fit("mle")
    table = fit.odds_ratios(per={"age": 10})
    assert table.index[:4].tolist() == [
        "age (per 10)",
        "lwt",
        "C(race)[1] (reference)",
        "C(race)[T.2]",
    ]
    assert table.iloc[0].tolist() == pytest.approx(
        np.exp(10 * np.array([-0.02706978, -0.10018931, 0.0433762])), rel=1e-4
    )
    assert table.odds_ratio.iloc[2] == 1
    with pytest.raises(blr.InputError, match="did you mean 'age'"):
        fit.odds_ratios(per={"Age ": 10})


def test_risk_difference_equals_statsmodels():
    margins = (
        smf.logit("y ~ d + x + z", DATA)
        .fit(disp=0)
        .get_margeff(dummy=True)
        .summary_frame()
        .loc["d"]
    )
    row = blr.Model("y ~ d + x + z", DATA).fit("mle").risk_contrast("d").loc["risk difference"]
    assert row[:2].tolist() == pytest.approx(margins.iloc[:2].tolist(), rel=1e-5)
    assert row[2:].tolist() == pytest.approx(margins.iloc[4:].tolist(), abs=0.1 * row.se)


@pytest.mark.parametrize(("name", "values"), [("g", ["a", "c"]), ("z", [2, 7])])
def test_risks_go_through_interactions_and_transforms(name, values):
    formula = "y ~ g * np.log(z) + x"
    before, after = (glm(formula, DATA).predict(DATA.assign(**{name: v})).mean() for v in values)
    table = blr.Model(formula, DATA).fit("mle").risk_contrast(name, *values)
    assert table.estimate.tolist() == pytest.approx([before, after, after - before, after / before])


@pytest.mark.parametrize("events", [(12, 30), (1, 9), (70, 2)])
@pytest.mark.parametrize(("effect", "other"), [("ratio", np.multiply), ("difference", np.add)])
def test_a_risk_ratio_or_difference_has_its_profile_interval(events, effect, other):
    table = pd.DataFrame({"e": [0, 1], "y": events, "n": [80, 90]})
    fit = blr.Model("y ~ e", table, trials="n").fit("mle")
    risk = np.linspace(1e-6, 1, 400_001)
    for limit in fit.risk_contrast("e").loc[f"risk {effect}", ["lower", "upper"]]:
        profile = binom.logpmf(events[0], 80, risk) + binom.logpmf(
            events[1], 90, other(risk, limit)
        )
        assert fit.log_likelihood - np.nanmax(profile) == pytest.approx(1.920729, abs=2e-3)


def test_posterior_risks_on_many_rows_agree_with_the_delta_method():
    model = blr.Model("y ~ d + x", simulated(30_000))
    draws, delta = (
        model.fit(m).risk_contrast("d").loc["risk difference"] for m in ("posterior", "mle")
    )
    assert abs(draws.estimate - delta.estimate) < 0.1 * delta.se
    assert draws.se == pytest.approx(delta.se, rel=0.08)


def test_probability_that_an_effect_is_positive(students):
    assert students.fit().probability_positive()["hours"] == pytest.approx(0.982, abs=0.01)
    assert students.fit("map").probability_positive()["hours"] == pytest.approx(0.9636, abs=1e-3)
    with pytest.raises(blr.Unavailable):
        students.fit("firth").probability_positive()


def test_the_median_age_at_menarche():
    model = blr.Model("Menarche ~ Age", public("MASS", "menarche"), trials="Total")
    assert model.fit("mle").crossing("Age")[:2].tolist() == pytest.approx(
        [13.00662, 0.03867], abs=1e-5
    )
    assert model.fit().crossing("Age")[:2].tolist() == pytest.approx([13.007, 0.039], abs=0.005)


def test_a_crossing_through_a_transform():
    data = public("MASS", "menarche").assign(log_age=lambda f: np.log(f.Age))
    curved = blr.Model("Menarche ~ log(Age)", data, trials="Total").fit("mle").crossing("Age", 0.9)
    straight = (
        blr.Model("Menarche ~ log_age", data, trials="Total").fit("mle").crossing("log_age", 0.9)
    )
    assert curved.estimate == pytest.approx(np.exp(straight.estimate), rel=1e-9)
    assert curved.se == pytest.approx(curved.estimate * straight.se, rel=2e-3)


def test_an_infinite_mle_has_no_effects(students):
    with pytest.raises(blr.Unavailable, match="infinite"):
        students.fit("mle").crossing("hours")


def test_without_an_intercept_a_level_is_not_called_an_odds_ratio():
    assert blr.Model("y ~ 0 + g + x", DATA).fit("map").odds_ratios().index.tolist() == ["x"]


def test_a_flat_curve_has_no_crossing():
    with pytest.raises(blr.Unavailable, match="flat"):
        blr.Model("passed ~ hours", blr.study_hours().assign(passed=0)).fit("map").crossing("hours")


@pytest.mark.parametrize("method", ["mle", "posterior"])
def test_an_ld50_interval_is_found_on_the_scale_of_the_model(method):
    data = pd.DataFrame({"dose": 2.0 ** np.arange(6), "dead": [1, 2, 2, 3, 4, 5], "n": 10})
    logs = data.assign(dose=np.log2(data.dose))
    curved = blr.Model("dead ~ log2(dose)", data, trials="n").fit(method).crossing("dose")
    straight = blr.Model("dead ~ dose", logs, trials="n").fit(method).crossing("dose")
    assert np.log2(curved.drop("se")).tolist() == pytest.approx(
        straight.drop("se").tolist(), rel=1e-6
    )
    assert curved.upper > 32


def test_new_groups_of_different_groupings_are_independent():
    scores = np.array([normal_scores(4000, grouping) for grouping in range(8)])
    assert np.abs(np.corrcoef(scores) - np.eye(8)).max() < 4 / np.sqrt(
        4000
    )  # the worst of 28 pairs


def test_standard_errors_covariance_and_log_likelihood_equal_statsmodels():
    data = public("MASS", "menarche").assign(rest=lambda f: f.Total - f.Menarche)
    fit = blr.Model("Menarche ~ Age", data, trials="Total").fit("mle")
    expected = glm("Menarche + rest ~ Age", data)
    assert fit.se.to_dict() == pytest.approx(expected.bse.to_dict(), rel=1e-5)
    assert fit.covariance.to_numpy() == pytest.approx(expected.cov_params().to_numpy(), rel=1e-5)
    assert fit.log_likelihood == pytest.approx(expected.llf)
    assert not hasattr(fit, "estimate")


def test_an_infinite_mle_has_the_log_likelihood_of_its_limit():
    data = rare_exposure()
    fit = blr.Model("y ~ x + e", data).fit("mle")
    assert fit.log_likelihood == pytest.approx(glm("y ~ x", data[data.e == 0]).llf)
    assert fit.covariance.loc["e"].isna().all()
