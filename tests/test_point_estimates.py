import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import BIRTHWT, POINT_METHODS, public, rare_exposure, simulated
from scipy import optimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import bayes_logreg as blr
from bayes_logreg.core.separation import near_the_boundary
from bayes_logreg.estimators.firth import estimate as firth
from bayes_logreg.estimators.intervals import contour, limit, profile, surface
from bayes_logreg.numerics import cone, sparsity, walk

HALF_CHI_SQUARE = 1.920729


def test_per_row_descent(students):
    path = students.descend(per_row=True)[["hours", "Intercept"]]
    assert path.loc[1000].tolist() == pytest.approx([1.50, -9.94], abs=0.005)
    assert path.loc[2000].tolist() == pytest.approx([1.91, -12.95], abs=0.005)


def test_full_batch_descent_never_settles(students):
    path = students.descend(epochs=200_000)[["hours", "Intercept"]]
    expected = [[0.1143, 0.0036], [0.6151, -3.9134], [0.8313, -5.5174], [4.0551, -28.2421]]
    assert path.loc[[0, 1000, 2000, 200_000]].to_numpy() == pytest.approx(
        np.array(expected), abs=5e-5
    )
    assert (path.hours.diff().iloc[-1000:] > 0).all()


def test_scikit_learn_default_is_a_map_estimate():
    data = blr.study_hours()
    priors = {"hours": blr.Normal(0, 1), "Intercept": blr.Flat()}
    coef = blr.Model("passed ~ hours", data, priors=priors).fit("map").coef
    theirs = LogisticRegression(tol=1e-10).fit(data[["hours"]], data.passed)
    assert coef.tolist() == pytest.approx([-6.7245, 0.96098], abs=5e-5)
    assert coef.tolist() == pytest.approx([theirs.intercept_[0], theirs.coef_[0, 0]], rel=1e-5)


def test_default_map(students):
    summary = students.fit("map").summary()
    assert summary.estimate.tolist() == pytest.approx([-2.4826, 0.3567], abs=5e-5)
    assert summary.se.tolist() == pytest.approx([1.717672, 0.198868], rel=1e-5)


def test_mle_equals_statsmodels(birthwt):
    expected = smf.logit(BIRTHWT, public("MASS", "birthwt")).fit(disp=0)
    summary = birthwt.fit("mle").summary().loc[expected.params.index]
    assert summary.estimate.to_numpy() == pytest.approx(expected.params.to_numpy(), rel=1e-7)
    assert summary.se.to_numpy() == pytest.approx(expected.bse.to_numpy(), rel=1e-6)


def test_large_mle_is_within_a_ten_thousandth_of_a_standard_error():
    data = simulated(150_000)
    expected = smf.logit("y ~ x + z + d", data).fit(disp=0)
    coef = blr.Model("y ~ x + z + d", data).fit("mle").coef
    assert ((coef - expected.params) / expected.bse).abs().max() < 1e-4


def test_map_tends_to_the_mle_as_the_prior_widens():
    def gap(sd):
        model = blr.Model(
            "y ~ x + z",
            simulated(),
            priors={"*": blr.Normal(0, sd), "Intercept": blr.Normal(0, sd)},
        )
        return (model.fit("map").coef - model.fit("mle").coef).abs().max()

    assert gap(1) > gap(10) > gap(100) > gap(1e4)
    assert gap(1e4) < 1e-6


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("mle", [1.83369561, 0.5123188816, 3.277782413]),
        ("firth", [1.71216978, 0.4614845, 3.074588571]),
    ],
)
def test_profile_intervals_match_r(birthwt, method, expected):
    """The figures are from R's glm and logistf."""
    summary = birthwt.fit(method).summary()
    assert summary.loc["ht", ["estimate", "lower", "upper"]].tolist() == pytest.approx(
        expected, abs=1e-4
    )
    assert summary.columns.name == "95% profile"


def test_firth_on_separated_data_matches_logistf(students):
    row = students.fit("firth").summary().loc["hours", ["estimate", "lower", "upper"]]
    assert row.tolist() == pytest.approx([0.53448006, 0.03565194, 2.95107455], abs=1e-4)


def test_firth_adds_a_half_to_each_cell_of_a_two_by_two_table():
    table = pd.DataFrame({"x": [0, 1], "y": [3, 9], "n": [10, 9]})
    slope = blr.Model("y ~ x", table, trials="n").fit("firth").coef["x"]
    assert slope == pytest.approx(np.log(9.5 / 0.5 * 7.5 / 3.5), rel=1e-5)


def penalised_nll(coef, X, y):
    eta = X @ coef
    weight = expit(eta) * expit(-eta)
    return np.logaddexp(0, (1 - 2 * y) * eta).sum() - np.linalg.slogdet(X.T * weight @ X)[1] / 2


@pytest.mark.parametrize(("rows", "outlier"), [(30, -900), (120, -400), (40, -60)])
def test_firth_finds_the_highest_maximum_and_names_the_row(rows, outlier):
    data = pd.concat([simulated(rows), pd.DataFrame({"x": [outlier], "y": [0]}, index=["odd"])])
    X, y = np.column_stack([np.ones(rows + 1), data.x]), data.y.to_numpy()
    searches = [
        optimize.minimize(penalised_nll, [0, slope], (X, y), method="Nelder-Mead", tol=1e-10)
        for slope in (1e-4, 1e-3, 0.01, 0.1, 1, 3)
    ]
    fit = blr.Model("y ~ x", data).fit("firth")
    assert fit.coef.to_numpy() == pytest.approx(
        min(searches, key=lambda s: s.fun).x, rel=1e-3, abs=1e-6
    )
    assert "Row odd alone decides" in fit.notes[0]


def test_firths_test_is_not_misled_by_a_determinant_lost_to_rounding():
    data = pd.DataFrame(
        {
            "x": [0.2, -1.4, 1.2, -0.5, -0.2, -0.4, 0, 0.3, 0.4, -0.2, 2.3, 1.1, 0.6, -0.1],
            "z": [1] + [0] * 13,
            "u": [0, 2, 2, 2, 1, 0, 2, 1, 2, 1, 1, 2, 1, 1],
            "y": [1, 0, 1, 0, 0, 0, 0, 1, 1, 0, 1, 1, 1, 0],
            "w": [2, 3, 11, 18, 6, 18, 1, 18, 8, 9, 18, 15, 6, 15],
        }
    )
    fit = blr.Model("y ~ x + z + u", data, weights="w").fit("firth")
    rows = data.loc[data.index.repeat(data.w)]
    X, y = np.column_stack([np.ones(len(rows)), rows[["x", "z", "u"]]]), rows.y.to_numpy()
    without = optimize.minimize(lambda b: penalised_nll(np.insert(b, 1, 0), X, y), np.zeros(3))
    expected = 2 * (without.fun - penalised_nll(fit.coef.to_numpy(), X, y))
    assert fit.tests().statistic.iloc[0] == pytest.approx(expected, rel=1e-4)


def test_firth_profile_follows_the_lowest_valley():
    random = np.random.default_rng(3)
    for _ in range(6):
        X = np.column_stack([np.ones(14), random.normal(size=(14, 2))])
        y = (X @ [0, 2, 1] + random.logistic(size=14) > 0) * 1.0
        summary = blr.Model.from_arrays(X[:, 1:], y).fit("firth").summary()
        best = penalised_nll(summary.estimate.to_numpy(), X, y)
        for end in summary.iloc[1, 2:4]:
            lowest = min(
                optimize.minimize(
                    lambda o, v=end, X=X, y=y: penalised_nll(np.insert(o, 1, v), X, y), start
                ).fun
                for start in 3 * random.normal(size=(8, 2))
            )
            assert lowest - best == pytest.approx(HALF_CHI_SQUARE, abs=2e-3)


def crowded(seed):
    """Thirty rows for seven terms, nearly always separated: Firth's objective has many valleys."""
    random = np.random.default_rng(seed)
    X = random.standard_t(3, (30, 6))
    y = (X @ random.normal(0, 2, 6) + random.logistic(size=30) > 0) * 1.0
    return np.column_stack([np.ones(30), X]), y


def lowest_of_many_searches(cost, near, narrow_valleys=()):
    random = np.random.default_rng(0)
    starts = near * random.uniform(1, 4, (30, 1)) * random.normal(1, 0.4, (30, len(near)))
    return np.nanmin([optimize.minimize(cost, start).fun for start in [*starts, *narrow_valleys]])


def test_firth_finds_the_highest_maximum_among_many_terms():
    X, y = crowded(297)
    coef = blr.Model.from_arrays(X[:, 1:], y).fit("firth").coef.to_numpy()
    lowest = lowest_of_many_searches(lambda coef: penalised_nll(coef, X, y), coef)
    assert penalised_nll(coef, X, y) == pytest.approx(lowest, abs=1e-6)


def test_firth_finds_a_steep_maximum_between_large_counts():
    x, y = np.array([-0.2, -1.7, -0.7, -0.4, 1.1, 0.7, 1.6]), np.array([1, 0, 0, 0, 1, 1, 1])
    counts = np.array([1, 9_636_273, 125_052, 23_376, 39, 21, 243_365])
    X = np.column_stack([np.ones(7), x])

    def cost(coef):
        eta = X @ coef
        information = X.T * (counts * expit(eta) * expit(-eta)) @ X
        return counts @ np.logaddexp(0, (1 - 2 * y) * eta) - np.linalg.slogdet(information)[1] / 2

    expected = optimize.brute(cost, [(-10, 20), (5, 80)], Ns=60)
    coef = blr.Model.from_arrays(x, y, weights=counts).fit("firth").coef
    assert coef.to_numpy() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("seed", "term", "side", "narrow_valleys"),
    [(12, 3, "upper", [[-3.2, 33.4, 7.9, -0.9, 16.9, 15]]), (19, 1, "lower", [])],
)
def test_firth_limits_reach_the_farthest_of_many_valleys(seed, term, side, narrow_valleys):
    X, y = crowded(seed)
    summary = blr.Model.from_arrays(X[:, 1:], y).fit("firth").summary()
    limit, coef = summary[side].iloc[term], summary.estimate.to_numpy()
    lowest = lowest_of_many_searches(
        lambda others: penalised_nll(np.insert(others, term, limit), X, y),
        np.delete(coef, term),
        narrow_valleys,
    )
    best = penalised_nll(coef, X, y)
    assert lowest - best == pytest.approx(HALF_CHI_SQUARE, abs=2e-3)


@pytest.mark.parametrize("method", ["mle", "map"])
@pytest.mark.parametrize(("rows", "outlier"), [(1500, -3e3), (3000, -1e5), (14, -1e8)])
def test_standard_errors_are_those_at_the_optimum_despite_an_outlier(method, rows, outlier):
    """The outlier alone holds the slope near zero, so a tiny step changes the information."""
    data = simulated(rows).assign(y=lambda f: (f.x.rank() % 3 > 0) | (f.x > 1), w=50)
    data.loc[0, ["x", "y"]] = outlier, True
    flat = {"*": "flat", "Intercept": "flat"}
    summary = blr.Model("y ~ x", data, weights="w", priors=flat).fit(method).summary()
    X, coef = np.column_stack([np.ones(rows), data.x]), summary.estimate.to_numpy()
    for _ in range(30):
        p, q = expit(X @ coef), expit(-X @ coef)
        covariance = np.linalg.inv(X.T * (50 * p * q) @ X)
        coef = coef + covariance @ (50 * np.where(data.y, q, -p) @ X)
    assert summary.se.to_numpy() == pytest.approx(np.sqrt(np.diag(covariance)), rel=1e-4)


def test_limits_on_slow_problems_are_nearly_as_exact(monkeypatch):
    exact = blr.Model(BIRTHWT, public("MASS", "birthwt")).fit("firth").summary()
    monkeypatch.setattr(surface, "SLOW_WORK", 0)
    monkeypatch.setattr(surface, "WALD_AGREEMENT", 0)
    rough = blr.Model(BIRTHWT, public("MASS", "birthwt")).fit("firth").summary()
    assert (rough - exact).abs().div(exact.se, axis="index").max(axis=None) < 2e-3


def test_an_infinite_mle_has_a_one_sided_interval():
    data = rare_exposure()
    row = blr.Model("y ~ x + e", data).fit("mle").summary().loc["e"]
    at_limit = smf.glm(
        "y ~ x", data, family=sm.families.Binomial(), offset=row.lower * data.e
    ).fit()
    best = smf.logit("y ~ x", data[data.e == 0]).fit(disp=0)
    assert best.llf - at_limit.llf == pytest.approx(HALF_CHI_SQUARE, abs=1e-4)
    assert row.upper == np.inf


@pytest.mark.parametrize("method", ["mle", "firth"])
def test_leaving_out_rows_far_from_the_boundary_changes_no_limit(method, monkeypatch):
    data = simulated(12_000).assign(y=lambda f: f.x + f.z / f.z.std() > 0.3)
    model = blr.Model("y ~ x + z", data)
    quick = model.fit(method).summary()
    assert near_the_boundary(model.data.problem, model.fit("firth")._estimate.point).rows < 3000
    for module in (firth, limit):
        monkeypatch.setattr(module, "near_the_boundary", lambda *arguments: None)
    slow = blr.Model("y ~ x + z", data).fit(method).summary()
    assert quick[["lower", "upper"]].to_numpy() == pytest.approx(
        slow[["lower", "upper"]].to_numpy(), rel=1e-4
    )


def test_a_limit_that_does_not_converge_is_never_a_number(monkeypatch):
    monkeypatch.setattr(walk, "MOST_STEPS", 0)
    monkeypatch.setattr(contour, "MOST_NEWTON_STEPS", 0)
    monkeypatch.setattr(contour, "_bracket", lambda *arguments: None)
    comparison = blr.Model("y ~ x", simulated()).compare("mle")
    row = comparison.to_dict()["methods"]["mle"]["x"]
    assert (row["lower"], row["interval"]) == (None, "profile (did not converge)")
    assert "not found" in str(comparison)


def test_wald_stands_in_only_where_it_agrees(monkeypatch):
    data = simulated(40_000).assign(e=0)
    data.loc[:5, ["e", "y"]] = [[1, 1]] * 5 + [[1, 0]]
    exact = blr.Model("y ~ x + e", data).fit("mle").summary()
    monkeypatch.setattr(surface, "SLOW_WORK", 0)
    fit = blr.Model("y ~ x + e", data).fit("mle")
    assert fit.interval_label() == "95% Wald (profile for e)"
    assert ((fit.summary().upper - exact.upper) / exact.se).abs().max() < 0.03


def many_levels(rows=900, levels=60):
    random = np.random.default_rng(0)
    data = simulated(rows).assign(f=np.arange(rows) % levels)
    return data.assign(y=(random.random(rows) < expit(data.x / 2 - 2.5)) | (data.index == 0))


def test_limits_of_a_rare_outcome_in_many_levels_match_refits_by_statsmodels():
    data = many_levels()
    summary = blr.Model("y ~ x + C(f)", data).fit("mle").summary()
    seen = data.groupby("f").y.transform("any")
    assert np.isinf(summary.estimate).sum() == data.f[~seen].nunique() > 10

    def log_likelihood(level, value):
        rows = data[seen | (data.f == level)]
        X = pd.get_dummies(rows.f.mask(rows.f == level, 0), dtype=float).assign(x=rows.x)
        model = sm.GLM(rows.y * 1.0, X, sm.families.Binomial(), offset=value * (rows.f == level))
        return model.fit().llf

    best = log_likelihood(-1, 0)
    for level in [*data.f[seen].unique()[1:3], *data.f[~seen].unique()[:2]]:
        limits = summary.loc[f"C(f)[T.{level}]", ["lower", "upper"]]
        for value in limits[np.isfinite(limits)]:
            assert best - log_likelihood(level, value) == pytest.approx(HALF_CHI_SQUARE, abs=1e-3)


@pytest.mark.parametrize("method", POINT_METHODS)
def test_leaving_out_a_factors_zeros_changes_nothing(method, monkeypatch):
    def summary(expected_row_length):
        model = blr.Model("y ~ x + C(f)", many_levels(800, 50))
        assert model.data.problem.row_length == expected_row_length
        return model.fit(method).summary().to_numpy()

    quick = summary(3)
    monkeypatch.setattr(sparsity, "DENSEST", 0)
    assert quick == pytest.approx(summary(51), abs=1e-4, nan_ok=True)


def many_terms(rows, terms, slope):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, terms))
    return blr.Model.from_arrays(X, X @ random.normal(0, slope, terms) > random.logistic(size=rows))


@pytest.mark.parametrize(
    "model", [lambda: blr.Model("y ~ x + C(f)", many_levels()), lambda: many_terms(300, 50, 0.15)]
)
def test_what_stands_in_for_firths_profile_is_labelled_and_close(model, monkeypatch):
    exact = model().fit("firth")
    assert exact.interval_label() == "95% profile"
    monkeypatch.setattr(surface, "QUICK", 0)
    rough = model().fit("firth")
    assert rough.interval_label().startswith("95% approximate profile")
    errors = (rough.summary() - exact.summary())[["lower", "upper"]].div(exact.se, axis="index")
    assert 0 < errors.abs().max(axis=None) < 0.15


def test_tests_made_together_equal_statsmodels_one_by_one():
    model = many_terms(200, 25, 0.2)
    X, y = model.design(), model.data.problem.counts[1]
    full = sm.Logit(y, X).fit(disp=0).llf
    expected = [2 * (full - sm.Logit(y, X.drop(columns=x)).fit(disp=0).llf) for x in X.columns[1:]]
    assert model.fit("mle").tests().statistic.tolist() == pytest.approx(expected, abs=1e-4)


def test_tests_made_together_under_separation_equal_those_made_alone(monkeypatch):
    together = many_terms(150, 22, 5).fit("mle")
    assert 0 < np.isinf(together.coef).sum() < 22
    statistics = together.tests().statistic.tolist()
    monkeypatch.setattr(profile, "MANY_TESTS", 100)
    alone = many_terms(150, 22, 5).fit("mle").tests().statistic.tolist()
    assert statistics == pytest.approx(alone, abs=1e-4)


def test_what_the_budget_leaves_out_is_said_and_can_be_asked_for(monkeypatch):
    exact = many_terms(150, 22, 5).compare("mle,firth")
    last = exact["firth"].odds_ratio("x21").to_numpy()
    monkeypatch.setattr(surface, "BUDGET", 1e6)
    monkeypatch.setattr(cone, "BUDGET", 1e5)
    cut = many_terms(150, 22, 5).compare("mle,firth")
    for method in cut:
        row = cut.to_dict()["methods"][method]["x21"]
        assert (row["lower"], row["upper"], row["interval"]) == (None, None, "not profiled")
    text = " ".join(str(cut).split())
    assert "are not profiled" in text
    assert "did not converge" not in text
    assert cut["firth"].odds_ratio("x21").to_numpy() == pytest.approx(last, rel=1e-3)
    assert cut["mle"]._estimate.infinite.unsettled > 0
    assert "was not done" in text
    asked, known = (each["mle"].odds_ratio("x21").to_numpy() for each in (cut, exact))
    assert asked == pytest.approx(known, rel=1e-3, nan_ok=True)


def test_map_takes_a_heavy_tailed_prior_for_ordered_classes():
    data = simulated().assign(k=lambda f: f.y + f.d)
    heavy, light = (
        blr.Model("k ~ x", data, family="ordinal", priors=prior).fit("map").coef
        for prior in ("student_t(1e6, 0, 1)", "normal(0, 1)")
    )
    assert heavy.to_numpy() == pytest.approx(light.to_numpy(), abs=1e-4)


def test_grouped_counts_with_an_offset_equal_statsmodels():
    data = public("MASS", "menarche").assign(t=lambda f: np.linspace(1, 2, len(f)))
    expected = sm.GLM(
        np.column_stack([data.Menarche, data.Total - data.Menarche]),
        sm.add_constant(data.Age),
        sm.families.Binomial(),
        offset=np.log(data.t),
    ).fit()
    comparison = blr.Model("Menarche ~ Age", data, trials="Total", offset="log(t)").compare("mle")
    assert comparison["mle"].coef.to_numpy() == pytest.approx(expected.params.to_numpy(), rel=1e-7)
    assert comparison.overdispersion["ratio"] == pytest.approx(
        expected.pearson_chi2 / expected.df_resid
    )


def test_overdispersion_points_to_group_intercepts():
    model = blr.Model("incidence ~ C(period)", public("lme4", "cbpp"), trials="size")
    assert "(1 | clinic)" in model.compare("mle").to_dict()["notes"][-1]


@pytest.mark.parametrize("method", POINT_METHODS)
def test_an_offset_moves_its_coefficient_one_for_one(method):
    data, flat = simulated(), {"*": "flat", "Intercept": "flat"}
    plain = blr.Model("y ~ x", data, priors=flat).fit(method).coef
    shifted = blr.Model("y ~ x", data, offset=2 * data.x, priors=flat).fit(method).coef
    assert (plain - shifted).tolist() == pytest.approx([0, 2], abs=1e-5)


def test_student_t_map_takes_the_higher_of_two_modes():
    data = simulated(60)
    for centre in (-1.0, -0.2):
        priors = {"x": blr.StudentT(1, centre, 0.002), "Intercept": blr.Flat()}
        slopes = np.linspace(-1.5, 2.5, 4001)[:, None, None]
        eta = np.linspace(-1, 1, 81)[:, None] + slopes * data.x.to_numpy()
        cost = np.logaddexp(0, (1 - 2 * data.y.to_numpy()) * eta).sum(axis=-1).min(axis=-1)
        cost += np.log1p(((slopes.ravel() - centre) / 0.002) ** 2)
        found = blr.Model("y ~ x", data, priors=priors).fit("map").coef["x"]
        assert found == pytest.approx(slopes.ravel()[cost.argmin()], abs=0.01)


@pytest.mark.parametrize("origin", [0, 10, 200, 1980])
def test_firth_does_not_depend_on_the_origin_of_a_raw_polynomial(origin):
    data = public("MASS", "birthwt").assign(a=lambda f: f.age + origin)
    orthogonal = blr.Model("low ~ poly(a, 3)", data).fit("firth")
    raw = blr.Model("low ~ a + I(a**2) + I(a**3)", data).fit("firth")
    assert raw.predict(data).probability.to_numpy() == pytest.approx(
        orthogonal.predict(data).probability, abs=1e-4
    )
    cubic = [fit.summary().iloc[3] for fit in (raw, orthogonal)]
    assert (cubic[0] / cubic[0].se).to_numpy() == pytest.approx(
        (cubic[1] / cubic[1].se).to_numpy(), abs=2e-3
    )


def test_overdispersion_does_not_depend_on_the_prior():
    data = pd.DataFrame({"x": range(6), "y": [10, 30, 40, 60, 80, 90], "n": 100})
    model = blr.Model("y ~ x", data, trials="n", priors=blr.Normal(0, 0.03))
    assert model.compare("map").overdispersion["ratio"] == pytest.approx(0.70, abs=0.01)
