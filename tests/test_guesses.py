"""What someone used to another library will try first."""

import os
import pickle
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import public, simulated

import bayes_logreg as blr
from bayes_logreg.results.guesses import OURS


@pytest.mark.parametrize(("theirs", "ours"), OURS.items())
def test_another_librarys_name_leads_to_one_that_works(theirs, ours):
    new = simulated()
    fit = blr.Model("y ~ x + d", new).fit(sampler="independence")
    for name in theirs.split():
        with pytest.raises(AttributeError) as caught:
            getattr(fit, name)
        assert ours in str(caught.value)
    assert eval(ours, {"fit": fit, "new": new, "predictor": "d"}) is not None


def test_any_other_name_gets_pythons_own_error(students):
    fit = students.fit("map")
    with pytest.raises(AttributeError, match="'Fit' object has no attribute 'sumary'"):
        _ = fit.sumary
    assert pickle.loads(pickle.dumps(fit)).coef.equals(fit.coef)


@pytest.mark.parametrize(
    ("formula", "keywords"),
    [
        ("y ~ ns(x, df=2) + g * d + offset(log(z))", {}),
        ("y ~ x + C(d)", {"weights": "d + 1"}),
        ("g ~ x", {"family": "multinomial"}),
        ("g ~ x", {"family": "ordinal", "order": "a,b,c"}),
        ("y ~ x + strata(g)", {}),
        ("y ~ 1", {}),
    ],
)
def test_predict_with_no_rows_predicts_those_that_were_fitted(formula, keywords):
    data = simulated().set_axis([f"patient {i}" for i in range(80)])
    data.loc["patient 3", ["y", "x"]] = None
    fit = blr.Model(formula, data, **keywords).fit("map")
    pd.testing.assert_frame_equal(fit.predict(), fit.predict(data.dropna()))


def test_the_fitted_rows_of_files_arrays_and_saved_fits(csv, tmp_path):
    data = simulated()
    X, offset = data[["x", "z"]].to_numpy(), data.d.to_numpy()
    fit = blr.Model.from_arrays(X, data.y).fit("mle")
    pd.testing.assert_frame_equal(fit.predict(), fit.predict(X))
    fit = blr.Model.from_arrays(X, data.y, offset=offset).fit("mle")
    expected = blr.sigmoid(fit.coef.iloc[0] + X @ fit.coef.iloc[1:] + offset)
    assert fit.predict().probability.to_numpy() == pytest.approx(expected)

    data.loc[3, "x"] = None
    fit = blr.Model("y ~ x + g", path := csv(data)).fit("mle")
    pd.testing.assert_frame_equal(fit.predict(), fit.predict(path).drop(3))
    blr.save(fit, tmp_path / "rows.nc", include_data=True)
    pd.testing.assert_frame_equal(blr.load(tmp_path / "rows.nc").predict(), fit.predict())
    blr.save(fit, tmp_path / "bare.nc")
    with pytest.raises(blr.Unavailable, match="saved without"):
        blr.load(tmp_path / "bare.nc").predict()


def test_an_imputed_row_is_not_predicted_from_one_imputation():
    pima = public("MASS", "Pima.tr2")
    fit = blr.Model("type ~ glu + skin", pima, impute=3).fit("map")
    pd.testing.assert_frame_equal(fit.predict(), fit.predict(pima))
    assert np.array_equal(fit.predict().probability.isna(), pima.skin.isna())


def test_a_comparison_holds_the_methods_that_were_fitted():
    comparison = blr.Model("g ~ x", simulated(), family="multinomial").compare("mle,firth,map")
    assert list(comparison) == ["mle", "map"]
    assert len(comparison) == 2
    assert "map" in comparison
    assert "firth" not in comparison


@pytest.mark.skipif(os.name == "nt", reason="a shell script")
@pytest.mark.parametrize(
    ("typed", "passed_on"),
    [
        ([], ["bayes_logreg.compare"]),
        (["a.csv", "y ~ x"], ["bayes_logreg.compare", "a.csv", "y ~ x"]),
        (["predict", "fit.nc", "a.csv"], ["bayes_logreg", "predict", "fit.nc", "a.csv"]),
        (["compare", "--json"], ["bayes_logreg", "compare", "--json"]),
    ],
)
def test_run_picks_the_command(typed, passed_on, tmp_path):
    shutil.copy(Path(__file__).parents[1] / "run", tmp_path)
    for name, body in {".ci/setup": "", ".venv/bin/python": 'printf "%s\\n" "$@"'}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    done = subprocess.run([tmp_path / "run", *typed], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["-m", *passed_on]
