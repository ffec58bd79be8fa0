from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from conftest import rare_exposure, simulated
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import optimize

import bayes_logreg as blr


def brute_force(X, y):
    """In three dimensions each edge of the cone is a cross product of two of its faces."""
    faces = np.column_stack([np.ones(len(y), int), X]) * (2 * y - 1)[:, None]
    edges = [sign * np.cross(a, b) for a, b in combinations(faces, 2) for sign in (1, -1)]
    edges = np.array([edge for edge in edges if edge.any() and (faces @ edge >= 0).all()])
    if not len(edges):
        return "none", ["finite"] * 3
    names = {(0, 0): "finite", (1, 0): "+inf", (0, 1): "-inf", (1, 1): "undetermined"}
    kind = "complete" if (faces @ edges.sum(axis=0) > 0).all() else "quasi-complete"
    return kind, [names[(d > 0).any(), (d < 0).any()] for d in edges.T]


small = st.integers(-2, 2)


@settings(max_examples=250)
@given(st.lists(st.tuples(small, small, st.integers(0, 1)), min_size=3, max_size=9))
def test_verdict_agrees_with_brute_force(rows):
    X, y = np.array(rows)[:, :2], np.array(rows)[:, 2]
    assume(np.linalg.matrix_rank(np.column_stack([np.ones(len(y)), X])) == 3)
    verdict = blr.Model.from_arrays(X, y).separation()
    assert (verdict.kind, list(verdict.terms.values())) == brute_force(X, y)


@pytest.mark.parametrize("seed", [231, 423, 1301, 1325])
@pytest.mark.parametrize("nnls_stops_short", [False, True])
def test_only_what_can_go_both_ways_is_undetermined(seed, nnls_stops_short, monkeypatch):
    # Whether SciPy's nnls stops short on these ties depends on the processor, so it is forced too.
    if nnls_stops_short:
        monkeypatch.setattr(optimize, "nnls", lambda A, b, **_: (np.zeros(A.shape[1]), 0.0))
    random = np.random.default_rng(seed)
    rows, columns = random.integers(15, 50), random.integers(5, 13)
    X = 1.0 * (random.random((rows + 200, columns)) < random.uniform(0.1, 0.5, columns))
    scores = random.integers(0, 4)
    X[:, :scores] = random.integers(1, 7, (rows + 200, scores))
    y = 1 * (random.random(rows) < 0.2)
    fit = blr.Model.from_arrays(X[:rows], y).fit("mle")

    design = np.column_stack([np.ones(len(X)), X])
    cone = {"A_ub": design[:rows] * (1 - 2 * y)[:, None], "b_ub": np.zeros(rows), "bounds": (-1, 1)}
    both_ways = [
        all(optimize.linprog(side * functional, **cone).fun < -1e-7 for side in (1, -1))
        for functional in [*np.eye(columns + 1), *design[rows:]]
    ]
    assert np.isnan([*fit.coef, *fit.predict(X[rows:]).probability]).tolist() == both_ways


def test_seven_students_have_no_mle(students):
    assert students.separation().kind == "complete"
    assert students.fit("mle").coef.tolist() == [-np.inf, np.inf]
    assert "hours goes to +inf" in students.separation().sentence


@pytest.mark.parametrize("unit", [1e-10, 1e12, 1 / 3])
def test_units_do_not_hide_separation(unit):
    data = blr.study_hours().assign(hours=lambda f: f.hours * unit)
    assert blr.Model("passed ~ hours", data).separation().terms["hours"] == "+inf"


@pytest.mark.parametrize("outlier", [-900, -1e9, -1e15])
def test_an_outlier_does_not_invent_separation(outlier):
    data = simulated()
    model = blr.Model("y ~ x", pd.concat([data, pd.DataFrame({"x": [outlier], "y": [0]})]))
    assert model.separation().kind == "none"
    expected = smf.logit("y ~ x", data).fit(disp=0)
    summary = model.fit("mle").summary()
    assert summary.estimate.to_numpy() == pytest.approx(expected.params.to_numpy(), rel=1e-5)
    assert summary.se.to_numpy() == pytest.approx(expected.bse.to_numpy(), rel=1e-5)


def test_an_outlier_on_the_wrong_side_flattens_the_slope():
    data = pd.concat([simulated(), pd.DataFrame({"x": [-1e9], "y": [1]})])
    assert -1e-7 < blr.Model("y ~ x", data).fit("mle").coef["x"] < 0


def test_finite_terms_are_the_fit_to_the_other_rows():
    data = rare_exposure()
    summary = blr.Model("y ~ x + z + e", data).fit("mle").summary()
    expected = smf.logit("y ~ x + z", data[data.e == 0]).fit(disp=0)
    assert summary.estimate["e"] == np.inf
    assert np.isnan(summary.se["e"])
    assert summary.estimate[:3].to_numpy() == pytest.approx(expected.params.to_numpy(), rel=1e-6)
    assert summary.se[:3].to_numpy() == pytest.approx(expected.bse.to_numpy(), rel=1e-5)


def test_one_outcome_value_is_complete_separation():
    model = blr.Model("y ~ x", simulated().assign(y=0))
    assert model.separation().kind == "complete"
    assert model.separation().terms == {"Intercept": "-inf", "x": "undetermined"}
    assert model.fit("map").coef["Intercept"] < -3


def test_large_data_with_one_separated_row():
    data = simulated(60_000).assign(e=0)
    data.loc[12_345, ["e", "y"]] = 1, 0
    verdict = blr.Model("y ~ x + z + e", data).separation()
    assert verdict.terms == {"Intercept": "finite", "x": "finite", "z": "finite", "e": "-inf"}


def test_large_complete_separation_classifies_every_term():
    X = np.random.default_rng(0).normal(size=(20_000, 4))
    verdict = blr.Model.from_arrays(X, X @ [1, -1, 0.5, 0] > 0.3).separation()
    assert list(verdict.terms.values()) == ["-inf", "+inf", "-inf", "+inf", "undetermined"]


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x + g + bc", ["bc", "g[T.b]", "g[T.c]", "collinear"]),
        ("y ~ x + five", ["five is constant"]),
    ],
)
def test_redundant_columns_are_named(formula, words):
    data = simulated().assign(bc=lambda f: (f.g != "a") * 1, five=5)
    comparison = blr.Model(formula, data).compare()
    assert list(comparison.fits) == ["map", "posterior"]
    for reason in comparison.unavailable.values():
        assert all(word in reason for word in words)
        assert "x," not in reason


def test_more_terms_than_rows():
    X = np.random.default_rng(0).normal(size=(8, 12))
    comparison = blr.Model.from_arrays(X, np.arange(8) % 2).compare()
    assert "13 terms but only 8 rows" in comparison.unavailable["firth"]
    assert "sound" in comparison["posterior"].verdict
