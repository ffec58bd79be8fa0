"""Missing predictors: the imputations, the pooling rules and everything that goes through them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import public, simulated
from scipy import optimize, stats
from scipy.special import expit

import bayes_logreg as blr
from bayes_logreg.numerics import sparsity

PIMA = "type ~ npreg + glu + bp + skin + bmi + ped + age"
FORMULA = "y ~ x + z + g"


def with_gaps(frame, shares, seed=0):
    random = np.random.default_rng(seed)
    gaps = {name: random.random(len(frame)) < share for name, share in shares.items()}
    return frame.assign(**{name: frame[name].mask(gap) for name, gap in gaps.items()})


def completions(count=8, rows=70):
    """Tables that differ in x in a third of the rows."""
    frame, random = simulated(rows), np.random.default_rng(3)
    noise = random.normal(size=(count, rows)) * (np.arange(rows) % 3 == 0)
    return [frame.assign(x=frame.x + each) for each in noise]


@pytest.fixture(scope="module")
def model():
    return blr.Model(FORMULA, with_gaps(simulated(120), {"x": 0.25, "g": 0.15}), impute=6)


def test_pima_agrees_with_mice():
    pima = blr.Model(PIMA, public("MASS", "Pima.tr2"), impute=True)
    found = pima.fit("mle").summary().loc[["glu", "bmi", "ped"]]
    estimate, se = np.array([0.03731, 0.08873, 1.284]), np.array([0.00592, 0.03634, 0.5348])
    assert (abs(found.estimate - estimate) < 0.35 * se).all()
    assert np.allclose(found.se, se, rtol=0.1)
    rows = pima.data.schema.rows
    assert (rows.used, rows.complete, rows.imputed) == (300, 200, {"bp": 13, "skin": 98, "bmi": 3})


@pytest.mark.parametrize(
    ("formula", "term", "log_odds"),
    [
        ("y ~ x * z", "x:z", lambda x, z: 0.5 * x + 0.5 * z + x * z),
        ("y ~ x + I(x**2) + z", "I(x ** 2)", lambda x, z: x**2 + 0.5 * z - 1),
    ],
)
def test_interactions_and_curves_survive(formula, term, log_odds):
    random = np.random.default_rng(1)
    x, z = random.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], 4000).T
    y = random.random(4000) < expit(log_odds(x, z))
    gap = random.random(4000) < expit(-1.2 + 1.5 * y * z + 0.5 * y)
    frame = pd.DataFrame({"x": np.where(gap, np.nan, x), "z": z, "y": y})
    fit = blr.Model(formula, frame, impute=8).fit("mle")
    assert abs(fit.coef[term] - 1) < 3 * fit.se[term] < 0.25
    assert abs(fit.coef["z"] - 0.5) < 3 * fit.se["z"]
    assert abs(fit.complete_cases().coef["z"] - 0.5) > 4 * fit.se["z"]


def test_intervals_cover_an_interaction():
    """A short run; benchmarks/imputation.py has the long one."""
    random, errors = np.random.default_rng(4), []
    for seed in range(40):
        x, z = random.normal(size=(2, 400))
        y = random.random(400) < expit(0.5 * x + 0.5 * z + 0.7 * x * z - 0.5)
        gap = random.random(400) < expit(-1.27 + 0.6 * y + y * z)
        frame = pd.DataFrame({"x": np.where(gap, np.nan, x), "z": z, "y": y})
        fit = blr.Model("y ~ x * z", frame, impute=5, impute_seed=seed).fit("mle")
        errors.append((fit.coef - [-0.5, 0.5, 0.5, 0.7]) / fit.se)
    assert (np.abs(np.mean(errors, axis=0)) < 3 / 40**0.5).all()
    assert np.std(errors) == pytest.approx(1, abs=3 / 320**0.5)


def test_a_factor_is_imputed_from_the_outcome_and_the_other_predictors():
    random = np.random.default_rng(2)
    g = random.integers(3, size=3000)
    z = random.normal(g == 1)
    y = random.random(3000) < expit(np.array([-1, 0, 1])[g] + 0.5 * z)
    seen = random.random(3000) > expit(-1 + z * y)
    frame = pd.DataFrame({"g": np.where(seen, np.array(list("abc"))[g], None), "z": z, "y": y})
    fit = blr.Model("y ~ g + z", frame, impute=8).fit("mle")
    assert (abs(fit.coef - [-1, 1, 2, 0.5]) < 3 * fit.se).all()


def test_imputations_are_proper():
    """With x missing completely at random and alone, the other rows say nothing of its slope."""
    frame = with_gaps(simulated(400), {"x": 0.6})
    fit = blr.Model("y ~ x", frame, impute=100).fit("mle")
    assert fit.se["x"] == pytest.approx(fit.complete_cases().se["x"], rel=0.15)
    assert fit.summary().fmi["x"] == pytest.approx(0.6, abs=0.12)


def test_an_outlier_does_not_spread_to_the_imputations():
    frame = with_gaps(simulated(300), {"x": 0.3})
    frame.loc[0, ["x", "y"]] = 1e9, 1
    fit = blr.Model("y ~ x + z", frame, impute=True).fit("mle")
    assert abs(fit.coef["x"] - fit.complete_cases().coef["x"]) < 0.5 * fit.se["x"]


def test_values_stay_where_the_formula_is_defined():
    frame = simulated(150).assign(s=lambda f: f.x**2, k=lambda f: f.z.round())
    frame = with_gaps(frame, {"s": 0.3, "k": 0.1, "d": 0.2, "z": 0.1})
    columns, _ = blr.Model("y ~ sqrt(s) + C(k) + d + log(z)", frame, impute=3).data.population
    assert min(columns["s"].min(), columns["z"].min()) >= 0
    assert set(columns["d"]) == {0, 1}
    assert set(columns["k"]) == set(frame.k.dropna())


def test_the_seed_decides_and_neither_the_prior_nor_the_units_do():
    frame = with_gaps(simulated(), {"x": 0.3})

    def slope(data=frame, **keywords):
        return blr.Model(FORMULA, data, impute=3, **keywords).fit("mle").coef["x"]

    assert slope() == slope() != slope(impute_seed=1)
    assert slope(priors="normal(0, 0.01)") == slope()
    assert 1000 * slope(frame.assign(x=1000 * frame.x)) == pytest.approx(slope(), rel=1e-3)


def test_outcomes_and_offsets_are_never_imputed():
    frame = with_gaps(simulated(), {"x": 0.2, "y": 0.1, "z": 0.1})
    rows = blr.Model("y ~ x + offset(z / 9)", frame, impute=2).data.schema.rows
    known = frame.dropna(subset=["y", "z"])
    assert (rows.used, rows.imputed) == (len(known), {"x": known.x.isna().sum()})


def test_rubins_rules():
    frames = completions()
    fits = [smf.logit(FORMULA, frame).fit(disp=0) for frame in frames]
    estimates = pd.DataFrame([fit.params for fit in fits])
    within, between = sum(fit.bse**2 for fit in fits) / 8, 9 / 8 * estimates.var()
    increase = between / within
    fmi = (increase + 2 / (7 * (1 + 1 / increase) ** 2 + 3)) / (increase + 1)
    wanted = pd.DataFrame(
        {"estimate": estimates.mean(), "se": (within + between) ** 0.5, "fmi": fmi}
    )
    found = blr.Model(FORMULA, frames).fit("mle").summary()
    assert np.allclose(found.loc[wanted.index, wanted.columns], wanted, atol=1e-5)


def combined_tail(frames, name, value):
    """The pooled chance of a coefficient below `value`, by refitting with it as an offset."""
    roots = []
    for frame in frames:
        y, others = frame.y, sm.add_constant(frame[["z"]])
        full = sm.GLM(y, others.assign(own=frame[name]), sm.families.Binomial()).fit()
        held = sm.GLM(y, others, sm.families.Binomial(), offset=value * frame[name]).fit()
        roots.append(np.sign(value - full.params["own"]) * (2 * (full.llf - held.llf)) ** 0.5)
    m, spread = len(roots), np.var(roots, ddof=1)
    score, increase = stats.norm.ppf(stats.norm.cdf(roots).mean()), (1 + 1 / m) * spread
    score *= ((1 + np.var(roots)) / (1 + increase)) ** 0.5
    return stats.t.cdf(score, (m - 1) * (1 + 1 / increase) ** 2)


def test_intervals_and_tests_combine_the_profiles():
    frames = completions(rows=40)
    fit = blr.Model("y ~ x + z", frames).fit("mle")
    row = fit.summary().loc["x"]
    for limit, tail in ((row.lower, 0.025), (row.upper, 0.975)):
        exact = optimize.brentq(
            lambda b, t=tail: combined_tail(frames, "x", b) - t, -2, 4, xtol=1e-4
        )
        assert abs(limit - exact) < 0.02 * row.se
    assert fit.tests().p["x"] == pytest.approx(2 * combined_tail(frames, "x", 0), rel=1e-3)
    assert fit.interval_label() == "95% pooled profile"


@pytest.mark.parametrize("separated", [1, 3, 6])
def test_separation_in_some_imputations(separated, tmp_path):
    frame = simulated(60).sort_values("y", ascending=False)
    exposed = np.arange(60) < 7
    frames = [
        frame.assign(e=1 * (exposed | (np.arange(60) == (10 + k if k < separated else 59 - k))))
        for k in range(6)
    ]
    model = blr.Model("y ~ e + z", frames)
    assert model.separation().terms == {"Intercept": "finite", "e": "+inf", "z": "finite"}
    fit = model.fit("mle")
    row = fit.summary().loc["e"]
    assert combined_tail(frames, "e", row.lower) == pytest.approx(0.025, abs=0.002)
    assert row.upper == np.inf
    assert np.isfinite(row.estimate) == (separated < 3)
    chances = fit.predict({"e": [0, 1], "z": [5, 5]}).probability
    assert 0 < chances[0] < 1
    assert chances[1] == 1 if separated == 6 else np.isnan(chances[1])
    firth = model.fit("firth").summary().loc["e"]
    assert firth.lower < firth.estimate - 1 < firth.upper - 2 < 10
    with pytest.raises(blr.InputError, match="infinite in some imputations"):
        blr.save(fit, tmp_path / "fit.nc")


def test_a_factor_is_tested_by_the_mean_likelihood():
    frames = [frame.assign(g=frame.g.where(frame.x < 1, "a")) for frame in completions()]

    def statistic(frame):
        full, held = (smf.logit(f, frame).fit(disp=0).llf for f in (FORMULA, "y ~ x + z"))
        return 2 * (full - held)

    stacked = statistic(pd.concat(frames)) / 8
    increase = 9 / 14 * (np.mean([statistic(frame) for frame in frames]) - stacked)
    p = stats.f.sf(stacked / 2 / (1 + increase), 2, 14 * (1 + 1 / increase) ** 2)
    assert blr.Model(FORMULA, frames).fit("mle").tests().p["g"] == pytest.approx(p, rel=1e-4)


def test_the_posterior_is_the_mixture_and_its_diagnostics_are_not_fooled():
    frame = simulated(200)
    frames = [frame, frame.assign(x=-frame.x), frame.assign(x=frame.x[::-1].to_numpy())]
    priors = {"x": blr.Normal(0, 1)}
    parts = [blr.Model("y ~ x", each, priors=priors).fit().summary().loc["x"] for each in frames]
    means, sds = np.array([(part.estimate, part.se) for part in parts]).T
    fit = blr.Model("y ~ x", frames, priors=priors).fit()
    row = fit.summary().loc["x"]
    assert row.estimate == pytest.approx(means.mean(), abs=0.015)
    assert row.se == pytest.approx((means.var() + np.mean(sds**2)) ** 0.5, rel=0.02)
    assert row.mcse_mean == pytest.approx(means.std(ddof=1) / 3**0.5, rel=0.03)
    assert (row.r_hat < 1.01, row.ess_bulk > 2000, row.fmi > 0.9) == (True, True, True)
    assert fit.verdict.startswith("Sampling is sound")
    labels = fit.idata["sample_stats"]["imputation"].to_numpy()
    slopes = fit.idata["posterior"]["coef"].sel(term="x").to_numpy()
    assert np.allclose([slopes[labels == k].mean() for k in range(3)], means, atol=0.03)


def test_one_prior_and_one_population_serve_all_imputations():
    frames = completions()
    model, stacked = blr.Model(FORMULA, frames), pd.concat(frames)
    scale = next(prior.scale for prior in model.data.schema.priors if prior.term == "x")
    assert scale == pytest.approx(2.5 / (2 * stacked.x.std(ddof=0) * (70 / 69) ** 0.5))
    fit = model.fit("map")
    assert np.allclose(
        fit.risk_contrast("g", "a", "b"), fit.risk_contrast("g", "a", "b", data=stacked)
    )


def test_complete_cases_are_those_of_the_default(model):
    plain = blr.Model(FORMULA, with_gaps(simulated(120), {"x": 0.25, "g": 0.15})).fit("firth")
    assert np.allclose(model.fit("firth").complete_cases().summary(), plain.summary(), atol=1e-3)


@pytest.mark.parametrize("method", ["mle", "firth", "map", "posterior"])
def test_saved_fits(model, method, tmp_path):
    fit, new = model.fit(method), simulated(5)
    blr.save(fit, tmp_path / "fit.nc")
    loaded = blr.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    pd.testing.assert_frame_equal(loaded.predict(new), fit.predict(new))
    assert str(loaded) == str(fit)
    found, wanted = (each.odds_ratio("g", level=0.9) for each in (loaded, fit))
    assert np.allclose(found, wanted, rtol=0.1)
    with pytest.raises(blr.InputError, match="one for each imputation"):
        blr.save(fit, tmp_path / "fit.nc", include_data=True)


def test_several_classes():
    frame = with_gaps(simulated(200), {"x": 0.1})
    fit = blr.Model("g ~ x + y", frame, family="multinomial", impute=5).fit("mle")
    full = blr.Model("g ~ x + y", simulated(200), family="multinomial").fit("mle")
    assert (abs(fit.coef - full.coef) < full.se).all()
    assert fit.tests().df.tolist() == [2, 2]


def test_steadiness_lets_the_imputations_follow():
    """With x alone and missing completely at random, only the complete rows inform its slope."""
    frame = with_gaps(simulated(200), {"x": 0.5})
    refits = blr.Model("y ~ x", frame, impute=60).steadiness("mle").refits
    assert frame.x[refits.row].notna().all()
    flip = refits.iloc[-1]
    flipped = frame.assign(y=abs(frame.y - (frame.index == flip.row)))
    before, after = (smf.logit("y ~ x", f).fit(disp=0).params["x"] for f in (frame, flipped))
    # Imputations that were held fixed would halve it.
    assert flip.estimate_shift == pytest.approx(abs(after - before), rel=0.25)


def test_what_needs_one_table_is_unavailable(model):
    for score in (model.check, model.validate):
        with pytest.raises(blr.Unavailable, match="knowing each row's outcome"):
            score("map")
    assert model.fit("map").validate(simulated(300, seed=5)).scores.estimate["auc"] > 0.6
    for call in (
        model.descend,
        model.rehearse,
        model.design,
        model.to_pymc,
        lambda: model.fit().to_idata(True),
    ):
        with pytest.raises(blr.Unavailable, match="6 imputed"):
            call()


GAPPY = with_gaps(simulated(), {"x": 0.2}).assign(xz=lambda f: f.x * f.z, n=2, none=np.nan)


@pytest.mark.parametrize(
    ("formula", "data", "keywords", "message"),
    [
        ("y ~ x + (1 | g)", GAPPY, {"impute": True}, "groups, here g"),
        ("y ~ x + strata(g)", GAPPY, {"impute": True}, "matched sets"),
        ("I(z // 3) ~ x", GAPPY, {"impute": True, "family": "ordinal"}, "the ordinal family"),
        ("y ~ x", GAPPY, {"impute": True, "weights": "n"}, "trials or weights"),
        ("y ~ x", GAPPY, {"impute": True, "trials": "n"}, "trials or weights"),
        ("y ~ x + z + xz", GAPPY, {"impute": True}, "write x:z in the formula"),
        ("y ~ x + z + s", GAPPY.eval("s = x + z"), {"impute": True}, "x, z and s are collinear"),
        ("y ~ x + none", GAPPY, {"impute": True}, "'none' has no values"),
        ("y ~ x", GAPPY, {"impute": 1}, "from 2 to"),
        ("y ~ x", GAPPY, {"impute": "yes"}, "from 2 to"),
        ("y ~ x", [GAPPY], {}, "two or more"),
        ("y ~ x", completions(), {"impute": True}, "already imputed"),
        ("y ~ x", [simulated(), simulated(seed=1)], {}, "Table 2 differs"),
        ("y ~ g", [simulated(), simulated().replace("a", "e")], {}, "other levels in table 2"),
    ],
)
def test_refusals(formula, data, keywords, message):
    with pytest.raises(blr.InputError, match=message):
        blr.Model(formula, data, **keywords)


def test_nothing_to_impute():
    model = blr.Model(FORMULA, simulated(), impute=True)
    assert "nothing was imputed" in str(model)
    assert model.fit("map").coef.equals(blr.Model(FORMULA, simulated()).fit("map").coef)


def test_the_command(command, csv, tmp_path):
    path, report = csv(with_gaps(simulated(120), {"x": 0.25})), tmp_path / "report.html"
    asked = ["compare", path, "y ~ x + g", "--methods", "mle,map"]
    assert "add --impute" in " ".join(command(*asked)[1].split())
    status, text, _ = command(*asked, "--impute", 3, "--report", report)
    assert status == 0
    text, page = " ".join(text.split()), report.read_text(encoding="utf-8")
    for words in ("over 3 imputations", "missing at random", "FMI", "use --impute 50"):
        assert words in text
        assert words in page
    assert "Bartlett JW" in page
    assert "knowing each row" in page

    plain, pooled, other = (
        command(*asked, *more, "--json")[1]
        for more in ([], ["--impute"], ["--impute", "--seed", 1])
    )
    assert (plain["imputation"], pooled["imputation"]["imputations"]) == (None, 20)
    assert pooled["imputation"]["complete_rows"] == plain["data"]["rows_used"]
    complete = pooled["imputation"]["complete_cases"]["mle"]["x"]
    assert complete["upper"] == pytest.approx(plain["methods"]["mle"]["x"]["upper"], rel=1e-4)
    row = pooled["methods"]["mle"]["x"]
    assert 0.1 < row["fmi"] < 0.5
    assert 0 < abs(row["estimate"] - other["methods"]["mle"]["x"]["estimate"]) < row["se"] / 2


@pytest.mark.parametrize(
    ("formula", "shares", "advised"),
    [
        ("y ~ x", {"x": 0.2}, True),
        ("y ~ x", {"x": 0.02}, False),
        ("y ~ x", {"y": 0.2, "x": 0.02}, False),
        ("y ~ x + (1 | g)", {"x": 0.2}, False),
    ],
)
def test_imputing_is_advised_where_it_would_help(formula, shares, advised):
    assert ("impute=True" in str(blr.Model(formula, with_gaps(simulated(200), shares)))) == advised


def test_no_complete_row():
    frame = simulated(60)
    frame.loc[::2, "x"] = frame.loc[1::2, "z"] = np.nan
    comparison = blr.Model("y ~ x + z", frame, impute=2).compare("map")
    assert "No row is complete" in " ".join(str(comparison).split())
    assert comparison.to_dict()["imputation"]["complete_cases"] == {}


def test_imputing_beside_a_large_factor_is_the_same_with_its_zeros_left_out(monkeypatch):
    data = simulated(600).assign(f=np.arange(600) % 50, x=lambda f: f.x.mask(f.index % 7 == 0))

    def imputed():
        return blr.Model("y ~ x + C(f)", data, impute=2).data.problem.designs[1][:, 1]

    quick = imputed()
    monkeypatch.setattr(sparsity, "DENSEST", 0)
    assert quick == pytest.approx(imputed(), abs=1e-4)
