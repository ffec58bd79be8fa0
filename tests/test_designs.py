"""Matched sets, ordered outcomes and group slopes."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from conftest import assert_matches_posterior, moments, public, simulated
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats
from scipy.optimize import approx_fprime
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.miscmodels.ordinal_model import OrderedModel

import bayes_logreg as blr
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.estimators.firth.objective import JointFirthObjective
from bayes_logreg.families.conditional import Conditional
from bayes_logreg.priors.correlations import Correlations

INFERT = "case ~ spontaneous + induced + strata(stratum)"
ARTHRITIS = {"family": "ordinal", "order": "None,Some,Marked"}


def in_sets(rows=90, size=6, seed=0):
    return simulated(rows, seed).assign(set=np.arange(rows) // size)


def graded(rows=120, seed=0):
    data = simulated(rows, seed)
    latent = data.x + 0.5 * data.d + np.random.default_rng(seed + 1).logistic(size=rows)
    return data.assign(grade=np.digitize(latent, [-1, 0.3, 1.5]), site=np.arange(rows) % 8)


def arthritis():
    return public("vcd", "Arthritis").fillna("None")


def enumerated(coef, data, names):
    """The conditional NLL and information, by listing every choice of cases."""
    loss, information = 0, 0
    for _, rows in data.groupby("set"):
        X, y = rows[names].to_numpy(float), rows.y.to_numpy()
        sums = np.array([X[list(c)].sum(axis=0) for c in combinations(range(len(y)), y.sum())])
        loss += special.logsumexp(sums @ coef) - y @ X @ coef
        weights = special.softmax(sums @ coef)
        information += (sums - weights @ sums).T * weights @ (sums - weights @ sums)
    return loss, information


@given(st.integers(0, 99), st.integers(2, 9), st.sampled_from([0.1, 3, 60]))
def test_the_conditional_likelihood_is_the_sum_over_choices(seed, size, steepness):
    data = in_sets(45, size, seed)
    problem = blr.Model("y ~ x + z + strata(set)", data).data.problem
    coef = steepness * np.random.default_rng(seed).normal(size=2)
    point, nll = np.linalg.solve(problem.to_user, coef), NegativeLogLikelihood(problem)
    loss, information = enumerated(coef, data, ["x", "z"])
    assert nll(point)[0] == pytest.approx(loss, abs=1e-9)
    assert nll.curvature(point) == pytest.approx(
        problem.to_user @ information @ problem.to_user, abs=1e-8
    )
    assert nll(point)[1] == pytest.approx(approx_fprime(point, lambda p: nll(p)[0], 1e-6), abs=1e-4)


def test_matched_sets_equal_statsmodels_and_drop_sets_that_say_nothing():
    data = in_sets(200, 4)
    with pytest.warns(UserWarning, match="Dropped"):
        theirs = ConditionalLogit(data.y, data[["x", "z", "d"]], groups=data.set).fit(
            method="newton"
        )
    fit = blr.Model("y ~ x + z + d + strata(set)", data).fit("mle")
    assert fit.coef.to_dict() == pytest.approx(theirs.params.to_dict(), rel=1e-5)
    assert fit.se.to_numpy() == pytest.approx(theirs.bse.to_numpy(), rel=1e-4)
    assert fit.log_likelihood == pytest.approx(theirs.llf)
    useless = (data.groupby("set").y.nunique() == 1).sum()
    assert f"{useless} more sets carried no information" in " ".join(str(fit).split())


def test_infert_matches_clogit_by_all_methods():
    comparison = blr.Model(INFERT, public("datasets", "infert")).compare()
    assert comparison["mle"].odds_ratio("spontaneous").iloc[0].tolist() == pytest.approx(
        np.exp([1.985875517, 1.352770285, 2.747328718]), rel=1e-5
    )
    assert_matches_posterior(comparison["posterior"].summary().loc["spontaneous"], 1.92451, 0.33159)
    assert not comparison.unavailable


def test_one_large_table_gives_fishers_conditional_estimate():
    table = pd.DataFrame({"e": [0, 1], "y": [1300, 1700], "n": [4000, 3500], "set": 1})
    expected = stats.contingency.odds_ratio([[1700, 1800], [1300, 2700]]).statistic
    assert blr.Model("y ~ e + strata(set)", table, trials="n").fit("mle").odds_ratio("e").iloc[
        0, 0
    ] == pytest.approx(expected)


def test_a_set_of_four_hundred_rows_does_not_overflow():
    data = simulated(400).assign(set=1, x=lambda f: 1e3 + 50 * f.x)
    matched, plain = (
        blr.Model(f"y ~ x{more}", data).fit("mle").summary() for more in (" + strata(set)", "")
    )
    assert matched.loc["x"].tolist() == pytest.approx(plain.loc["x"].tolist(), rel=0.01)


def test_separated_pairs_have_an_infinite_mle_and_firths_halves():
    pairs = pd.DataFrame(
        {"y": [1, 0] * 9, "e": [1, 0] * 6 + [1, 1] * 3, "pair": np.arange(18) // 2}
    )
    comparison = blr.Model("y ~ e + strata(pair)", pairs).compare("mle,firth")
    assert comparison.separation.kind == "quasi-complete"
    row = comparison["mle"].summary().loc["e"]
    assert (row.estimate, row.upper) == (np.inf, np.inf)
    assert -6 * special.log_expit(row.lower) == pytest.approx(1.920729, abs=1e-4)
    assert comparison["mle"].tests().statistic["e"] == pytest.approx(12 * np.log(2))
    assert comparison["firth"].coef["e"] == pytest.approx(np.log(6.5 / 0.5), rel=1e-5)


def test_firth_for_sets_penalises_by_the_conditional_information():
    data = in_sets(36)

    def cost(coef):
        loss, information = enumerated(coef, data, ["x", "d"])
        return loss - np.linalg.slogdet(information)[1] / 2

    expected = optimize.minimize(cost, [0, 0], method="Nelder-Mead", tol=1e-9).x
    assert blr.Model("y ~ x + d + strata(set)", data).fit("firth").coef.to_numpy() == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize("sampler", ["hmc", "independence"])
def test_the_posterior_for_sets_with_several_cases_matches_quadrature(sampler):
    data, slopes = in_sets(30), np.linspace(-4, 6, 201)
    model = blr.Model("y ~ x + strata(set)", data, priors=blr.Normal(0, 1))
    weight = stats.norm.pdf(slopes) * np.exp([-enumerated([b], data, ["x"])[0] for b in slopes])
    assert_matches_posterior(
        model.fit(sampler=sampler).summary().loc["x"], *moments(slopes, weight / weight.sum())
    )


@pytest.mark.parametrize("method", ["mle", "map"])
def test_a_variable_that_is_matched_on_is_named_and_can_still_modify_an_effect(method):
    data = public("datasets", "infert")
    fits = [
        blr.Model("case ~ induced * age + strata(stratum)", data.assign(age=data.age + shift)).fit(
            method
        )
        for shift in (0, 1900)
    ]
    assert fits[0].coef.index.tolist() == ["induced", "induced:age"]
    assert "age is constant within every set" in " ".join(str(fits[0]).split())
    assert fits[0].odds_ratio("induced").to_numpy() == pytest.approx(
        fits[1].odds_ratio("induced").to_numpy(), rel=1e-4
    )
    with pytest.raises(blr.InputError, match="constant within every set"):
        fits[0].odds_ratio("age")


@pytest.mark.parametrize("method", ["mle", "posterior"])
def test_predictions_are_within_a_set(method):
    data = public("datasets", "infert")
    fit = blr.Model(INFERT, data).fit(method)
    predicted = fit.predict(data)
    assert predicted.probability.groupby(data.stratum).sum().to_numpy() == pytest.approx(1)
    assert predicted.note.str.startswith("within its set").all()
    assert (predicted.lower <= predicted.probability + 1e-12).all()
    with pytest.raises(blr.Unavailable, match="no absolute risk"):
        fit.risk_contrast("induced", 0, 1)


def test_simulated_sets_keep_their_cases_and_have_the_conditional_chances():
    counts = np.array([[1.0, 0, 1, 0, 1, 3, 0], [0, 1, 0, 1, 0, 1, 2]])
    family = Conditional.in_sets(np.array([0, 0, 0, 0, 0, 1, 1]), counts)
    eta = np.linspace(-2, 2, 7)[None]
    drawn = family.simulate(
        np.tile(eta, (4000, 1, 1)), counts.sum(axis=0), np.random.default_rng(0)
    )[:, 1]
    assert (drawn[:, :5].sum(axis=1) == 2).all()
    expected = family.at(eta).probabilities()[1] * counts.sum(axis=0)
    assert (np.abs(drawn.mean(axis=0) - expected) < 4 * stats.sem(drawn)).all()


def test_a_factor_with_few_rows_to_a_level_points_to_matched_sets():
    model = blr.Model("case ~ induced + C(stratum)", public("datasets", "infert"))
    assert "strata(stratum)" in str(model)


def test_ordered_outcomes_equal_statsmodels():
    data = graded()
    X = data[["x", "z", "d"]]
    theirs = OrderedModel(data.grade, X, offset=data.site / 4, distr="logit").fit(
        method="newton", disp=0
    )
    fit = blr.Model("grade ~ x + z + d", data, family="ordinal", offset="site / 4").fit("mle")
    cuts = theirs.model.transform_threshold_params(theirs.params)[1:-1]
    assert fit.coef.index[:3].tolist() == ["cut(0|1)", "cut(1|2)", "cut(2|3)"]
    assert fit.coef.tolist() == pytest.approx([*cuts, *theirs.params[:3]], abs=1e-5)
    assert fit.se[3:].tolist() == pytest.approx(theirs.bse[:3].tolist(), rel=1e-3)
    assert fit.log_likelihood == pytest.approx(theirs.llf)
    assert fit.predict(data).filter(like="probability").to_numpy() == pytest.approx(
        theirs.predict(), abs=1e-6
    )
    smaller = OrderedModel(data.grade, X[["x", "z"]], offset=data.site / 4, distr="logit").fit(
        disp=0, method="bfgs"
    )
    assert fit.tests().statistic["d"] == pytest.approx(2 * (theirs.llf - smaller.llf), abs=1e-4)


def test_arthritis_matches_clm_and_a_long_run():
    comparison = blr.Model("Improved ~ Treatment + Sex + Age", arthritis(), **ARTHRITIS).compare()
    assert list(comparison.unavailable) == ["firth"]
    assert comparison["mle"].odds_ratio("Treatment").iloc[0].tolist() == pytest.approx(
        np.exp([1.745303, 0.837709, 2.712860]), rel=1e-4
    )
    posterior = comparison["posterior"]
    assert_matches_posterior(posterior.summary().loc["Treatment[T.Treated]"], 1.75159, 0.473077)
    ours, theirs = (
        comparison[m].predict(arthritis()).iloc[:, :9].to_numpy() for m in ("map", "posterior")
    )
    assert ours == pytest.approx(theirs, abs=0.06)


@pytest.mark.parametrize("method", ["mle", "map"])
def test_reversing_the_order_only_changes_signs(method):
    up, down = (
        blr.Model("grade ~ x * g", graded(), family="ordinal", order=order)
        .fit(method)
        .coef.to_numpy()
        for order in (None, [3, 2, 1, 0])
    )
    assert -down == pytest.approx([*up[2::-1], *up[3:]], abs=1e-5)


@pytest.mark.parametrize("method", ["mle", "firth", "map"])
def test_two_ordered_classes_give_the_binary_fit(method):
    binary, ordered = (
        blr.Model("y ~ x + g", simulated(), family=f).fit(method) for f in ("binary", "ordinal")
    )
    assert ordered.coef.to_numpy() == pytest.approx(
        binary.coef.to_numpy() * [-1, 1, 1, 1], abs=1e-5
    )


def test_text_needs_an_order_and_an_ordered_categorical_has_one():
    data = arthritis()
    for keywords, message in [({}, "order="), ({"order": "None,Marked"}, "leaves out 'Some'")]:
        with pytest.raises(blr.InputError, match=message):
            blr.Model("Improved ~ Age", data, family="ordinal", **keywords)
    data["Improved"] = pd.Categorical(data.Improved, ["None", "Some", "Marked"], ordered=True)
    assert (
        blr.Model("Improved ~ Age", data, family="ordinal").fit("map").coef.index[0]
        == "cut(None|Some)"
    )


@pytest.mark.parametrize("top", [True, False])
def test_separation_of_ordered_classes(top):
    data = graded().assign(e=lambda f: (f.index < 30) & (f.grade == (3 if top else 1)))
    model = blr.Model("grade ~ x + e", data, family="ordinal")
    assert model.separation().terms["e"] == ("+inf" if top else "finite")
    if top:
        fit, rest = (
            model.fit("mle"),
            blr.Model("grade ~ x", data[~data.e], family="ordinal").fit("mle"),
        )
        assert fit.summary()[:4].to_numpy() == pytest.approx(rest.summary().to_numpy(), abs=1e-3)
        assert 0 < fit.summary().lower["e"] < 10
        assert fit.predict(data)["probability[3]"][data.e].eq(1).all()
        assert fit.tests().p["e"] < 0.01


def test_completely_separated_ordered_classes_have_a_sound_posterior():
    data = pd.DataFrame({"x": range(7), "y": [0, 0, 0, 1, 2, 2, 2]})
    comparison = blr.Model("y ~ x", data, family="ordinal").compare()
    assert comparison.separation.kind == "complete"
    assert comparison["mle"].predict(data).predicted.tolist() == data.y.tolist()
    assert "sound" in comparison["posterior"].verdict


def bcg():
    wide = public("HSAUR", "BCG")
    arms = [(1, wide.BCGTB, wide.BCGVacc), (0, wide.NoVaccTB, wide.NoVacc)]
    return pd.concat(
        [pd.DataFrame({"study": wide.Study, "vacc": v, "tb": tb, "n": n}) for v, tb, n in arms]
    )


def test_group_slopes_match_a_long_run_and_give_a_new_centres_interval():
    fit = blr.Model("tb ~ vacc + (1 + vacc | study)", bcg(), trials="n").fit()
    summary, draws = fit.summary(), fit.idata.posterior
    assert summary.index[2:].tolist() == [
        "sd(study)",
        "sd(study: vacc)",
        "corr(study: Intercept, vacc)",
    ]
    assert "sound" in fit.verdict
    assert_matches_posterior(summary.loc["vacc"], -0.772769, 0.210187)
    assert_matches_posterior(summary.loc["sd(study: vacc)"], 0.655871, 0.177593)
    mean, sd = draws["coef"].sel(term="vacc").to_numpy(), draws["sd(study: vacc)"].to_numpy()
    new = np.log(fit.group_slopes().iloc[-1])
    assert [stats.norm.cdf(end, mean, sd).mean() for end in new[1:]] == pytest.approx(
        [0.025, 0.975], abs=0.008
    )
    predicted = fit.predict(bcg()).probability.to_numpy()
    assert fit.predict().probability.to_numpy() == pytest.approx(predicted)
    assert np.abs(np.log(predicted * bcg().n / bcg().tb)[bcg().tb > 50]).max() < 0.1


def test_a_slopes_origin_and_units_change_only_its_own_numbers():
    data = graded()
    first, second = (
        blr.Model("y ~ x + (x | site)", rows).fit().summary()
        for rows in (data, data.assign(x=2000 + 10 * data.x))
    )
    gaps = first.estimate[1:] - second.estimate[1:] * [10, 1, 10, 1]
    assert (gaps.abs() < 6 * first.mcse_mean[1:]).all()


@pytest.mark.parametrize(
    ("groups", "names"),
    [
        ("(x || site)", ["sd(site)", "sd(site: x)"]),
        ("(1 | site) + (0 + x | site)", ["sd(site)", "sd(site: x)"]),
        ("(0 + x | site)", ["sd(site: x)"]),
        ("(1 | site/d)", ["sd(site)", "sd(site:d)"]),
        ("(1 | site:d)", ["sd(site:d)"]),
        ("(0 + g || site)", ["sd(site)", "sd(site: g[T.b])", "sd(site: g[T.c])"]),
    ],
)
def test_spellings_of_groups(groups, names):
    schema = blr.Model(f"y ~ x + g + {groups}", graded()).data.schema
    assert schema.spreads + schema.correlations == names


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("x + (z | site)", "needs an average too"),
        ("site + (site | site)", "never varies within"),
        ("x + (1 | site) + (x | site)", "only once"),
        ("x + (1 | log(z))", "Write groups like"),
        ("x * (1 | site)", "part of another term"),
        ("x:strata(site)", "part of another term"),
        ("x + strata(site) + (1 | g)", "cannot have group effects"),
        ("site + strata(site)", "nothing to estimate"),
    ],
)
def test_groups_that_cannot_be_fitted_are_refused(terms, message):
    with pytest.raises(blr.InputError, match=message):
        blr.Model(f"y ~ {terms}", graded())


def test_correlations_have_the_lkj_distribution():
    """Under LKJ(2) each correlation of a 4 x 4 matrix is Beta(3, 3) on (-1, 1)."""
    prior = Correlations((False, True, True, True))
    values = prior.values(prior.draw(5000, np.random.default_rng(0)))
    assert stats.kstest((values + 1) / 2, stats.beta(3, 3).cdf, axis=0).pvalue.min() > 0.001


def test_leaving_a_set_out_equals_refitting_without_it():
    data, names = in_sets(60), ["x", "d"]
    model = blr.Model("y ~ x + d + strata(set)", data)
    losses = [
        enumerated(
            blr.Model("y ~ x + d + strata(set)", data[data.set != k]).fit("mle").coef, rows, names
        )[0]
        for k, rows in data.groupby("set")
        if rows.y.nunique() == 2
    ]
    assert model.check("mle").scores.elpd_loo == pytest.approx(-sum(losses), abs=1e-4)
    steadiness = model.steadiness("mle")
    assert f"{len(losses)} sets" in steadiness.scope
    assert steadiness.movement.refits.tolist() == [len(losses)] * 2


@pytest.mark.parametrize(
    ("formula", "data", "keywords"),
    [
        ("y ~ x + d + strata(set)", in_sets(), {}),
        ("grade ~ x + d", graded(), {"family": "ordinal"}),
    ],
)
def test_a_design_can_be_rehearsed_and_reported(formula, data, keywords, tmp_path):
    model = blr.Model(formula, data, **keywords)
    rehearsed = model.rehearse("mle", truth={"x": 0.5, "d": 0}, repeats=60).table
    assert rehearsed.coverage.min() > 0.95 - 3.5 * (0.95 * 0.05 / 60) ** 0.5
    blr.write_report(model, tmp_path / "report.html", methods="mle,map")
    assert model.data.problem.family.title in (tmp_path / "report.html").read_text()


def test_group_slopes_are_reported_and_groups_named_only_on_request():
    data = bcg().assign(study=lambda f: "centre_" + f.study.astype(str))
    model = blr.Model("tb ~ vacc + (1 + vacc | study)", data, trials="n")
    private, listed = model.compare(), model.compare(groups=True)
    text = " ".join(str(private).split())
    assert "In a new study its odds ratio lies from 0.1" in text
    assert "correlation of Intercept with vacc" in text
    assert "LKJ(2)" in text
    assert "centre_" not in text + str(private.to_dict())
    assert len(listed.to_dict()["group_slopes"]) == 14
    labels = [label.get_text() for label in blr.plots.groups(listed).axes[0].get_yticklabels()]
    assert labels[-1] == "(a new group)"
    assert set(labels[:-1]) == set(data.study)


def test_formulas_are_ranked_only_on_the_same_sets():
    data = public("datasets", "infert")
    ranked = blr.compare_formulas(["case ~ induced + strata(stratum)", INFERT], data, method="map")
    assert ranked.index[0] == INFERT
    with pytest.raises(blr.InputError, match="same strata"):
        blr.compare_formulas(["case ~ induced", INFERT], data, method="map")


def test_firths_gradient_for_matched_sets_is_that_of_its_value():
    data = simulated(60).assign(s=np.arange(60) // 4)
    lone = data.x + data.z / 3 == (data.x + data.z / 3).groupby(data.s).transform("max")
    problem = blr.Model("y ~ x + g + strata(s)", data.assign(y=lone ^ (data.s < 5))).data.problem
    objective, point = JointFirthObjective(problem), np.array([0.5, -0.3, 0.2])
    expected = [
        (objective(point + h)[0] - objective(point - h)[0]) / 2e-6 for h in 1e-6 * np.eye(3)
    ]
    assert objective(point)[1] == pytest.approx(expected, abs=1e-6)
