import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import assert_matches_posterior, moments, public, simulated
from scipy import stats
from scipy.special import expit

import bayes_logreg as blr

WOMEN = "partic ~ hincome + children"


@pytest.fixture(scope="module")
def women():
    return public("carData", "Womenlf")


@pytest.fixture(scope="module")
def herds():
    return blr.Model("incidence ~ C(period) + (1 | herd)", public("lme4", "cbpp"), trials="size")


def chances(fit, rows):
    return fit.predict(rows).filter(like="probability")


def test_multinomial_mle_equals_statsmodels(women):
    X = sm.add_constant(np.column_stack([women.hincome, women.children == "present"]))
    expected = sm.MNLogit(pd.factorize(women.partic, sort=True)[0], X).fit(disp=0)
    fit = blr.Model(WOMEN, women, family="multinomial").fit("mle")
    assert fit.coef.index[-1] == "parttime: children[T.present]"
    assert fit.coef.to_numpy() == pytest.approx(expected.params.T.ravel(), rel=1e-6)
    assert fit.summary().se.to_numpy() == pytest.approx(expected.bse.T.ravel(), rel=1e-5)
    assert chances(fit, women).to_numpy() == pytest.approx(expected.predict(X), abs=1e-7)


@pytest.mark.parametrize("priors", [None, "student_t(3,0,0.5)", "learned"])
def test_renaming_classes_changes_no_probability(women, priors):
    renamed = women.assign(partic=women.partic.replace("fulltime", "z"))
    a, b = (
        chances(blr.Model(WOMEN, d, family="multinomial", priors=priors).fit("map"), d)
        for d in (women, renamed)
    )
    assert a.to_numpy() == pytest.approx(b.to_numpy()[:, [2, 0, 1]], abs=1e-5)


def test_multinomial_posterior_predicts_each_class_with_an_interval(women):
    comparison = blr.Model(WOMEN, women, family="multinomial").compare()
    assert "two classes only" in comparison.unavailable["firth"]
    predicted = comparison["posterior"].predict(women)
    assert predicted.filter(like="probability").sum(axis=1).to_numpy() == pytest.approx(1)
    assert (predicted["lower[parttime]"] < predicted["probability[parttime]"]).all()
    plug_in = comparison["map"].predict(women)
    assert predicted.iloc[:, :9].to_numpy() == pytest.approx(
        plug_in.iloc[:, :9].to_numpy(), abs=0.06
    )


@pytest.mark.parametrize("method", ["mle", "firth", "map", "posterior"])
def test_two_classes_equal_the_binary_fit(method):
    binary, several = (
        blr.Model("y ~ x + g", simulated(), family=f).fit(method) for f in ("binary", "multinomial")
    )
    assert several.summary().to_numpy() == pytest.approx(binary.summary().to_numpy())


@pytest.mark.parametrize("name", ["setosa", "z_setosa"])
def test_setosa_separates_and_the_rest_is_a_binary_fit(name):
    iris = public("datasets", "iris").replace("setosa", name)
    model = blr.Model("Species ~ .", iris, family="multinomial")
    assert model.separation().kind == "quasi-complete"
    predicted, others = model.fit("mle").predict(iris), iris[iris.Species != name]
    assert predicted[f"probability[{name}]"].tolist() == (iris.Species == name).tolist()
    binary = blr.Model("Species ~ .", others, event="virginica").fit("mle").predict(others)
    assert predicted["probability[virginica]"][50:].to_numpy() == pytest.approx(
        binary.probability, abs=1e-5
    )
    assert not model.fit("mle").summary()[["lower", "upper"]].isna().any(axis=None)


def test_herds_match_rstanarm(herds):
    """The figures are from rstanarm under the default priors."""
    comparison = herds.compare()
    assert list(comparison.unavailable) == ["mle", "firth", "map"]
    fit = comparison["posterior"]
    assert (fit._estimate.chains.divergences, fit._estimate.attempts) == (0, ())
    assert_matches_posterior(fit.summary().loc["sd(herd)"], 0.7204, 0.2089)
    assert_matches_posterior(fit.summary().loc["C(period)[T.4]"], -1.5721, 0.4266)
    assert herds.data.problem.design.shape == (56, 4)


def test_new_groups_are_integrated_over(herds):
    fit = herds.fit()
    predicted = fit.predict({"period": [1, 1], "herd": [7, 99]})
    draws = fit.idata.posterior
    level, sd = draws["coef"].sel(term="Intercept").to_numpy(), draws["sd(herd)"].to_numpy()
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    new = (expit(level[..., None] + sd[..., None] * nodes) @ weights / weights.sum()).mean()
    known = expit(level + draws["intercept(herd)"].sel(herd_level="7").to_numpy()).mean()
    assert predicted.probability[0] == pytest.approx(known)
    assert predicted.probability[1] == pytest.approx(new, abs=0.003)
    assert predicted.note.tolist() == ["", "new group"]
    assert fit.group_effects().loc[("herd", "7"), "estimate"] > 0.5


def test_learned_scale_matches_quadrature():
    hours, passed = blr.study_hours().to_numpy().T
    slope, level = np.meshgrid(np.linspace(-3, 12, 1501), np.linspace(-12, 12, 121))
    eta = level[..., None] + slope[..., None] * (hours - 8)
    likelihood = (expit((2 * passed - 1) * eta).prod(axis=-1) * stats.norm.pdf(level, 0, 2.5)).sum(
        axis=0
    )
    scale = np.geomspace(0.03, 80, 400)[:, None]
    weight = likelihood * stats.norm.pdf(slope[0], 0, scale / (2 * hours.std(ddof=1)))
    weight *= stats.norm.pdf(np.log(scale / 1.25), 0, 0.75)
    weight /= weight.sum()
    model = blr.Model("passed ~ hours", blr.study_hours(), priors=blr.LearnedScale())
    summary = model.fit().summary()
    for term, values in (("hours", slope[0]), ("scale(slopes)", scale)):
        assert (
            abs(summary.estimate[term] - moments(values, weight)[0]) < 4 * summary.mcse_mean[term]
        )
    most_probable = scale[weight.sum(axis=1).argmax(), 0]
    assert model.fit("map")._estimate.learned_scale == pytest.approx(most_probable, rel=0.15)
