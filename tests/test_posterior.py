import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from arviz_stats.base import array_stats
from conftest import (
    assert_matches_posterior,
    assert_pymc_density_equals_numpy,
    moments,
    public,
    quadrature,
    rare_exposure,
    simulated,
)
from pytensor.graph.traversal import toposort
from scipy import signal, stats

import bayes_logreg as blr
from bayes_logreg.core import unseen
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.estimators import posterior
from bayes_logreg.estimators.posterior import whiten
from bayes_logreg.sampling import batched, chains, independence
from bayes_logreg.sampling.chains import rough_diagnostics
from bayes_logreg.sampling.proposal import Proposal
from bayes_logreg.sampling.whitening import Form, unwhiten

HOURS, PASSED = blr.study_hours().to_numpy().T
SLOPE_SD = 2.5 / (2 * HOURS.std(ddof=1))


@pytest.mark.parametrize("sampler", ["hmc", "independence"])
@pytest.mark.parametrize(
    ("width", "published"), [(1, (0.411, 0.206)), (4, (1.451, 0.688)), (16, (4.47, 2.65))]
)
def test_samplers_match_quadrature(sampler, width, published):
    slope, intercept, weight = quadrature(HOURS, PASSED, width * SLOPE_SD, HOURS.mean())
    assert moments(slope, weight) == pytest.approx(published, rel=3e-3)
    prior = blr.Normal(0, 2.5 * width, autoscale=True)
    summary = (
        blr.Model("passed ~ hours", blr.study_hours(), priors=prior).fit(sampler=sampler).summary()
    )
    assert_matches_posterior(summary.loc["hours"], *moments(slope, weight))
    assert_matches_posterior(summary.loc["Intercept"], *moments(intercept, weight))


def assert_agree(first, second):
    a, b = first.summary(), second.summary()
    assert ((a.estimate - b.estimate).abs() < 4.5 * np.hypot(a.mcse_mean, b.mcse_mean)).all()
    assert ((a.se / b.se - 1).abs() < 4.5 * np.sqrt(1 / a.ess_tail + 1 / b.ess_tail)).all()


@pytest.mark.parametrize("sampler", ["nuts", "independence"])
def test_samplers_agree_with_each_other(birthwt, sampler):
    assert_agree(birthwt.fit(sampler=sampler), birthwt.fit(sampler="hmc"))


@pytest.mark.parametrize("sampler", ["hmc", "nuts", "independence"])
def test_the_seed_decides_the_draws(sampler):
    def draws(seed):
        model = blr.Model("passed ~ hours", blr.study_hours())
        return model.fit(sampler=sampler, seed=seed, draws=400).idata.posterior["coef"].to_numpy()

    assert np.array_equal(draws(3), draws(3))
    assert not np.array_equal(draws(3), draws(4))


def grouped_data():
    data = simulated(90)
    return data.assign(
        site=np.arange(90) % 9,
        batch=np.arange(90) // 23,
        row=np.arange(90) // 3,
        n=3,
        k=lambda f: f.y + f.d,
    )


MODELS = {
    "plain": ("y ~ x + g", {}),
    "mixed priors": (
        "k ~ x + z + g",
        {
            "trials": "n",
            "offset": "d",
            "priors": {
                "x": "student_t(3, 0.5, 1)",
                "z": "normal(1,2)",
                "g": "student_t(5, 0, 1, autoscale)",
                "Intercept": "flat",
            },
        },
    ),
    "multinomial": (
        "g ~ x + z + d",
        {"family": "multinomial", "priors": {"x": "student_t(4,0,1)", "z": "learned"}},
    ),
    "matched": ("d ~ x + g + strata(row)", {}),
    "ordinal slopes": ("k ~ x + z + (1 + x | site) + (1 | batch)", {"family": "ordinal"}),
    "three spreads": (
        "y ~ x + z + (1 | site) + (1 | batch)",
        {
            "priors": {
                "*": blr.LearnedScale(),
                "site": "half_normal(2)",
                "batch": "half_student_t(4, 1)",
            }
        },
    ),
}
MORE_MODELS = {
    "several cases": ("d ~ x + g + strata(site)", {}),
    "heavy tails": ("y ~ z + e", {"priors": "cauchy(0, 2.5)", "offset": "x"}),
    "ordered and heavy": ("top ~ z + e", {"priors": "cauchy(0, 2.5)", "family": "ordinal"}),
}


def problem_of(name):
    formula, keywords = (MODELS | MORE_MODELS)[name]
    data = grouped_data().assign(
        e=lambda f: f.y * (f.x > 1), top=lambda f: np.maximum(f.k, 2 * f.e)
    )
    return blr.Model(formula, data, **keywords).data.problem


@pytest.mark.parametrize("name", MODELS | MORE_MODELS)
def test_the_pymc_density_equals_numpy(name):
    assert_pymc_density_equals_numpy(problem_of(name))


@pytest.mark.parametrize("family", ["binary", "multinomial", "ordinal"])
def test_so_it_does_on_a_large_sparse_design_in_single_precision(family):
    data = simulated(3000).assign(f=lambda f: np.arange(len(f)) % 120, k=lambda f: f.y + f.d)
    outcome = "y" if family == "binary" else "k"
    problem = blr.Model(f"{outcome} ~ x + C(f)", data, family=family).data.problem
    assert_pymc_density_equals_numpy(problem, 16, gradient_error=1e-3)


def test_an_operation_with_no_rule_is_left_to_pytensor():
    x = pt.dvector()
    y = pt.cumsum(pt.erf(x)) * x[::-1] + pt.outer(x, x)[1:].set(2.0) @ x
    values = batched.traced(list(toposort([y])), {x: np.zeros(3)})
    points = np.random.default_rng(0).normal(size=(3, 4))
    expected = [y.eval({x: point}, mode="FAST_COMPILE") for point in points.T]
    assert (
        pytest.approx(np.array(expected)) == batched.Batched(x, y, values, 4, np.float64)(points).T
    )


@pytest.mark.parametrize(
    "name", ["multinomial", "three spreads", "ordinal slopes", "heavy tails", "ordered and heavy"]
)
def test_whitening_reports_its_true_jacobian(name):
    problem = problem_of(name)
    whitening, layout = whiten(problem), Form.of(problem)
    gaps = []
    for z in np.random.default_rng(1).normal(size=(3, whitening.dimension)):
        up, down = (
            unwhiten(z + step * np.eye(len(z)), whitening, layout)[0] for step in (1e-5, -1e-5)
        )
        gaps.append(np.linalg.slogdet((up - down) / 2e-5)[1] - unwhiten(z, whitening, layout)[1])
    assert np.ptp(gaps) < 1e-5


@pytest.mark.parametrize("name", MODELS)
def test_to_pymc_has_the_density_and_the_variables_of_a_fit(name):
    formula, keywords = MODELS[name]
    ours = blr.Model(formula, grouped_data(), **keywords)
    fit, model = ours.fit(sampler="independence", draws=10, chains=1), ours.to_pymc()
    for variable in model.free_RVs:  # PyMC cannot transform a model that has starting values
        model.set_initval(variable, None)
    model = pm.model.transform.conditioning.remove_value_transforms(model)
    outputs = [*model.replace_rvs_by_values([model["coef"]]), model.logp(jacobian=False)]
    evaluate = model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE")
    problem, gaps = ours.data.problem, []
    for draw in (0, 17, 39):
        tree, point = fit.idata.posterior.isel(chain=0, draw=draw), fit._estimate.points[draw]
        coef, density = evaluate({rv.name: tree[rv.name].data for rv in model.free_RVs})
        assert coef == pytest.approx(tree["coef"].to_numpy())
        _, effects, log_spreads, angles = problem.shape.split(point)
        sizes = [1 - block.parts * block.size for block in problem.priors.scaled_blocks]
        expected = problem.priors.log_density(point) - log_spreads @ sizes
        for angle in angles:  # PyMC has the Beta variable itself, and independent effects
            expected += (2 - len(effects[-1])) * np.log(np.cosh(angle / 2))
        gaps.append(density - expected + NegativeLogLikelihood(problem).at_each(point[None])[0])
    assert np.ptp(gaps) < 1e-8


def test_a_user_can_add_a_term_and_sample_the_pymc_model(students):
    with students.to_pymc(extra=lambda: pm.Normal("shift", 5, 1e-3)) as model:
        tree = pm.sample(500, tune=300, chains=2, cores=1, random_seed=0, progressbar=False)
    expected = (
        blr.Model(
            "passed ~ hours",
            blr.study_hours(),
            offset=np.full(7, 5),
            priors={"Intercept": "normal(0,2.5)"},
        )
        .fit()
        .summary()
    )
    gap = tree.posterior["coef"].mean(["chain", "draw"]).to_numpy() - expected.estimate
    assert (gap.abs() < 4 * expected.se / 400**0.5).all()
    assert model["prior_sd"].get_value()[1] == pytest.approx(SLOPE_SD)


def test_pymc_predicts_new_rows_from_a_fits_draws(birthwt):
    fit, new = birthwt.fit(), public("MASS", "birthwt").iloc[[3, 50, 150]]
    with birthwt.to_pymc() as model:
        assert model["design"].get_value()[:, 2] == pytest.approx(public("MASS", "birthwt").lwt)
        pm.set_data({"design": birthwt.design(new)})
        drawn = pm.sample_posterior_predictive(
            fit.idata, var_names=["log_odds", "outcome"], random_seed=0, progressbar=False
        ).posterior_predictive
    expected = fit.predict(new).probability.to_numpy()
    assert blr.sigmoid(drawn["log_odds"].to_numpy()).mean(axis=(0, 1)) == pytest.approx(expected)
    assert drawn["outcome"].mean(["chain", "draw"]).to_numpy() == pytest.approx(expected, abs=0.032)


def test_pymc_samples_an_uncentred_curve():
    ours = blr.Model("y ~ year + I(year**2)", simulated(200).assign(year=lambda f: 2010 + 3 * f.x))
    tree = pm.sample(
        500, tune=300, chains=2, cores=1, random_seed=0, progressbar=False, model=ours.to_pymc()
    )
    expected = ours.fit().summary()
    gap = tree.posterior["coef"].mean(["chain", "draw"]).to_numpy() - expected.estimate
    assert (gap.abs() < 4 * expected.se / 300**0.5).all()


def test_whole_number_counts_reach_the_sampler_as_floats(students):
    problem = students.data.problem
    whole = replace(problem, counts=problem.counts.astype(int))
    assert np.array_equal(
        posterior.fit(whole, posterior.Sampling()).points, students.fit()._estimate.points
    )


def test_draws_need_no_home_and_do_not_depend_on_pytensors_settings(students):
    code = (
        "import threading, bayes_logreg as blr\n"
        "model = blr.Model('passed ~ hours', blr.study_hours())\n"
        "threading.Thread(target=lambda: print(model.fit().coef['hours'])).start()"
    )
    environment = os.environ | {"PYTENSOR_FLAGS": "floatX=float32", "HOME": os.devnull}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert float(printed) == students.fit().coef["hours"]


def test_auto_keeps_to_the_pymc_model_on_small_problems_and_names_its_choice(students):
    assert "Hamiltonian" in students.fit().verdict
    assert "independence" in blr.Model("y ~ x + z + g", simulated(5000)).fit().verdict


def wide(rows, columns):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns)) + random.normal(size=(rows, 1))
    return blr.Model.from_arrays(
        X, X @ random.normal(size=columns) + random.logistic(size=rows) > 0
    )


@pytest.mark.parametrize(("rows", "columns"), [(100, 30), (500, 50)])
def test_the_gate_refuses_a_bad_proposal(rows, columns, monkeypatch):
    monkeypatch.setattr(posterior, "QUICK_HMC_WORK", 0)
    model = wide(rows, columns)
    assert model.fit().verdict.startswith("Sampling is sound (Hamiltonian")
    assert "POOR" in model.fit(sampler="independence", draws=250).verdict


@pytest.mark.parametrize("prior_tails", [True, False])
def test_a_rare_separated_dummy_among_many_rows_is_sampled_correctly(prior_tails, monkeypatch):
    """Without the prior's tails the proposal is bad, and the gate must not let it mislead."""
    if not prior_tails:
        monkeypatch.setattr(Proposal, "with_prior_tails", lambda proposal, standard: proposal)
    data = rare_exposure(50_000, exposed=4)
    fit = blr.Model("y ~ e", data).fit()
    level = blr.logit(data.y[data.e == 0].mean())  # as good as known
    slope = np.linspace(-15, 20, 7001)
    weight = stats.norm.pdf(slope, 0, 2.5) * blr.sigmoid(level + slope) ** 4
    assert ("sound (independence" if prior_tails else "sound") in fit.verdict
    assert_matches_posterior(fit.summary().loc["e"], *moments(slope, weight / weight.sum()))


def test_a_proposal_with_stretched_tails_states_its_own_density():
    """Weighted by the stated density, its draws must give the moments of any other distribution."""
    plain = Proposal(np.array([0.2, 0, -0.1]), np.diag([1.0, 1.2, 0.9]), df=8)
    proposal = plain.with_prior_tails(np.array([[0.2, 0.1, 0], [0, 0.1, 0.5], [0.01, 0, 0]]))
    z, density = proposal.draw(200_000, np.random.default_rng(0))
    target = stats.multivariate_normal([0, 0, 0], np.diag([3, 1.5, 1]))
    weights = np.exp(target.logpdf(z) - density)
    terms = (weights / weights.mean())[:, None] * (z**2 - target.cov.diagonal())
    assert len(proposal.tails) == 2
    assert (np.abs(terms.mean(axis=0)) < 4 * stats.sem(terms)).all()


@pytest.mark.parametrize("weights", [1, 10**6])
def test_single_precision_scoring_matches_double(weights):
    problem = blr.Model("y ~ x + z", simulated(100_000).assign(w=weights), weights="w").data.problem
    whitening, z = whiten(problem), np.random.default_rng(0).normal(size=(50, 3))
    points = unwhiten(z, whitening, Form.of(problem))[0]
    errors = independence._losses(problem, whitening, z, points) - NegativeLogLikelihood(
        problem
    ).at_each(points)
    assert errors.std() < 2e-3


@pytest.mark.parametrize("shape", [(4, 1000), (2, 4001), (40, 100)])
@pytest.mark.parametrize("memory", [0, 0.5, 0.8])
def test_rough_diagnostics_agree_with_arviz(shape, memory):
    noise = np.random.default_rng(0).normal(size=(*shape, 3))
    draws = signal.lfilter([1], [1, -memory], noise, axis=1)
    draws[0, :, 2] += 1  # one chain strays in the last parameter
    ess, r_hat = rough_diagnostics(1e9 + draws)
    by_parameter = np.moveaxis(draws, -1, 0)
    assert r_hat == pytest.approx(array_stats.rhat(by_parameter, method="split"), abs=5e-4)
    assert ess[:2] == pytest.approx(array_stats.ess(by_parameter[:2], method="mean"), rel=0.6)


def test_one_chain_is_diagnosed_by_its_halves(students):
    assert students.fit(chains=1, draws=2001).verdict.startswith(
        "Sampling is sound (Hamiltonian Monte Carlo, 1 chain x"
    )


def test_it_samples_harder_and_admits_when_that_fails(students):
    assert students.fit(draws=100)._estimate.attempts
    assert students.fit(draws=100).verdict.startswith("Sampling is sound")
    assert students.fit(draws=10).verdict.startswith("Sampling is POOR")


def test_a_cauchy_prior_under_separation_reports_a_labelled_median():
    priors = {"e": "cauchy(0, 2.5)", "z": "normal(0,1)", "Intercept": "flat"}
    fit = blr.Model("y ~ z + e", rare_exposure(), priors=priors).fit()
    assert fit.coef["e"] == pytest.approx(float(fit.idata.posterior["coef"].sel(term="e").median()))
    assert fit.summary().columns.name.startswith("median")
    assert "median" in fit.notes[0]


@pytest.mark.parametrize("method", ["map", "posterior"])
def test_an_improper_posterior_is_refused(method):
    with pytest.raises(blr.InputError, match="flat prior on e leaves the posterior improper"):
        blr.Model("y ~ x + e", rare_exposure(), priors=["e=flat", "Intercept=flat"]).fit(method)


@pytest.mark.parametrize("term", ["x", "e"])
def test_a_flat_prior_that_is_held_in_is_allowed(term):
    """The data hold x. The intercept's prior holds e, which moves the log odds at the means."""
    assert np.isfinite(
        blr.Model("y ~ x + e", rare_exposure(), priors={term: "flat"}).fit("map").coef
    ).all()


def test_posterior_matches_rstanarm_on_grouped_counts():
    """The figures are from rstanarm under the default prior."""
    model = blr.Model("Menarche ~ Age", public("MASS", "menarche"), trials="Total")
    assert_matches_posterior(model.fit().summary().loc["Age"], 1.60667, 0.05740)


@pytest.mark.parametrize("sampler", ["hmc", "independence"])
def test_directions_that_the_rows_cannot_see_keep_their_prior(sampler):
    """Sixteen copies of a column act as one whose prior is four times as wide."""
    data, copies, sd = blr.study_hours(), 16, 0.1
    X = np.tile(data.hours.to_numpy()[:, None], copies)
    fit = blr.Model.from_arrays(X, data.passed, priors=blr.Normal(0, sd)).fit(sampler=sampler)
    slope, _, weight = quadrature(data.hours, data.passed, 4 * sd, data.hours.mean())
    mean, spread = moments(slope, weight)
    own = np.hypot(spread / copies, sd * np.sqrt(1 - 1 / copies))
    assert_matches_posterior(fit.summary().loc["x3"], mean / copies, own)
    total = fit.idata.posterior["coef"].to_numpy()[..., 1:].sum(axis=-1)
    assert total.mean() == pytest.approx(mean, abs=4 * spread / np.sqrt(1000))
    assert total.std() == pytest.approx(spread, rel=4 / np.sqrt(1000))


@pytest.mark.parametrize(
    ("family", "priors"),
    [("binary", "learned"), ("multinomial", "normal(0.1, 0.5)"), ("ordinal", None)],
)
def test_a_wide_posterior_is_the_same_with_every_direction_sampled(family, priors, monkeypatch):
    X = np.random.default_rng(0).normal(1, 1, (9, 14))
    y, offset = (
        np.arange(9) % (2 if family == "binary" else 3),
        None if "multi" in family else X[:, 0],
    )

    def fit(method):
        model = blr.Model.from_arrays(X, y, family=family, priors=priors, offset=offset)
        return model.fit(method, draws=10_000)

    reduced, mode = fit("posterior"), fit("map")
    monkeypatch.setattr(unseen, "reduce", lambda problem: None)
    a, b = reduced.summary(), fit("posterior").summary()
    assert ((a.estimate - b.estimate).abs() < 4.5 * np.hypot(a.mcse_mean, b.mcse_mean)).all()
    # A learned scale gives heavy tails, so even at this length an SD's error is 2% to 4%.
    assert a.se.to_numpy() == pytest.approx(b.se.to_numpy(), rel=0.1)
    assert mode.coef.to_numpy() == pytest.approx(fit("map").coef.to_numpy(), abs=1e-3)


def test_a_cauchy_tail_matches_quadrature():
    data = rare_exposure(2000, exposed=3)
    fit = blr.Model("y ~ e", data, priors={"e": "cauchy(0, 2.5)", "Intercept": "flat"}).fit(
        sampler="hmc"
    )
    slope = stats.cauchy.ppf(np.linspace(0, 1, 200_001)[1:-1], 0, 2.5)
    weight = blr.sigmoid(blr.logit(data.y[data.e == 0].mean()) + slope) ** 3
    draws, ess = fit.idata.posterior["coef"].sel(term="e"), fit.summary().ess_tail["e"]
    assert fit.verdict.startswith("Sampling is sound")
    for limit in (1, 5, 50):
        share = np.average(slope > limit, weights=weight)
        assert float((draws > limit).mean()) == pytest.approx(
            share, abs=4 * np.sqrt(share * (1 - share) / ess)
        )


@pytest.mark.parametrize("shape", [(4, 1000), (3, 101), (2, 10)])
def test_many_parameters_get_the_diagnostics_that_arviz_gives(shape):
    noise = np.random.default_rng(0).standard_t(3, size=(*shape, 60))
    memories = np.linspace(-0.9, 0.999, 60)
    draws = np.stack(
        [signal.lfilter([1], [1, -m], noise[..., k]) for k, m in enumerate(memories)], -1
    )
    draws[:, 1::4] = draws[:, :-1:4]  # as after a rejection
    by_parameter = np.moveaxis(draws, -1, 0)
    expected = {
        "mcse_mean": array_stats.mcse(by_parameter),
        "ess_bulk": array_stats.ess(by_parameter, method="bulk"),
        "ess_tail": array_stats.ess(by_parameter, method="tail", prob=(0.05, 0.95)),
        "r_hat": array_stats.rhat(by_parameter),
    }
    for name, found in chains.diagnose(draws).items():
        assert found == pytest.approx(expected[name], rel=1e-6)


def test_among_many_parameters_r_hat_still_finds_a_stray_chain_but_not_chance():
    alarms = np.zeros((2, 12), dtype=bool)
    for seed in range(12):
        noise = np.random.default_rng(seed).normal(size=(4, 1000, 300))
        draws = signal.lfilter([0.8], [1, -0.6], noise, axis=1)  # an ESS of 1,000
        found = chains.diagnose(draws)
        draws[0, :, 0] += 0.6
        stray = {
            name: np.append(found[name], x) for name, x in chains.diagnose(draws[..., :1]).items()
        }
        alarms[:, seed] = [bool(chains.poor_mixing(each)) for each in (found, stray)]
    assert alarms[0].sum() <= 3
    assert alarms[1].all()
