"""The default prior belongs to the model, not to its spelling."""

import numpy as np
import pandas as pd
import pytest
from conftest import public, simulated
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import bayes_logreg as blr
from bayes_logreg.sklearn import BayesianLogisticRegression


def spelled(seed, rows=60):
    data = simulated(rows, seed)
    x, z, d, year = data.x, data.z, data.d, 2010 + 3 * data.z
    return data.assign(
        year=year, year2=year**2, year3=year**3, d_year=d * year, xz=x * z, xzd=x * z * d,
        centred2=(z - 4) ** 2 / 7, sex=np.where(d, "m", "f"), d12=2 - d, x2=x**2,
        b_x=(data.g == "b") * x, c_x=(data.g == "c") * x, h=np.resize(list("pqqp"), rows),
        site=np.arange(rows) % 5, kind=np.resize([0, 1, 2, 2, 1], rows),
    )  # fmt: skip


SAME_MODELS = [
    ["g + x", "C(g, ref='c') + x", "0 + g + x", "0 + x + C(g, ref='b')", "g + scale(x)"],
    [
        "d * z",
        "sex * year",
        "d12 * z",
        "sex / year",
        "0 + sex + sex:year",
        "d + year + d_year",
        "sex + year + d_year",
        "d + year + I(d * year)",
    ],
    [
        "z + I(z**2)",
        "year + I(year**2)",
        "poly(year, 2)",
        "year2 + year",
        "z + centred2",
        "poly(z, 2) + z",
    ],
    [
        "poly(z, 3)",
        "bs(year, df=3)",
        "year + year2 + year3",
        "0 + bs(z, df=4, include_intercept=True)",
    ],
    ["g * x", "C(g, ref='b') / x", "0 + g / x", "g + x + b_x + c_x"],
    ["g * h", "g / h", "h / g", "0 + g:h", "g:h", "C(g, ref='c') * C(h, ref='q')"],
    ["d * poly(x, 2)", "sex * (x + x2)", "sex / (x + I(x**2))"],
    ["x * z * d", "x * z + x * d + z * d + xzd", "(x + z + xz) * sex"],
    ["z + d:z", "z + I(1 - d):z", "sex:z"],
    ["x", "x + I(2 * x + 1)"],
]
PRIORS = [None, "normal(0, 0.5, autoscale)", "learned", "student_t(4, 0, 1, autoscale)"]


def predictions(terms, data, method="map", outcome="y", **keywords):
    fit = blr.Model(f"{outcome} ~ {terms}", data, **keywords).fit(method)
    return fit.predict(data).filter(regex="probability|lower").to_numpy()


@pytest.mark.parametrize("spellings", SAME_MODELS, ids=lambda spellings: spellings[0])
@settings(max_examples=6)
@given(st.integers(0, 500), st.sampled_from(PRIORS), st.booleans())
def test_spelling_changes_no_prediction(spellings, seed, priors, several):
    keywords = {"outcome": "kind", "family": "multinomial"} if several else {}
    first, *others = (predictions(s, spelled(seed), priors=priors, **keywords) for s in spellings)
    for spelling, other in zip(spellings[1:], others, strict=True):
        np.testing.assert_allclose(other, first, atol=2e-4, err_msg=spelling)


@pytest.mark.parametrize("groups", ["", " + (1 | site)"])
def test_spelling_changes_no_posterior(groups):
    first, second = (
        predictions(terms + groups, spelled(1), "posterior")[:, 0]
        for terms in ("d * z + g", "0 + C(g, ref='c') + sex + year + d_year")
    )
    assert np.abs(first - second).max() < 4.5 * 0.2 * np.sqrt(2 / 2000)


@settings(max_examples=10)
@given(st.integers(0, 500), st.sampled_from(["x", "0 + g + x"]), st.floats(-30, 30))
def test_an_offsets_units_change_no_prediction(seed, terms, shift):
    data = spelled(seed)
    moved = predictions(terms, data.assign(z=data.z + shift), offset="z")
    np.testing.assert_allclose(moved, predictions(terms, data, offset="z"), atol=1e-5)


def ridge(columns, y):
    """The definition, written out: Normal(0, 2.5) on centred standard columns and on the mean."""
    X = np.column_stack([np.ones(len(y)), columns - np.mean(columns, axis=0)])
    found = optimize.minimize(
        lambda b: np.logaddexp(0, (1 - 2 * y) * (X @ b)).sum() + b @ b / 2 / 2.5**2,
        np.zeros(X.shape[1]),
    )
    return blr.sigmoid(X @ found.x)


def test_the_prior_is_the_documented_one():
    data = spelled(3)
    x, d = (data.x - data.x.mean()) / (2 * data.x.std()), data.d - data.d.mean()
    levels = pd.get_dummies(data.g).to_numpy(float)
    levels = (levels - levels.mean(axis=0)) / np.sqrt(2)
    curve = np.linalg.qr(np.vander(data.z, 4, increasing=True))[0][:, 1:] * np.sqrt(59) / 2
    curve[:, 1:] /= np.sqrt(2)
    columns = np.column_stack(
        [x, levels, levels * x.to_numpy()[:, None], d, curve, curve * d.to_numpy()[:, None]]
    )
    found = predictions("g * x + d * bs(z, df=3)", data)[:, 0]
    assert found == pytest.approx(ridge(columns, data.y.to_numpy()), abs=1e-5)


@pytest.mark.parametrize("terms", ["x + x:d", "0 + x + z"])
def test_a_formula_that_leaves_a_term_out_keeps_the_prior_on_the_rest(terms):
    data = spelled(4)
    model = blr.Model(f"y ~ {terms}", data, offset="d")
    X, x_unit, z_unit = model.design().to_numpy(), 2 * data.x.std(), 2 * data.z.std()
    standard = np.array([[x_unit, 0], [0, z_unit]])
    if terms == "x + x:d":
        standard = np.array(
            [[0, x_unit, x_unit * data.d.mean()], [0, 0, data.x.mean()], [0, 0, x_unit]]
        )

    def cost(b):
        eta = X @ b + data.d
        penalty = np.sum((standard @ b) ** 2) + eta.mean() ** 2
        return np.logaddexp(0, (1 - 2 * data.y) * eta).sum() + penalty / 2 / 2.5**2

    expected = optimize.minimize(cost, np.zeros(X.shape[1])).x
    assert model.fit("map").coef.to_numpy() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("term", ["d", "year", "d:year", "g[T.b]", "I(x ** 2)"])
def test_a_prior_in_own_units_is_on_the_coefficient_as_named(term):
    model = blr.Model(
        "y ~ d * year + g + x + I(x**2)", spelled(0), priors={term: blr.Normal(0.003, 1e-6)}
    )
    assert model.fit("map").coef[term] == pytest.approx(0.003, abs=1e-6)
    used = {prior.term: prior.scale for prior in model.data.schema.priors}
    assert (used[term], used["g[T.c]"]) == pytest.approx((1e-6, 2.5))


def test_dummies_made_by_hand_stay_separate():
    data = spelled(0).assign(
        top=lambda f: f.kind == 2, b=lambda f: f.g == "b", c=lambda f: f.g == "c"
    )
    statements = blr.Model("y ~ kind + top + b + c", data).data.schema.joint_prior.statements
    assert [s.term for s in statements] == ["Intercept", "kind", "top", "b", "c"]


def test_a_square_is_found_among_more_columns_than_rows():
    X = np.random.default_rng(0).normal(5, 1, size=(12, 30))
    frame = pd.DataFrame(X).add_prefix("x").assign(y=np.arange(12) % 2)
    np.testing.assert_allclose(
        predictions(".", frame.assign(square=frame.x3**2)),
        predictions(". + I(x3**2)", frame),
        atol=1e-6,
    )


def test_a_scikit_learn_pipeline_of_products_gives_the_formulas_answer():
    data = spelled(2)
    steps = PolynomialFeatures(include_bias=False), StandardScaler()
    pipeline = make_pipeline(*steps, BayesianLogisticRegression("map", priors=None)).fit(
        data[["x", "year"]], data.y
    )
    expected = predictions("poly(x, 2) + poly(z, 2) + x:z", data)[:, 0]
    assert pipeline.predict_proba(data[["x", "year"]])[:, 1] == pytest.approx(expected, abs=1e-5)


def test_a_real_curve_keeps_its_curvature():
    model = blr.Model("type ~ bmi + I(bmi**2)", public("MASS", "Pima.tr"))
    assert model.fit("map").coef.iloc[2] == pytest.approx(model.fit("mle").coef.iloc[2], rel=0.15)


def test_the_output_says_which_priors_were_used():
    text = " ".join(str(blr.Model("y ~ d * year + g + poly(x, 2)", spelled(0))).split())
    for said in (
        "d, on average Normal(0, 2.5)",
        "g, any two levels Normal(0, 2.5)",
        "x, bends",
        "x, trend",
    ):
        assert said in text


def test_a_conflict_with_a_stated_prior_is_said_at_the_top():
    comparison = blr.Model("y ~ x + z", simulated(300), priors={"x": "normal(-1, 0.1)"}).compare(
        "map"
    )
    assert comparison.blocks()[1].startswith("The stated prior for x and the data conflict")
    assert comparison.to_dict()["prior_conflicts"] == ["x"]


@pytest.mark.parametrize(
    ("prior", "shift", "least", "most"),
    [
        (blr.Normal(0.5, 0.3), 0, 0, 3),
        (blr.Normal(0, 5), 0, 0, 3),
        (blr.StudentT(3, 0, 0.2), 0, 0, 3),
        (blr.Normal(-1, 0.2), 2, 190, 200),
    ],
)
def test_rates_of_the_conflict_sentence(prior, shift, least, most):
    random, alarms = np.random.default_rng(0), 0
    for _ in range(200):
        slope = prior.mu + prior.sigma * random.standard_t(getattr(prior, "df", 1e9)) + shift
        x = random.normal(size=60)
        model = blr.Model.from_arrays(x, slope * x + random.logistic(size=60) > 0, priors=prior)
        alarms += bool(model.compare("map").conflicts)
    assert least <= alarms <= most


@pytest.mark.parametrize("method", ["map", "posterior"])
def test_an_empty_cell_is_marked_as_resting_on_the_prior(method, tmp_path):
    data = spelled(0).query("not (g == 'c' and sex == 'm')")
    fit = blr.Model("y ~ sex * g", data).fit(method)
    blr.save(fit, tmp_path / "fit.nc")
    for each in (fit, blr.load(tmp_path / "fit.nc")):
        notes = each.predict({"sex": ["m", "m", "f"], "g": ["c", "b", "c"]}).note
        assert notes.str.contains("prior").tolist() == [True, False, False]
        assert each.risk_contrast("sex", data=data).note.astype(bool).tolist() == [
            False,
            True,
            True,
            True,
        ]
        assert each.odds_ratios().query("note != ''").index.tolist() == ["sex[T.m]:g[T.c]"]
