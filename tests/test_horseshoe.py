import re

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from conftest import assert_pymc_density_equals_numpy, simulated
from scipy import stats
from scipy.special import log_expit

import bayes_logreg as blr
from bayes_logreg.estimators.posterior import whiten
from bayes_logreg.sampling.local_scales import to_points


def sparse(rows, columns, seed=0):
    """Only the last two columns matter."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    y = 2.5 * (X[:, -1] - X[:, -2]) + random.logistic(size=rows) > 0
    return pd.DataFrame(X).add_prefix("x").assign(arm=np.arange(rows) % 2, y=y.astype(int))


def prior_draws(random, count, terms, global_scale):
    """The regularised horseshoe in its usual form, with a slab of 5."""
    tau = global_scale * np.abs(random.standard_cauchy((count, 1)))
    local = random.standard_cauchy((count, terms))
    return random.normal(0, tau * np.sqrt(5**2 * local**2 / (5**2 + tau**2 * local**2)))


@pytest.fixture(scope="module")
def wide():
    return blr.Model("y ~ .", sparse(60, 40), priors={"arm": "normal(0,1)", "*": "horseshoe(2)"})


def test_the_posterior_matches_importance_sampling_from_the_prior():
    data, random = sparse(16, 2, seed=3), np.random.default_rng(0)
    X, units = data[["x0", "x1", "arm"]], np.array([2 * data.x0.std(), 2 * data.x1.std(), 1])
    slopes = prior_draws(random, 400_000, 3, 1 / (3 - 1) * 4 / np.sqrt(16)) / units
    eta = random.normal(0, 2.5, (len(slopes), 1)) + slopes @ (X - X.mean()).to_numpy().T
    weights = np.exp(log_expit(eta * (2 * data.y.to_numpy() - 1)).sum(axis=1))
    weights /= weights.sum()
    fit = blr.Model("y ~ x0 + x1 + arm", data, priors=blr.Horseshoe(expected=1)).fit(draws=4000)
    summary, drawn = fit.summary().loc[X.columns], fit.idata.posterior["coef"].sel(term=X.columns)
    error = np.sqrt(1 / summary.ess_bulk + weights @ weights)
    assert ((summary.estimate - weights @ slopes).abs() < 4 * summary.se * error).all()
    near_zero = (np.abs(drawn) < 0.1).mean(["chain", "draw"]).to_numpy()
    assert (np.abs(near_zero - weights @ (np.abs(slopes) < 0.1)) < 4 * 0.5 * error).all()


def test_prior_draws_have_the_documented_distribution(wide):
    ours = wide.fit().idata.prior["coef"].isel(chain=0)
    expected = prior_draws(np.random.default_rng(1), 20_000, 1, 2 / (40 - 2) * 4 / np.sqrt(60))
    standard = ours.sel(term="x7") * 2 * sparse(60, 40).x7.std()
    assert stats.ks_2samp(standard, expected[:, 0]).pvalue > 0.001
    assert stats.kstest(ours.sel(term="arm"), "norm").pvalue > 0.001


def test_it_samples_soundly_and_finds_the_few_that_matter(wide):
    fit = wide.fit()
    assert fit.verdict.startswith("Sampling is sound")
    slopes = fit.coef.filter(like="x")
    assert (slopes.idxmin(), slopes.idxmax()) == ("x38", "x39")
    assert slopes.abs().median() < 0.05
    assert fit.se["arm"] > 0.5  # its own prior leaves it unshrunk


def grouped():
    data = simulated(60)
    return data.assign(site=np.arange(60) % 6, row=np.arange(60) // 3, k=data.y + data.d)


MODELS = {
    "factor and curve": ("y ~ x * d + g + bs(z, df=4)", {}),
    "multinomial": ("g ~ x + z + d", {"family": "multinomial"}),
    "matched": ("d ~ x + z + g + strata(row)", {}),
    "ordinal slopes": ("k ~ x + z + g + (1 + x | site)", {"family": "ordinal"}),
}


def model_of(name):
    formula, keywords = MODELS[name]
    return blr.Model(formula, grouped(), priors="horseshoe(1)", **keywords)


@pytest.mark.parametrize("name", MODELS)
def test_the_coordinates_report_their_true_jacobian(name):
    problem, gaps = model_of(name).data.problem, []
    whitening = whiten(problem)
    for z in np.random.default_rng(1).normal(0, 0.7, (3, whitening.dimension)):
        steps = 1e-5 * np.eye(len(z))
        up, down = (to_points(z + step, whitening, problem)[0] for step in (steps, -steps))
        gaps.append(np.linalg.slogdet((up - down) / 2e-5)[1] - to_points(z, whitening, problem)[1])
    assert np.ptp(gaps) < 1e-5


def test_the_pymc_density_equals_numpy():
    assert_pymc_density_equals_numpy(model_of("factor and curve").data.problem)


def test_to_pymc_has_the_variables_of_a_fit_and_the_documented_density():
    ours, gaps = model_of("factor and curve"), []
    fit, model = ours.fit(), pm.model.transform.conditioning.remove_value_transforms(ours.to_pymc())
    outputs = [*model.replace_rvs_by_values([model["coef"]]), model.logp(jacobian=False)]
    evaluate = model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE")
    assert len(fit.idata.posterior["local_term"]) == 6  # x, d, x:d, g, a trend and its bends
    for draw in (0, 17, 39):
        at = fit.idata.posterior.isel(chain=0, draw=draw)
        coef, density = evaluate({rv.name: at[rv.name].data for rv in model.free_RVs})
        assert coef == pytest.approx(at["coef"].to_numpy())
        expected = (
            stats.halfcauchy.logpdf(at["scale(slopes)"], scale=1 / (6 - 1) * 4 / np.sqrt(60))
            + stats.halfcauchy.logpdf(at["local_scale"]).sum()
            + stats.norm.logpdf(at["horseshoe_coef"]).sum()
            + stats.norm.logpdf(at["normal_coef"], 0, 2.5).sum()
            + log_expit(ours.design().to_numpy() @ coef * (2 * grouped().y - 1)).sum()
        )
        gaps.append(density - expected)
    assert np.abs(gaps).max() < 1e-6


def test_the_reference_level_does_not_change_the_prior():
    def differences(formula, first, second):
        problem = blr.Model(formula, grouped(), priors="horseshoe(1)").data.problem
        eta = problem.linear_predictor(problem.priors.draw(20_000, np.random.default_rng(first)))
        return eta[:, 0, first] - eta[:, 0, second]

    rows = [int(np.flatnonzero((grouped().g == g) & (grouped().d == 0))[0]) for g in "abc"]
    against_reference, others = (differences("y ~ g + d", *pair) for pair in (rows[:2], rows[1:]))
    assert stats.ks_2samp(against_reference, others).pvalue > 0.001


def test_a_saved_fit_comes_back_whole(wide, tmp_path):
    blr.save(fit := wide.fit(), tmp_path / "fit.nc")
    loaded = blr.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    pd.testing.assert_frame_equal(loaded.predict(sparse(5, 40, 1)), fit.predict(sparse(5, 40, 1)))
    assert loaded.schema.priors == fit.schema.priors


def test_wide_output_ranks_the_variables_and_shows_the_first_few(wide):
    comparison, data = wide.compare("posterior"), sparse(60, 40)
    drawn = wide.fit().idata.posterior["coef"].sel(term="x39") * 2 * data.x39.std()
    assert set(comparison.ranking.index[:2]) == {"x38", "x39"}
    assert comparison.ranking.loc["x39"].tolist() == pytest.approx(
        [float(np.abs(drawn).mean()), float((np.abs(drawn) > np.log(1.5)).mean())]
    )
    shown = ["arm", *comparison.ranking.index[:10]]
    assert comparison.paper_table.table.index.get_level_values("variable").tolist() == shown
    for text in map(str, (comparison, wide.fit())):
        words = set(re.findall(r"\w+", text[text.index("The largest 10 of 40") :]))
        assert words & set(data.columns.drop("y")) == set(shown)


def test_a_ranking_has_whole_variables():
    ranking = model_of("factor and curve").compare("posterior").ranking
    assert set(ranking.index) == {"x", "d", "g", "z"}
    assert ranking["size"].is_monotonic_decreasing


def test_the_command_takes_it_as_text(command, csv):
    arguments = "compare", csv(sparse(12, 12)), "y ~ .", "--prior", "horseshoe(2)"
    status, out, _ = command(*arguments)
    assert status == 0
    assert re.search(r"each of 13 terms +Horseshoe\(2, slab 5\.?0*\)", out)
    _, said, _ = command(*arguments, "--json")
    assert len(said["ranking"]) == 13
    assert said["sampling"]["sound"]


def test_the_global_scales_heavy_tail_is_no_false_alarm_over_imputations():
    data = sparse(40, 4)
    data.loc[:3, "x1"] = np.nan
    fit = blr.Model("y ~ .", data, priors="horseshoe(2)", impute=3).fit()
    assert fit.verdict.startswith("Sampling is sound")


def test_map_is_unavailable_with_the_reason(wide):
    assert "infinite at zero" in wide.compare("map,posterior").unavailable["map"]


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ("horseshoe(3)", "is the prior of only 3"),
        ("horseshoe(0)", "positive finite"),
        ("horseshoe", "Cannot read"),
        ({"x": "learned", "*": "horseshoe(1)"}, "share one learned scale"),
        ({"Intercept": "horseshoe(1)"}, "give the intercept another"),
    ],
)
def test_a_horseshoe_that_cannot_hold_is_refused(priors, message):
    with pytest.raises(blr.InputError, match=message):
        blr.Model("y ~ x + z + d", simulated(), priors=priors)


def test_the_global_scale_is_summarised_by_its_median():
    fit = model_of("factor and curve").fit()
    assert fit.coef["scale(slopes)"] == pytest.approx(
        float(fit.idata.posterior["scale(slopes)"].median())
    )
    assert "scale(slopes) has no mean" in fit.notes[0]
