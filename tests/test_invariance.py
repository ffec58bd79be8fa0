import numpy as np
import pandas as pd
import pytest
from conftest import POINT_METHODS, simulated
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_logreg as blr

seeds, methods = st.integers(0, 500), st.sampled_from(POINT_METHODS)
quick = settings(max_examples=15)


def table(formula, data, method, **keywords):
    return blr.Model(formula, data, **keywords).fit(method).summary().to_numpy()


def same(a, b):
    np.testing.assert_allclose(a, b, rtol=1e-4, atol=2e-4)


@quick
@given(seeds, methods)
def test_row_order_changes_nothing(seed, method):
    data = simulated(40, seed)
    same(
        table("y ~ x + g", data, method),
        table("y ~ x + g", data.sample(frac=1, random_state=seed), method),
    )


@quick
@given(seeds, methods, st.integers(-9, 9), st.sampled_from([0, 7, -1e5]))
def test_units_and_origin_change_no_prediction(seed, method, power, origin):
    data = simulated(50, seed)
    moved = data.assign(x=(data.x + origin) * 10.0**power)
    before, after = (blr.Model("y ~ x + z", d).fit(method) for d in (data, moved))
    same(before.predict(data).iloc[:, :3], after.predict(moved).iloc[:, :3])
    same(before.summary().loc["x"], after.summary().loc["x"] * 10.0**power)


@quick
@given(seeds, methods)
def test_swapping_the_event_changes_signs(seed, method):
    data = simulated(50, seed)
    swapped = table("y ~ x + d", data, method, event=0)[:, [0, 1, 3, 2]] * [-1, 1, -1, -1]
    same(table("y ~ x + d", data, method), swapped)


@quick
@given(seeds, methods, st.sampled_from(["x + d", "scale(x) + d", "poly(x, 2)", "bs(x, df=3)"]))
def test_grouping_rows_changes_nothing(seed, method, terms):
    data = simulated(200, seed).assign(x=lambda f: f.x.clip(-2, 2).round())
    counted = data.groupby(["x", "d"], as_index=False).agg(y=("y", "sum"), n=("y", "size"))
    weighted = data.groupby(["x", "d", "y"], as_index=False).size()
    expected = blr.Model(f"y ~ {terms}", data).fit(method).summary().iloc[:, :2]
    same(expected, blr.Model(f"y ~ {terms}", counted, trials="n").fit(method).summary().iloc[:, :2])
    same(
        expected,
        blr.Model(f"y ~ {terms}", weighted, weights="size").fit(method).summary().iloc[:, :2],
    )


def test_posterior_is_the_same_for_grouped_rows_in_other_units():
    data = simulated(200).assign(x=lambda f: f.x.round())
    counted = data.groupby("x", as_index=False).agg(y=("y", "sum"), n=("y", "size"))
    a = blr.Model("y ~ x", data).fit().summary().loc["x"]
    b = (
        blr.Model("y ~ x", counted.assign(x=counted.x * 1e18 + 5e19), trials="n")
        .fit()
        .summary()
        .loc["x"]
    )
    assert abs(a.estimate - 1e18 * b.estimate) < 4 * np.hypot(a.mcse_mean, 1e18 * b.mcse_mean)
    assert b.mcse_mean * 1e18 == pytest.approx(a.mcse_mean, rel=0.5)


def test_arrays_and_a_formula_agree():
    data = simulated()
    expected = table("y ~ x + z + d", data, "map")
    for X in (data[["x", "z", "d"]], data[["x", "z", "d"]].to_numpy().tolist()):
        same(expected, blr.Model.from_arrays(X, data.y).fit("map").summary())


def test_arrays_with_gaps_and_text_labels_are_read_like_a_table():
    data = simulated()
    X = data[["x", "z"]].to_numpy(copy=True)
    X[3, 0] = np.nan
    model = blr.Model.from_arrays(X, np.where(data.y, "dead", "alive"), event="dead")
    assert model.data.schema.rows.dropped == {"missing x0": 1}
    same(model.fit("map").summary(), table("y ~ x + z", data.drop(index=3), "map"))


def test_frames_are_not_modified_and_later_edits_do_not_reach_the_model():
    data = simulated().assign(g=lambda f: " " + f.g)
    original = data.copy()
    fit = blr.Model("y ~ x + g + d", data, offset=np.zeros(80)).fit("map")
    before = fit.risk_contrast("d")
    pd.testing.assert_frame_equal(data, original)
    data.loc[:, "x"] = 0.0
    pd.testing.assert_frame_equal(fit.risk_contrast("d"), before)


def test_arrays_are_paired_by_position_and_frames_by_index():
    data = simulated().sort_values("z")
    expected = table("y ~ x", data, "mle", offset="z")
    same(
        expected,
        blr.Model.from_arrays(data[["x"]].to_numpy(), data.y, offset=data.z).fit("mle").summary(),
    )
    same(expected, table("y ~ x", data, "mle", offset=data.z.sort_index()))


def test_masks_and_numbered_columns_are_respected():
    data = simulated()
    X = pd.DataFrame(data[["x", "z"]].to_numpy())
    fit = blr.Model.from_arrays(X, data.y).fit("map")
    assert fit.predict(X[[1, 0]]).equals(fit.predict(X))
    masked = blr.Model.from_arrays(np.ma.masked_greater(X.to_numpy(), 8), data.y)
    assert masked.data.schema.rows.used == (data.z <= 8).sum()
