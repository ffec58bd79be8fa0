from contextlib import suppress

import formulaic
import numpy as np
import pandas as pd
import pytest
from conftest import simulated
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_logreg as blr
from bayes_logreg.design.stated_priors import parse_prior

DATA = simulated().assign(h=lambda f: np.where(f.z > 5, "hi", "lo"))


def design(model):
    scaling = model.data.schema.scaling
    return model.data.problem.design * scaling.scale + scaling.centre


@pytest.mark.parametrize(
    "terms",
    [
        "1", "x + g", "0 + g + x", "x - 1", "g * h", "g:h", "0 + g:h", "x:g", "x * g",
        "g / x", "g + g:h:x",
        "(x + z + g)**2", "g * h * C(d)", "C(g, Treatment('b'))", "C(g, contr.treatment(base='c'))",
        "C(g, levels=['c', 'a', 'b'])", "log(z) + np.sqrt(z)", "center(x):scale(z)",
        "I(scale(z)**2)",
        "poly(x, 3) * h", "poly(x, 2, raw=True)", "bs(z, df=5)", "bs(z, knots=[3, 6], degree=2)",
        "cr(z, df=3, constraints='center')", "I(x > 0) + {x * z}", "C(d):x",
    ],
)  # fmt: skip
def test_names_and_values_equal_formulaic(terms):
    expected = formulaic.model_matrix(terms, DATA)
    model = blr.Model(f"y ~ {terms}", DATA)
    assert model.data.schema.columns == list(expected.columns)
    assert design(model) == pytest.approx(expected.to_numpy(float))


def test_dot_leaves_out_columns_with_other_jobs():
    data = DATA.assign(n=2, **{"Unnamed: 0": range(80)})
    assert blr.Model("y ~ . - Z - h", data, trials="n").data.schema.columns == [
        "Intercept",
        "x",
        "g[T.b]",
        "g[T.c]",
        "d",
    ]


@pytest.mark.parametrize(
    "name", ["dose_µg", "나이", "pass", "class", "Sepal.Length", "उम्र", "C", "log", "v1", "2nd"]
)
def test_any_name_works_bare_and_inside_a_function(name):
    data = DATA.rename(columns={"z": name, "y": "décès"})
    model = blr.Model(f"décès ~ {name} + center(log({name}))", data)
    assert model.data.schema.columns[1] == name
    assert design(model) == pytest.approx(design(blr.Model("y ~ z + center(log(z))", DATA)))


def test_backticks_allow_anything_else():
    data = DATA.rename(columns={"z": "âge (ans) | ~"})
    model = blr.Model("y ~ `âge (ans) | ~` + log(Q('âge (ans) | ~'))", data)
    assert model.data.schema.columns[1:] == ["âge (ans) | ~", "log(`âge (ans) | ~`)"]


def test_an_expression_can_be_the_outcome():
    assert blr.Model("I(z > 5) ~ x", DATA).data.problem.counts[1].tolist() == (DATA.z > 5).tolist()


def test_integer_products_do_not_overflow():
    data = DATA.assign(a=(DATA.z * 1e10).astype("int64"))
    assert design(blr.Model("y ~ I(a * a)", data))[:, 1] == pytest.approx(data.a.astype(float) ** 2)


def test_rows_are_dropped_before_transforms_even_with_a_repeated_index():
    data = DATA.assign(x=DATA.x.mask(DATA.index == 4)).set_axis([0] * 80)
    assert design(blr.Model("y ~ center(x)", data))[:, 1].mean() == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ z**3", r"I\(z\*\*3\)"),
        ("y ~ I(x^2)", r"I\(x\*\*2\)"),
        ("y ~ log(x)", "undefined in the row with index 1;"),
        ("y ~ center(log(d))", "infinite in the row with index"),
        ("y ~ xx", "did you mean 'x'"),
        ("y ~ log(g)", "needs numbers"),
        ("y ~ C(g, ref='q')", "no level 'q'"),
        ("y ~ x + y", "both sides"),
        ("y ~ x + Y", "same column"),
        ("y ~ I(d & z == 1)", "Bracket each"),
        ("y x", "needs an outcome"),
        ("y ~ x +", "Cannot read"),
        ("y ~ 0", "no terms"),
        ("y ~ x:offset(z)", "a term of its own"),
        ("y ~ C(g, Sum)", "unsupported"),
        ("y ~ C(g, contr.sum)", "unsupported"),
        ("y ~ C(g, Helmert())", "unsupported"),
        ("y ~ bs(z, knots=[3, 60])", "knots must lie between"),
        ("cbind(y, d, z) ~ x", r"cbind\(successes, failures\)"),
        ("y / d ~ x", "trials="),
        ("y ~ poly(d, 2)", "distinct values"),
        ("y ~ poly(x, 10**9)", "at most 50"),
        ("y ~ bs(x, 10**9)", "at most 50"),
        ("y ~ I(x * 9**9**9**9)", "infinite"),
        ("y ~ (x + z + g + d + h)**8", "more than 2,000 terms"),
        ("y ~ C(x):C(z)", "limit is 2,000"),
        ("y ~ " + "(" * 50 + "x" + ")" * 50, "nest"),
        ("y ~ " + "x + " * 20_000 + "x", "characters"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_are_explained(formula, message):
    with pytest.raises(blr.InputError, match=message):
        blr.Model(formula, DATA)


@pytest.mark.parametrize(
    "term",
    [
        "open('{}', 'w')",
        "I(x.to_csv('{}'))",
        "np.save('{}', x)",
        "I(__import__('os').mkdir('{}'))",
        "I((lambda: open('{}', 'w'))())",
        "I([open('{}', 'w') for x in x])",
        "log(x, out=open('{}', 'w'))",
    ],
)
def test_a_formula_runs_no_code(term, tmp_path):
    with pytest.raises(blr.InputError):
        blr.Model("y ~ " + term.format(tmp_path / "made"), DATA)
    assert not list(tmp_path.iterdir())


def test_a_long_formula_and_an_oversized_design():
    frame = pd.DataFrame(np.eye(3, 1900), columns=[f"c{j}" for j in range(1900)]).assign(
        y=[0, 1, 0]
    )
    assert (
        len(blr.Model("y ~ " + " + ".join(frame.columns[:-1]), frame).data.schema.columns) == 1901
    )
    with pytest.raises(blr.InputError, match="500,000,000 cells"):
        blr.Model.from_arrays(np.broadcast_to(0.0, (10**6, 600)), np.zeros(10**6))


PIECES = [
    *"xzgd.0129+-*:/^|~(){}[],`'= ",
    "**",
    "(1|g)",
    "C(",
    "I(",
    "log(",
    "poly(",
    "bs(",
    "cr(",
    "scale(",
    "df=",
    "in",
    "é",
    "None",
]


@settings(max_examples=600)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join) | st.text(max_size=12))
def test_the_formula_parser_raises_only_our_error(text):
    with suppress(blr.InputError):
        assert blr.Model(f"y ~ {text}", DATA).data.schema.columns


arguments = st.sampled_from(
    [
        "x",
        "g",
        "0",
        "2",
        "-1",
        "2.5",
        "'a'",
        "[1, 2]",
        "[]",
        "None",
        "True",
        "df=3",
        "df=x",
        "knots=2",
        "raw=1",
        "poly(x, 2)",
        "C(g)",
    ]
)


@settings(max_examples=400)
@given(
    st.sampled_from(
        ["C", "I", "log", "poly", "bs", "ns", "cr", "cc", "scale", "center", "Treatment"]
    ),
    st.lists(arguments, max_size=3),
)
def test_any_arguments_raise_only_our_error(function, given):
    with suppress(blr.InputError):
        assert np.isfinite(design(blr.Model(f"y ~ {function}({', '.join(given)})", DATA))).all()


PRIOR_PIECES = [
    *"()=,/019.-% x",
    "normal",
    "t",
    "or",
    "flat",
    "learned",
    "autoscale",
    "inf",
    "nan",
    "e999",
    " between ",
    " and ",
    "sigma",
]


@settings(max_examples=600)
@given(st.lists(st.sampled_from(PRIOR_PIECES), max_size=9).map("".join) | st.text(max_size=12))
def test_the_prior_parser_raises_only_our_error(text):
    with suppress(blr.InputError):
        assert blr.Model("y ~ x", DATA, priors=text).data.schema.priors


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Normal(0, 1)", blr.Normal(0, 1)),
        ("normal(sigma=2, autoscale=True)", blr.Normal(0, 2, autoscale=True)),
        ("cauchy(0,2.5)", blr.StudentT(1, 0, 2.5)),
        ("student_t(3, 0, 1)", blr.StudentT(3, 0, 1)),
        ("FLAT", blr.Flat()),
        ("or(1/4, 4)", blr.Normal.from_odds_ratios(0.25, 4)),
        ("95% between 1/4 and 4", blr.Normal.from_odds_ratios(0.25, 4)),
    ],
)
def test_priors_from_text(text, expected):
    assert parse_prior(text) == expected


def test_an_odds_ratio_range_sets_the_spread():
    prior = blr.Normal.from_odds_ratios(0.5, 8)
    assert (prior.mu, prior.sigma) == pytest.approx((np.log(2), np.log(4) / 1.959964))


def test_the_most_specific_prior_wins_and_a_factor_covers_its_levels():
    priors = [
        "normal(0,3)",
        "g=normal(0,1)",
        "C(g)[T.c]=normal(0,sigma=2)",
        "bs(z, df=3)=normal(0,4)",
        "x=normal(0,1,autoscale)",
    ]
    used = blr.Model("y ~ C(g) + d + bs(z, df=3) + x", DATA, priors=priors).data.schema.priors
    assert [prior.scale for prior in used] == pytest.approx(
        [2.5, 1, 2, 3, 4, 4, 4, 0.5 / DATA.x.std()]
    )


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"Intercep": "flat"}, "did you mean 'Intercept'"),
        ("normal(0,-1)", "positive"),
        ("normal(1)", "Cannot read"),
        ("student_t(3, 2.5)", "Cannot read"),
        ("normal(0, 1 5)", "Cannot read"),
        (["X=flat", "x=normal(0,1)"], "Two priors"),
        ("laplace(0,1)", "Cannot read"),
        (3, "not a prior"),
        ("exponential(1)", "group's SD"),
    ],
)
def test_bad_priors_are_explained(priors, message):
    with pytest.raises(blr.InputError, match=message):
        blr.Model("y ~ x", DATA, priors=priors)


def test_an_option_may_be_true_as_r_spells_it():
    designs = [
        blr.Model(f"y ~ poly(x, 2, raw={x})", simulated()).design() for x in ("TRUE", "True")
    ]
    assert designs[0].equals(designs[1])
