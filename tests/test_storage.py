import json
import re
import subprocess
import sys
from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import rare_exposure, simulated

import bayes_logreg as blr
from bayes_logreg.reporting.priors import prior_name

FIXTURES = Path(__file__).parent / "fixtures" / "version_1"
DATA = rare_exposure(90).assign(site=np.arange(90) % 6)
RICH = "y ~ poly(x, 2) + cr(z, df=3) + C(g, ref='b') + e"
CASES = [
    *[(RICH, method, {"offset": "log(z)"}) for method in ("mle", "firth", "map", "posterior")],
    ("g ~ scale(x)", "posterior", {"family": "multinomial"}),
    ("y ~ bs(x, df=4) + (1 | site)", "posterior", {}),
    ("y ~ x + z", "map", {"priors": "learned"}),
    ("g ~ x + e", "mle", {"family": "ordinal", "order": "c,a,b"}),
    ("y ~ x + (x | site)", "posterior", {}),
]


@pytest.mark.parametrize("include_data", [False, True])
@pytest.mark.parametrize(("formula", "method", "keywords"), CASES)
def test_a_loaded_fit_is_identical(formula, method, keywords, include_data, tmp_path):
    fit = blr.Model(formula, DATA, **keywords).fit(method)
    blr.save(fit, tmp_path / "fit.nc", include_data=include_data)
    loaded = blr.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict(DATA), fit.predict(DATA), check_exact=True)
    pd.testing.assert_frame_equal(loaded.odds_ratios(), fit.odds_ratios(), check_exact=True)
    assert str(loaded) == str(fit)
    assert loaded.log_likelihood == fit.log_likelihood
    if method != "mle":
        effect = loaded.risk_contrast("x", 0, 1, data=None if include_data else DATA)
        same = slice(None if include_data or method != "firth" else "se")  # a profile needs rows
        expected = fit.risk_contrast("x", 0, 1).loc[:, same]
        pd.testing.assert_frame_equal(effect.loc[:, same], expected, check_names=False)
    if method in ("mle", "firth"):
        pd.testing.assert_frame_equal(loaded.tests(), fit.tests())


def test_a_new_process_predicts_the_same_without_pymc(students, tmp_path):
    fit = students.fit()
    blr.save(fit, tmp_path / "fit.nc")
    code = (
        "import sys, bayes_logreg as blr; print(blr.load(sys.argv[1]).predict({'hours': "
        "5}).probability[0]);"
        "assert not {'pymc', 'pytensor', 'nutpie', 'matplotlib'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "fit.nc"])
    assert float(printed) == fit.predict({"hours": 5}).probability[0]
    assert az.summary(az.from_netcdf(tmp_path / "fit.nc")).index.tolist() == [
        "coef[Intercept]",
        "coef[hours]",
    ]


def test_no_rows_are_saved_unless_asked(tmp_path):
    def largest_array(**keywords):
        blr.save(
            blr.Model("y ~ x + z", simulated(5000)).fit("map"), tmp_path / "fit.nc", **keywords
        )
        with xr.open_datatree(tmp_path / "fit.nc") as tree:
            return max(array.size for node in tree.subtree for array in node.data_vars.values())

    assert largest_array() == 9
    with pytest.raises(blr.Unavailable, match="saved without"):
        blr.load(tmp_path / "fit.nc").risk_contrast("x", 0, 1)
    assert largest_array(include_data=True) >= 5000


def test_a_limit_made_of_rows_is_saved_only_when_asked(tmp_path):
    X = np.random.default_rng(0).normal(size=(30, 3))
    fit = blr.Model.from_arrays(X, X.sum(axis=1) > 0).fit("mle")
    with pytest.raises(blr.InputError, match="include_data"):
        blr.save(fit, tmp_path / "fit.nc")
    blr.save(fit, tmp_path / "fit.nc", include_data=True)
    pd.testing.assert_frame_equal(blr.load(tmp_path / "fit.nc").predict(-X), fit.predict(-X))


@pytest.mark.parametrize("name", ["posterior", "mle", "groups"])
def test_version_1_files_still_open(name):
    expected = json.loads((FIXTURES / "first.json").read_text())
    fit = blr.load(FIXTURES / f"first_{name}.nc")
    assert fit.predict(expected["rows"]).probability.tolist() == pytest.approx(
        expected[name]["probability"]
    )
    assert fit.summary().lower.tolist() == pytest.approx(expected[name]["lower"])
    assert "rows used" in str(fit)


RELEASED = json.loads((FIXTURES / "expected.json").read_text())


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize("name", RELEASED)
def test_every_kind_of_version_1_fit_gives_what_it_gave(name, again, tmp_path):
    def same(got, wanted):
        np.testing.assert_allclose(np.asarray(got, dtype=float), wanted, rtol=1e-9, atol=1e-12)

    fit, expected = blr.load(FIXTURES / f"{name}.nc"), RELEASED[name]
    if again:
        blr.save(fit, tmp_path / "again.nc", include_data=fit.data is not None)
        fit = blr.load(tmp_path / "again.nc")
    predictions = fit.predict(pd.read_csv(FIXTURES / "rows.csv").iloc[4:9])
    assert list(fit.coef.index) == expected["terms"]
    assert fit.summary().columns.name == expected["intervals"]
    same(fit.summary().iloc[:, :4], expected["summary"])
    same(predictions.filter(regex="probability|lower|upper"), expected["predictions"])
    used = {prior.term: prior_name(prior) for prior in fit.schema.priors}
    assert (used, list(fit.notes)) == (expected["priors"], expected["notes"])
    if "at 0.8" in expected:
        same(fit.summary(0.8).lower, expected["at 0.8"])
    if "risks" in expected:
        same(fit.risk_contrast("x", 0, 1).estimate, expected["risks"])


@pytest.fixture
def saved(students, tmp_path):
    blr.save(students.fit("map"), tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_damaged_foreign_and_newer_files_are_refused(saved, tmp_path):
    def refuses(message):
        with pytest.raises(blr.InputError, match=message):
            blr.load(saved)

    whole = saved.read_bytes()
    for content in (
        whole[: len(whole) // 2],
        b"",
        b"a,b\n1,2\n",
        whole.replace(b"hours", b"years"),
    ):
        saved.write_bytes(content)
        refuses("damaged")
    saved.write_bytes(whole)
    with h5py.File(saved, "r+") as file:
        file.attrs["format_version"] = 3
    refuses("newer format version 3")
    xr.Dataset({"a": 1}).to_netcdf(saved, engine="h5netcdf")
    refuses("not a saved fit")


def test_a_formula_in_a_file_meets_the_allow_list(tmp_path):
    fit = blr.Model("y ~ x", DATA).fit("map")
    fit.schema.encoder.text = f"y ~ open('{tmp_path / 'made'}', 'w')"
    blr.save(fit, tmp_path / "fit.nc")
    with pytest.raises(blr.InputError, match="cannot call open"):
        blr.load(tmp_path / "fit.nc")
    assert not (tmp_path / "made").exists()


def test_a_failed_write_leaves_the_old_file(students, saved, monkeypatch):
    def full_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(blr.InputError, match="No space left"):
        blr.save(students.fit("firth"), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_saving_never_overwrites_the_data(csv):
    path = csv(DATA)
    with pytest.raises(blr.InputError, match="overwrite the input"):
        blr.save(blr.Model("y ~ x", path).fit("map"), path)


def test_the_file_can_be_read_without_this_package(tmp_path):
    fit = blr.Model("y ~ x * g", DATA).fit("firth")
    blr.save(fit, tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as tree:
        summary, description = tree["summary"].load(), tree.attrs["description"]
    assert summary["coef"].to_series().to_dict() == fit.coef.to_dict()
    assert summary["upper"].sel(level=0.95, term="x") == fit.summary().upper["x"]
    assert np.array_equal(summary["covariance"], fit.covariance)
    assert json.loads(description, parse_constant=pytest.fail)["formula"]["text"] == "y ~ x * g"
    assert not re.search(r"Estimate|Schema|Encoder|Normal|Problem", description)


@pytest.mark.parametrize("method", ["mle", "firth"])
def test_a_fit_saved_with_its_rows_profiles_at_a_new_level(method, tmp_path):
    fit = blr.Model("y ~ x + e", DATA).fit(method)
    blr.save(fit, tmp_path / "fit.nc", include_data=True)
    pd.testing.assert_frame_equal(blr.load(tmp_path / "fit.nc").summary(0.99), fit.summary(0.99))


@pytest.mark.parametrize(
    "labels", [[f"Patient-{k}7351" for k in range(6)], list(range(87351, 87357))]
)
def test_groups_are_saved_as_digests_and_still_predict(labels, tmp_path):
    data = DATA.assign(site=np.take(labels, DATA.site))
    fit = blr.Model("y ~ x + (1 | site)", data).fit()
    blr.save(fit, tmp_path / "fit.nc")
    loaded = blr.load(tmp_path / "fit.nc")
    assert not any(str(label).encode() in (tmp_path / "fit.nc").read_bytes() for label in labels)
    assert not set(loaded.group_effects().index.get_level_values("group")) & set(map(str, labels))
    pd.testing.assert_frame_equal(loaded.predict(data), fit.predict(data))
    at = {"site": labels[2]}
    pd.testing.assert_series_equal(loaded.crossing("x", at=at), fit.crossing("x", at=at))


def test_no_zeroed_stretch_of_a_file_hangs_or_misleads(saved):
    code = """
import pathlib, sys, bayes_logreg as blr
scratch, refused = pathlib.Path(sys.argv[1]), 0
for whole in [pathlib.Path(name).read_bytes() for name in sys.argv[1:]]:
    scratch.write_bytes(whole)
    expected = blr.load(scratch).coef
    for start in range(0, len(whole), 512):
        scratch.write_bytes((whole[:start] + bytes(512) + whole[start + 512 :])[: len(whole)])
        try:
            assert blr.load(scratch).coef.equals(expected)
        except blr.InputError:
            refused += 1
print(refused)
"""
    files = [saved, FIXTURES / "labelled.nc", FIXTURES / "learned_draws.nc"]
    assert int(subprocess.check_output([sys.executable, "-c", code, *files], timeout=200)) > 50
