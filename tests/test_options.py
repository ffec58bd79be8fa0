"""Counts, options and formulas, spelled as people spell them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import simulated

import bayes_logreg as blr

DATA = simulated()
DOSES = pd.DataFrame({"dose": [1, 2, 3, 4, 5], "dead": [7, 14, 29, 57, 82], "n": 100})
COUNTS = pd.DataFrame(
    {
        "arm": ["a", "b"] * 2,
        "device": ["pc", "pc", "tv", "tv"],
        "k": [900, 1100, 20, 5],
        "n": [10_000, 10_000, 50, 50],
    }
)


def estimates(formula, data=DATA, **keywords):
    return blr.Model(formula, data, **keywords).fit("mle").coef.to_numpy()


@pytest.mark.parametrize(
    ("outcome", "keywords"),
    [
        ("dead", {"trials": 100}),
        ("dead", {"trials": "100", "family": "binomial"}),
        ("dead", {"trials": np.int64(100)}),
        ("share", {"trials": "n"}),
        ("I(share * 100)", {"trials": "n"}),
        ("cbind(dead, alive)", {}),
        ("cbind(dead, n - dead)", {}),
    ],
)
def test_counts_as_people_state_them(outcome, keywords):
    data = DOSES.assign(share=DOSES.dead / 100, alive=100 - DOSES.dead)
    oracle = sm.GLM(data[["dead", "alive"]], sm.add_constant(data.dose), sm.families.Binomial())
    assert estimates(f"{outcome} ~ dose", data, **keywords) == pytest.approx(oracle.fit().params)


def test_a_rounded_proportion_must_point_to_one_count():
    data = DOSES.assign(share=(DOSES.dead / 90).round(2))
    assert estimates("share ~ dose", data, trials=90) == pytest.approx(
        estimates("dead ~ dose", data, trials=90)
    )
    for trials in (347, 3):
        with pytest.raises(blr.InputError, match="no whole number of successes"):
            estimates("share ~ dose", data, trials=trials)
    with pytest.raises(blr.InputError, match="must hold counts"):
        estimates("cbind(share, 1 - share) ~ dose", data)


def test_r_spellings():
    expected = estimates("y ~ x + C(d)", offset="log(z)")
    for formula in ("y ~ x + factor(d) + offset(log(z))", "y ~ offset(log(z)) + x + as.factor(d)"):
        assert estimates(formula) == pytest.approx(expected)
    inside = blr.Model("y ~ . - g + offset(z)", DATA, offset="d").fit("mle")
    outside = blr.Model("y ~ x", DATA, offset="z + d").fit("mle")
    assert inside.predict(DATA).equals(outside.predict(DATA))


def test_an_event_among_three_classes_is_set_against_the_rest():
    model = blr.Model("g ~ x", DATA, event="B")
    assert model.fit("mle").coef.to_numpy() == pytest.approx(estimates("I(g == 'b') ~ x"))
    assert model.data.schema.rows.notes == ["'a' and 'c' all count as no event."]
    with pytest.raises(blr.InputError, match="no value 'q'"):
        blr.Model("g ~ x", DATA, event="q")


@pytest.mark.parametrize("missing", ["-99", -99, np.int64(-99), ["-99"], {-99.0}, np.array([-99])])
def test_predict_reads_missing_as_the_model_does(missing):
    fit = blr.Model("y ~ x", DATA).fit("mle")
    predicted = fit.predict({"x": [-99, 9]}, missing=missing)
    assert predicted.probability.isna().tolist() == [True, False]


def test_numpy_numbers_in_options_are_plain_numbers(tmp_path):
    priors = {"x": blr.Normal(np.float64(0), np.float32(2.5))}
    model = blr.Model("y ~ x", DATA, event=np.int64(1), priors=priors, missing=np.array([-9]))
    again = eval(model.call, {"blr": blr, "data": DATA})
    blr.save(model.fit("map"), tmp_path / "fit.nc")
    assert blr.load(tmp_path / "fit.nc").coef.equals(again.fit("map").coef)


@pytest.mark.parametrize("trials", ["n", COUNTS.n])
def test_an_average_over_given_rows_counts_their_trials(trials, tmp_path):
    blr.save(blr.Model("k ~ arm * device", COUNTS, trials=trials).fit("mle"), tmp_path / "fit.nc")
    fit = blr.load(tmp_path / "fit.nc")
    counted = fit.risk_contrast("arm", data=COUNTS).estimate
    assert counted.iloc[-2] == pytest.approx(np.average([0.02, -0.3], weights=[10_000, 50]))
    once = fit.risk_contrast("arm", data=COUNTS.drop(columns="n")).estimate
    assert once.iloc[-2] == pytest.approx(-0.14)


def test_an_average_over_given_rows_counts_their_weights():
    data = DATA.assign(w=np.arange(80) % 4)
    fit = blr.Model("y ~ d * x", data, weights="w").fit("mle")
    pd.testing.assert_frame_equal(fit.risk_contrast("d", data=data), fit.risk_contrast("d"))


def test_one_binary_row_per_group_is_refused():
    data = DATA.assign(id=range(80))
    with pytest.raises(blr.InputError, match=r"single outcome.*drop \(1 \| id\)"):
        blr.Model("y ~ x + (1 | id)", data)
    assert blr.Model("y ~ x + (1 | id)", data, trials=5).data.schema.rows.used == 80
