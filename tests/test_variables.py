"""Tests and odds ratios of whole variables."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import POINT_METHODS, public, rare_exposure, simulated
from hypothesis import given, settings
from hypothesis import strategies as st
from patsy import build_design_matrices, dmatrix
from test_default_prior import SAME_MODELS, spelled

import bayes_logreg as blr
from bayes_logreg.estimators.intervals import profile, surface

DATA = simulated(200)


def glm(formula, data=DATA):
    return smf.glm(formula, data, family=sm.families.Binomial()).fit()


def test_each_variable_is_tested_after_the_terms_that_do_not_contain_it():
    tests = blr.Model("y ~ g * x + z + I(z**2)", DATA).fit("mle").tests()
    curve = "z + I(z**2)"
    pairs = {
        "g": (f"g + x + {curve}", f"x + {curve}"),
        "x": (f"g + x + {curve}", f"g + {curve}"),
        "z": (f"g * x + {curve}", "g * x"),
        "g:x": (f"g * x + {curve}", f"g + x + {curve}"),
    }
    assert sorted(tests.index) == sorted(pairs)
    for name, formulas in pairs.items():
        larger, smaller = (glm(f"y ~ {terms}") for terms in formulas)
        expected = [smaller.deviance - larger.deviance, larger.df_model - smaller.df_model]
        assert tests.loc[name, ["statistic", "df"]].tolist() == pytest.approx(expected, abs=1e-5)


def test_several_classes_are_tested_together():
    tests = blr.Model("g ~ x + z", DATA, family="multinomial").fit("mle").tests()
    larger, smaller = (
        sm.MNLogit(DATA.g, sm.add_constant(DATA[c])).fit(disp=0) for c in (["x", "z"], ["z"])
    )
    assert tests.loc["x"][:2].tolist() == pytest.approx(
        [2 * (larger.llf - smaller.llf), 2], abs=1e-5
    )


def test_firths_tests_match_logistf():
    fit = blr.Model("low ~ age + lwt + C(race) + smoke + ht", public("MASS", "birthwt")).fit(
        "firth"
    )
    assert fit.tests().statistic[["race", "ht"]].tolist() == pytest.approx(
        [7.63472, 6.52815], rel=1e-4
    )


@pytest.mark.parametrize("terms", ["x + e", "e + g * x"])
def test_tests_are_right_under_separation(terms):
    data = rare_exposure()
    tests = blr.Model(f"y ~ {terms}", data).fit("mle").tests()
    rest = terms.replace("x + e", "x").replace("e + ", "")
    expected = glm(f"y ~ {rest}", data).deviance - glm(f"y ~ {rest}", data[data.e == 0]).deviance
    assert tests.statistic["e"] == pytest.approx(expected, abs=1e-5)
    main, others = rest.replace("*", "+"), "g" if "g" in rest else "1"
    larger, smaller = (glm(f"y ~ {each}", data[data.e == 0]) for each in (main, others))
    assert tests.statistic["x"] == pytest.approx(smaller.deviance - larger.deviance, abs=1e-5)


@pytest.mark.parametrize("method", ["mle", "firth"])
@pytest.mark.parametrize("spellings", SAME_MODELS[:-1], ids=lambda spellings: spellings[0])
def test_spelling_changes_no_test(spellings, method):
    found = []
    for terms in set(spellings) - {"poly(z, 2) + z"}:  # which is collinear
        tests = blr.Model(f"y ~ {terms}", spelled(5, 150)).fit(method).tests()
        found.append(tests.sort_values("statistic").to_numpy())
    for other in found[1:]:
        np.testing.assert_allclose(other, found[0], atol=1e-3)


@settings(max_examples=30)
@given(st.integers(0, 500), st.sampled_from(["mle", "firth"]), st.sampled_from([14, 40]))
def test_a_p_value_is_the_level_at_which_the_interval_reaches_one(seed, method, rows):
    fit = blr.Model("y ~ x + d", simulated(rows, seed)).fit(method)
    p = fit.tests().p["d"]
    if 1e-4 < p < 0.9:
        ends = np.log(fit.odds_ratio("d", level=1 - p).iloc[0, 1:].to_numpy() + 1e-300)
        assert np.abs(ends).min() < 5e-3


def test_firths_test_holds_its_level_on_forty_rows():
    random, count = np.random.default_rng(0), 600
    p = []
    for _ in range(count):
        X = np.column_stack([random.normal(size=40), random.random(40) < 0.4])
        y = X[:, 0] - 0.5 + random.logistic(size=40) > 0
        p.append(blr.Model.from_arrays(X, y).fit("firth").tests().p["x1"])
    assert 0.03 <= np.mean(np.array(p) < 0.05) <= 0.06


def test_a_slow_test_gives_way_to_wald_only_if_that_is_as_good_and_says_so(monkeypatch):
    monkeypatch.setattr(profile, "SLOW_TESTS", 0)
    monkeypatch.setattr(surface, "SLOW_WORK", 0)
    assert blr.Model("y ~ g + x", DATA).fit("mle").tests().columns.name == "likelihood ratio"
    data = simulated(20_000)
    tests = blr.Model("y ~ g + x", data).fit("mle").tests()
    expected = (
        smf.logit("y ~ g + x", data).fit(disp=0).wald_test_terms(scalar=True).table["statistic"]
    )
    assert tests.columns.name == "Wald"
    assert tests.statistic.tolist() == pytest.approx(expected[["g", "x"]].tolist(), rel=1e-5)


def test_a_method_with_a_prior_gives_the_probability_of_each_direction():
    fit = blr.Model("y ~ g + x * d", DATA).fit("map")
    tests = fit.tests()
    assert tests.index.tolist() == ["g: b vs a", "g: c vs a", "x", "d", "x:d"]
    assert tests.positive["g: b vs a"] == pytest.approx(fit.probability_positive()["g[T.b]"])


@pytest.mark.parametrize(
    ("arguments", "keywords", "before", "after", "rows"),
    [
        (["d"], {}, {"d": 0}, {"d": 1}, DATA),
        (["g", "c", "B"], {}, {"g": "c"}, {"g": "b"}, DATA),
        (["z", 2, 7], {}, {"z": 2}, {"z": 7}, DATA),
        (["x"], {"per": 2}, {}, {"x": DATA.x + 2}, DATA),
        (["d"], {"by": "g"}, {"d": 0}, {"d": 1}, DATA[DATA.g == "c"]),
        (["d"], {"by": {"x": [0, 1.5]}}, {"d": 0, "x": 1.5}, {"d": 1, "x": 1.5}, DATA),
    ],
)
def test_odds_ratios_equal_statsmodels_contrasts(arguments, keywords, before, after, rows):
    terms = "d * (g + x) + bs(z, df=4)"
    theirs, coding = glm(f"y ~ {terms}"), dmatrix(terms, DATA).design_info
    first, second = (
        build_design_matrices([coding], rows.assign(**at))[0] for at in (before, after)
    )
    weights = np.mean(np.asarray(second) - np.asarray(first), axis=0)
    fit = blr.Model(f"y ~ {terms}", DATA).fit("mle")
    found = np.log(fit.odds_ratio(*arguments, **keywords).iloc[-1])
    assert found.estimate == pytest.approx(weights @ theirs.params, abs=1e-6)

    X, j = theirs.model.exog, np.abs(weights).argmax()
    others = np.delete(X - np.outer(X[:, j], weights / weights[j]), j, axis=1)
    for limit in found[1:]:
        held = sm.GLM(DATA.y, others, sm.families.Binomial(), offset=limit * X[:, j] / weights[j])
        assert held.fit().deviance - theirs.deviance == pytest.approx(3.84146, abs=1e-3)


@pytest.mark.parametrize("method", [*POINT_METHODS, "posterior"])
def test_a_factors_odds_ratios_are_its_coefficients(birthwt, method):
    fit = birthwt.fit(method)
    found = fit.odds_ratio("race")
    assert (found.index.tolist(), found.columns.name) == (
        ["2 vs 1", "3 vs 1"],
        fit.interval_label(),
    )
    assert found.to_numpy() == pytest.approx(fit.odds_ratios().iloc[3:5].to_numpy(), rel=1e-4)
    assert fit.odds_ratio("age", per=10).to_numpy()[0] == pytest.approx(
        fit.odds_ratios(per={"age": 10}).iloc[0], rel=1e-4
    )


def test_a_curve_is_compared_between_its_quartiles_also_if_computed_beforehand():
    data = spelled(0, 201)
    written, computed = (
        blr.Model(f"y ~ {terms}", data).fit("mle")
        for terms in ("d * year + I(year**2)", "d + year + d_year + year2")
    )
    low, high = data.year.quantile([0.25, 0.75])
    pd.testing.assert_frame_equal(written.odds_ratio("year"), written.odds_ratio("year", low, high))
    for ask in (
        lambda fit: fit.odds_ratio("year"),
        lambda fit: fit.odds_ratio("d"),
        lambda fit: fit.risk_contrast("d"),
    ):
        pd.testing.assert_frame_equal(ask(computed), ask(written), rtol=1e-3)


def test_an_infinite_odds_ratio_has_one_limit():
    fit = blr.Model("y ~ x + e", rare_exposure()).fit("mle")
    expected = np.exp(fit.summary().loc["e", ["estimate", "lower", "upper"]])
    assert fit.odds_ratio("e").iloc[0].tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize("method", POINT_METHODS)
def test_risks_never_contradict_the_odds_ratio(method):
    for events in [(a, b) for a in range(method == "mle", 3) for b in range(3, 10)]:
        table = pd.DataFrame({"e": [0, 1], "y": events, "n": 20})
        fit = blr.Model("y ~ e", table, trials="n").fit(method)
        lower = fit.risk_contrast("e").lower
        assert (
            (fit.odds_ratio("e").lower.item() > 1)
            == (lower["risk ratio"] > 1)
            == (lower["risk difference"] > 0)
        )


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        (["rase"], {}, "did you mean 'race'"),
        (["race", 1, 7], {}, "no level"),
        (["race"], {"per": 2}, "numeric variable"),
        (["age", 20], {}, "both values"),
        (["age", "old", "young"], {}, "numeric"),
        (["smoke"], {"by": "site"}, "no predictor 'site'"),
        (["smoke"], {"by": "smoke"}, "another variable"),
        (["smoke"], {"by": {"race": [9]}}, "has not seen"),
    ],
)
def test_an_unknown_variable_or_level_is_one_clear_error(birthwt, arguments, keywords, message):
    with pytest.raises(blr.InputError, match=message):
        birthwt.fit("map").odds_ratio(*arguments, **keywords)


def test_ordered_classes_get_the_probability_of_each_direction():
    fit = blr.Model("k ~ x * z", DATA.assign(k=DATA.y + DATA.d), family="ordinal").fit("map")
    assert fit.tests().index.tolist() == ["x", "z", "x:z"]
    assert fit.tests().positive["x:z"] == fit.probability_positive()["x:z"]
