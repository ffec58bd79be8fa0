"""Every sentence that judges is a statistical test, so its error rates are simulated here.

`python tests/test_verdicts.py [NAME...]` prints the rates in the manual, from five times the data.
"""

import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import public, simulated
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import bayes_logreg as blr
from bayes_logreg.analysis.checks import Checks

QUICK = {"sampler": "independence", "draws": 1000}


def table(random, rows, log_odds, trials=1):
    """x, z and noise are Normal, and each subject has four rows and an effect u."""
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=["x", "z", "noise"])
    subject = np.arange(rows) // 4
    frame = frame.assign(subject=subject, u=random.normal(size=rows)[subject], n=trials)

    return frame.assign(y=random.binomial(trials, expit(frame.eval(f"0 * x + {log_odds}"))))


def model(formula, log_odds, rows=200, trials=1, **keywords):
    keywords |= {"trials": "n"} if trials > 1 else {}
    return lambda random: blr.Model(formula, table(random, rows, log_odds, trials), **keywords)


def three_classes(random):
    frame = table(random, 200, "x")
    scores = np.column_stack([0 * frame.x, frame.x, -frame.z]) + random.gumbel(size=(200, 3))
    return blr.Model("y ~ x + z", frame.assign(y=scores.argmax(axis=1)), family="multinomial")


def ordered(rows, cuts, slopes):
    """x is 0 or 1, with its own slope at each cut; z has one slope, and noise none."""

    def make(random):
        frame = table(random, rows, "x").assign(x=lambda f: (f.x > 0) * 1)
        latent = (0.5 * frame.z + random.logistic(size=rows)).to_numpy()[:, None]
        grade = (latent + np.outer(frame.x, slopes) > cuts).sum(axis=1)
        return blr.Model("y ~ x + z + noise", frame.assign(y=grade), family="ordinal")

    return make


def pure_noise(rows):
    return lambda random: blr.Model.from_arrays(
        random.normal(size=(rows, 15)), random.integers(2, size=rows)
    )


def intercept_near(centre):
    """The prior is Normal(0, 0.3), and the truth is drawn from Normal(centre, 0.3)."""
    priors = {"Intercept": blr.Normal(0, 0.3)}
    return lambda random: model("y ~ 1", random.normal(centre, 0.3), 40, priors=priors)(random)


def misfit(model):
    fit = model.fit(draws=500) if model.data.schema.groups else model.fit(**QUICK)
    return bool(Checks(fit, held_out=None).misfits)


def predicts(verdict):
    return lambda model: model.check(**QUICK).verdict == verdict


def slope_is(*verdicts):
    return lambda model: model.sensitivity(**QUICK).conclusions.verdict["x"] in verdicts


def held_by_prior(model):
    return model.steadiness("posterior", **QUICK).held_by_prior is not None


def outside_prior(model):
    return not model.sensitivity(**QUICK).prior_predictive.inside.all()


def overdispersed(model):
    return model.compare("map").overdispersed


def not_proportional(model):
    return "not proportional" in " ".join(model.compare("map").to_dict()["notes"])


GROUPS, TIGHT = "y ~ x + (1 | subject)", blr.Normal(0, 0.1)
RARELY, USUALLY = (0, 0.05), (0.8, 1)
# name: the verdict, the models that it is passed on, how many, and the range of its true rate
RATES = {
    "misfit-true": (misfit, model("y ~ x + z", "x - z / 2"), 60, (0.03, 0.05)),
    "misfit-small": (misfit, model("y ~ x", "x - 1", 50), 40, RARELY),
    "misfit-counts": (misfit, model("y ~ x", "x - 1", 30, 20), 40, RARELY),
    "misfit-classes": (misfit, three_classes, 20, RARELY),
    "misfit-groups": (misfit, model(GROUPS, "x + 2.7 * u", 444), 20, RARELY),
    "misfit-curve": (misfit, model("y ~ x + z", "z + x * x - 1"), 20, USUALLY),
    "misfit-groups-curve": (misfit, model(GROUPS, "x * x - 1 + 2.7 * u", 444), 4, USUALLY),
    "better-noise": (predicts("better"), model("y ~ x + z", "-1", 100), 20, RARELY),
    "better-signal": (predicts("better"), model("y ~ x + z", "1.2 * x"), 10, USUALLY),
    "worse-weak": (predicts("worse"), model("y ~ x", "0.3 * x", 100), 20, RARELY),
    "worse-overfitted": (predicts("worse"), pure_noise(60), 10, (0.6, 1)),
    "holds-noise": (slope_is("holds", "direction holds"), model("y ~ x", "0"), 20, RARELY),
    "holds-signal": (slope_is("holds"), model("y ~ x", "0.8 * x"), 10, USUALLY),
    "decides-data": (slope_is("prior decides"), model("y ~ x", "0.3 * x"), 20, RARELY),
    "decides-prior": (
        slope_is("prior decides"),
        model("y ~ x", "0", priors=blr.Normal(0.5, 0.1)),
        10,
        USUALLY,
    ),
    "steadied-data": (held_by_prior, model("y ~ x", "0.8 * x", 100), 10, RARELY),
    "steadied-prior": (held_by_prior, model("y ~ x", "0.8 * x", 100, priors=TIGHT), 6, USUALLY),
    "outside-true": (outside_prior, intercept_near(0), 20, RARELY),
    "outside-wrong": (outside_prior, intercept_near(2), 10, USUALLY),
    "overdispersed-true": (overdispersed, model("y ~ x", "x - 1", 30, 20), 100, (0.04, 0.06)),
    "overdispersed-sparse": (overdispersed, model("y ~ x", "x - 3.5", 100, 4), 100, RARELY),
    "overdispersed-extra": (overdispersed, model("y ~ x", "x + 0.7 * noise", 30, 20), 20, USUALLY),
    "parallel-true": (not_proportional, ordered(200, [-1, 0, 1.5], [1, 1, 1]), 60, RARELY),
    "parallel-small": (not_proportional, ordered(40, [-1, 0, 1, 3], [1, 1, 1, 1]), 60, RARELY),
    "parallel-false": (not_proportional, ordered(200, [-1, 0, 1.5], [1.5, 0.7, 0]), 20, (0.6, 1)),
}


def times_said(name, repeats):
    verdict, make = RATES[name][:2]
    return sum(verdict(make(np.random.default_rng(seed))) for seed in range(repeats))


@pytest.mark.parametrize("name", RATES)
def test_error_rate(name):
    repeats, (lowest, highest) = RATES[name][2:]
    least, most = stats.binom.ppf([0.005, 0.995], repeats, [lowest, highest])
    assert least <= times_said(name, repeats) <= most


@pytest.mark.parametrize("method", ["mle", "posterior"])
def test_a_saturated_factor_is_calibrated_and_has_its_true_auc(method):
    trial = public("medicaldata", "indo_rct")
    checks = blr.Model("outcome ~ rx", trial, event="1_yes").check(method)
    event = trial.outcome == "1_yes"
    assert checks.calibration.observed.tolist() == pytest.approx(
        sorted(event.groupby(trial.rx).mean())
    )
    assert checks.calibration.predicted.tolist() == pytest.approx(
        checks.calibration.observed, abs=0.004
    )
    assert checks.scores.auc == pytest.approx(roc_auc_score(event, trial.rx == "0_placebo"))


def test_a_model_that_ranks_nothing_has_one_band_and_an_auc_of_a_half():
    checks = blr.Model("y ~ 1", simulated()).check()
    assert (len(checks.calibration), checks.scores.auc) == (1, 0.5)
    # Both outcomes at each value of x but one, so that its slope is all but zero.
    flat = pd.DataFrame(
        {"x": np.r_[np.linspace(-1, 1, 100).repeat(2), 0.2], "y": np.arange(201) % 2}
    )
    checks = blr.Model("y ~ x", flat).check("map")
    assert checks.calibration.observed.to_numpy() == pytest.approx(0.5, abs=0.1)
    assert checks.scores.auc == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("method", ["mle", "posterior"])
def test_overfitting_shows_in_the_auc_and_the_bands(method):
    areas, observed_gaps, predicted_gaps = [], [], []
    for seed in range(6):
        checks = pure_noise(100)(np.random.default_rng(seed)).check(method, **QUICK)
        gap = checks.calibration.iloc[-1, 2:] - checks.calibration.iloc[0, 2:]
        areas.append(checks.scores.auc)
        observed_gaps.append(gap.observed)
        predicted_gaps.append(gap.predicted)
    assert np.mean(areas) < 0.5 + 3 * 0.08 / np.sqrt(6)  # three standard errors
    assert np.mean(observed_gaps) < np.mean(predicted_gaps) / 2


def share_within_the_bars(repeats):
    """Of the bands of true models, in the calibration plot."""
    within = []
    for seed in range(repeats):
        bands = (
            model("y ~ x + z", "x - z / 2")(np.random.default_rng(seed)).check(**QUICK).calibration
        )
        lower, upper = stats.binom.interval(0.95, bands["count"], bands.predicted)
        within += (bands.observed * bands["count"]).round().between(lower, upper).tolist()
    return sum(within), len(within)


def test_a_true_model_stays_within_the_calibration_bars():
    within, bands = share_within_the_bars(8)
    assert within >= stats.binom.ppf(0.005, bands, 0.95)


def test_the_auc_agrees_with_refitting_without_every_pair():
    data = simulated(30)
    X, y = sm.add_constant(data[["x", "z"]].to_numpy()), data.y.to_numpy()
    wins = [
        (X[i] - X[j]) @ sm.Logit(np.delete(y, [i, j]), np.delete(X, [i, j], 0)).fit(disp=0).params
        > 0
        for i in np.flatnonzero(y)
        for j in np.flatnonzero(1 - y)
    ]
    assert blr.Model("y ~ x + z", data).check("mle").scores.auc == pytest.approx(
        np.mean(wins), abs=0.02
    )


def test_a_small_gain_on_a_rare_outcome_counts_and_names_the_groups():
    data = table(np.random.default_rng(0), 24, "-6.5 + 0.7 * x + u", 10_000)
    checks = blr.Model(GROUPS, data, trials="n").check()
    assert checks.scores.baseline_log_loss - checks.scores.log_loss < 0.005
    assert (
        "from known groups of subject (not new groups) the model predicts better"
        in checks.conclusion
    )


def test_a_narrow_prior_alone_decides_nothing(birthwt):
    result = birthwt.sensitivity()
    assert result.refits.upper["lwt", "x1/4"] > 0
    assert result.conclusions.verdict["lwt"] == "holds"
    assert "no conclusion" in result.conclusions.sentence["age"]


def test_an_estimate_that_follows_the_prior_does_not_hold():
    data = simulated().assign(rare=lambda f: (f.index == f.y.idxmin()) * 1)
    verdict, sentence = blr.Model("y ~ x + rare", data).sensitivity().conclusions.loc["rare"]
    assert verdict == "prior decides"
    assert "holds" not in sentence


def test_no_events_are_inside_a_prior_that_expects_few():
    priors = {"Intercept": blr.Normal(-4, 0.5)}
    assert not outside_prior(blr.Model("y ~ 1", pd.DataFrame({"y": [0] * 20}), priors=priors))


def test_aliased_columns_use_no_degrees_of_freedom():
    data = table(np.random.default_rng(0), 12, "x", 20)
    plain, aliased = (
        blr.Model(formula, data, trials="n").compare("map").overdispersion
        for formula in ("y ~ x", "y ~ x + I(2 * x)")
    )
    assert plain["df"] == 10
    assert aliased == pytest.approx(plain, rel=1e-4)


if __name__ == "__main__":
    for name in sys.argv[1:] or RATES:
        repeats = 5 * RATES[name][2]
        print(f"{name}: {times_said(name, repeats)} of {repeats}", flush=True)
    print("within the bars: {} of {}".format(*share_within_the_bars(40)))
