import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import BIRTHWT, public, rare_exposure, simulated
from joblib import parallel_config
from scipy.special import expit, logit
from sklearn import metrics

import bayes_logreg as blr
from bayes_logreg.design.options import Options
from bayes_logreg.design.resampling import relearn, resample, units
from bayes_logreg.estimators.methods import Sampling, estimate

TRAIN, NEW = simulated(150), simulated(200, seed=1)


@pytest.fixture(scope="module")
def fit():
    return blr.Model("y ~ x + g", TRAIN).fit("map")


@pytest.fixture(scope="module")
def pima():
    model = blr.Model("type ~ glu + bmi + ped + age", public("MASS", "Pima.tr"))
    return model.fit("mle").validate(public("MASS", "Pima.te"))


def test_scores_on_new_rows_match_rms_val_prob(pima):
    found = pima.scores["estimate"].drop("log_loss").tolist()
    assert found == pytest.approx([0.85847698, 0.14172488, 0.95013482, -0.08553161], abs=1e-6)


def test_the_calibration_curve_matches_lowess_in_r(pima):
    curve = pima.calibration
    found = np.interp([0.1, 0.3, 0.5, 0.8], curve.predicted, curve.observed)
    assert found == pytest.approx([0.080477, 0.329644, 0.519948, 0.763594], abs=0.003)


def test_scores_intervals_and_net_benefit_match_their_definitions(fit):
    risk, y = fit.predict(NEW).probability.to_numpy(), NEW.y.to_numpy()
    found = fit.validate(NEW)
    assert found.scores.estimate["log_loss"] == pytest.approx(metrics.log_loss(y, risk))
    wins = np.heaviside(risk[y == 1, None] - risk[y == 0], 0.5)
    area = wins.mean()
    se = np.sqrt(sum(side.var(ddof=1) / len(side) for side in (wins.mean(0), wins.mean(1))))
    delong = expit(logit(area) + np.array([0, -1.96, 1.96]) * se / (area * (1 - area)))
    assert found.scores.loc["auc"].tolist() == pytest.approx(delong, abs=0.001)
    line = sm.Logit(y, sm.add_constant(logit(risk))).fit(disp=0, cov_type="HC0")
    assert found.scores.iloc[[4, 3], 1:].to_numpy() == pytest.approx(line.conf_int(), abs=0.015)
    benefit = found.net_benefit.set_index("threshold").loc[0.2]
    assert benefit.model == pytest.approx(np.mean((risk >= 0.2) * (y - (1 - y) / 4)))
    assert benefit.treat_all == pytest.approx(np.mean(y - (1 - y) / 4))


def test_intervals_on_new_rows_cover(fit):
    truth, repeats = fit.validate(simulated(100_000, 1)).scores.estimate, 150
    found = [fit.validate(simulated(100, seed)).scores for seed in range(2, 2 + repeats)]
    covered = np.mean([(s.lower < truth) & (truth < s.upper) for s in found], axis=0)
    assert covered.min() > 0.95 - 3 * np.sqrt(0.95 * 0.05 / repeats)


def test_a_saved_fit_arrays_and_other_spellings_validate_alike(fit, tmp_path, csv):
    expected = fit.validate(NEW).scores
    blr.save(fit, tmp_path / "fit.nc")
    words = csv(NEW.assign(y=np.where(NEW.y, "Yes", "No")))
    pd.testing.assert_frame_equal(blr.load(tmp_path / "fit.nc").validate(words).scores, expected)
    pd.testing.assert_frame_equal(fit.validate(NEW[["x", "g"]], NEW.y == 1).scores, expected)


def test_counts_validate_as_the_rows_that_they_stand_for():
    def counted(frame):
        return frame.groupby(["g", "d"]).y.agg(y="sum", n="size").reset_index()

    def weighted(frame):
        return frame.groupby(["g", "d", "y"]).size().reset_index(name="w")

    expected = blr.Model("y ~ g + d", TRAIN).fit("mle").validate(NEW).scores
    for shape, keywords in [(counted, {"trials": "n"}), (weighted, {"weights": "w"})]:
        model = blr.Model("y ~ g + d", shape(TRAIN), **keywords)
        pd.testing.assert_frame_equal(model.fit("mle").validate(shape(NEW)).scores, expected)
        assert model.validate("mle", repeats=20).stability.move.mean() < 0.1


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (NEW.assign(y=1), "No new row has y = '0'"),
        (NEW.assign(g="q"), "g is 'q' in the row with index 0"),
        (NEW.assign(y=2 * NEW.y), "y is '2'"),
        (NEW.drop(columns="y"), "no column 'y'"),
        (NEW.assign(x=np.nan), "No new row has both"),
    ],
)
def test_unusable_new_rows_get_a_clear_error(fit, new, message):
    with pytest.raises(blr.InputError, match=message):
        fit.validate(new)


def test_incomplete_rows_are_counted_and_a_perfect_auc_has_an_interval(students):
    new = pd.DataFrame({"hours": [1, 2, 12, 13, None, 5], "passed": [0, 0, 1, 1, 1, None]})
    found = students.fit("map").validate(new)
    assert found.scores.loc["auc"].tolist() == pytest.approx([1, 0.025**0.5, 1])
    assert "missing value: 2 rows" in " ".join(repr(found).split())
    assert json.dumps(found.to_dict(), allow_nan=False)


def test_the_bootstrap_matches_rms_validate():
    """rms 8.1 with 2,000 resamples; the AUC is (1 + Dxy) / 2."""
    rms = [
        [0.7026, 0.6252, 0.7764],
        [0.1998, 0.1674, 0.2376],
        [0.7623, 0.3904, 1.1994],
        [-0.1572, -0.5962, 0.3371],
    ]
    found = blr.Model(BIRTHWT, public("MASS", "birthwt")).validate("mle", repeats=400)
    sd = np.diff(np.array(rms)[:, 1:]) / 3.92
    errors = (found.scores.drop("log_loss").to_numpy() - rms) / sd * np.sqrt(400)
    assert (np.abs(errors[:, 0]) < 4).all()
    # Ours reach further on the gloomy side. A limit also has the Monte Carlo error of an SD.
    assert (np.abs(errors[range(4), [2, 1, 2, 2]]) < 4 * 2.5).all()
    assert (errors[range(4), [1, 2, 1, 1]] * [1, -1, 1, 1] < 4 * 2.5).all()
    assert found.apparent["auc"] == pytest.approx((1 + 0.492177) / 2, abs=1e-6)


def test_one_weak_predictor_has_a_steady_calibration_slope():
    """A refit's slope on the original rows is b / b*, which has no mean."""
    model = blr.Model("low ~ smoke", public("MASS", "birthwt"))
    slopes = [model.validate("mle", repeats=60, seed=s).scores.iloc[3, 0] for s in range(3)]
    assert slopes == pytest.approx([1.1] * 3, abs=0.3)


def test_noise_learned_by_heart_is_not_called_a_good_model():
    random = np.random.default_rng(0)
    model = blr.Model.from_arrays(random.normal(size=(50, 60)), np.arange(50) % 2)
    found = model.validate("map", repeats=30)
    assert found.apparent["auc"] > 0.99
    assert found.resamples.out_of_bag
    assert found.scores.lower["auc"] < 0.5 < found.scores.upper["auc"]


def test_infinite_mles_are_counted():
    frame = rare_exposure(80, exposed=4)
    with pytest.raises(blr.Unavailable, match="MLE is infinite"):
        blr.Model("y ~ x + e", frame).validate("mle")
    frame.loc[:1, "y"] = 0
    found = blr.Model("y ~ x + e", frame).validate("mle", repeats=200)
    lacks_two, lacks_four = (1 - 2 / 80) ** 80, (1 - 4 / 80) ** 80
    share = 2 * (lacks_two - lacks_four)
    assert abs(found.resamples.infinite - 200 * share) < 4 * np.sqrt(200 * share * (1 - share))
    assert f"infinite in {found.resamples.infinite} of them" in " ".join(repr(found).split())


@pytest.mark.parametrize("rare", ["0 first", "z last"])
def test_a_level_that_a_resample_lacks_is_dropped_and_counted(rare):
    model = blr.Model("y ~ x + g", TRAIN.assign(g=[rare, *TRAIN.g[1:]]))
    found, share = model.validate("firth", repeats=40).resamples, (1 - 1 / 150) ** 150
    assert found.used == 40
    assert abs(found.incomplete - 40 * share) < 4 * np.sqrt(40 * share * (1 - share))
    assert model.validate("map", repeats=20).resamples.used == 20


def test_a_resample_relearns_what_a_model_of_its_rows_would():
    formula, options = "y ~ ns(z, 3) + scale(x) * g", {"priors": "learned", "offset": "d"}
    data = blr.Model(formula, TRAIN, **options).data
    sample = resample(data.problem, np.random.default_rng(0))
    rows = TRAIN.iloc[np.repeat(sample.rows, sample.counts.sum(axis=0).astype(int))]
    expected = blr.Model(formula, rows, **options).fit("map").predict(TRAIN).probability
    again, everyone = relearn(data, sample, Options(**options))
    found = estimate(again.problem, "map", Sampling()).predict(everyone, None)[0, 1]
    assert found == pytest.approx(expected, abs=1e-4)


def test_groups_are_resampled_whole_and_never_named():
    frame = TRAIN.assign(ward=[f"secret{i // 10}" for i in range(len(TRAIN))])
    model = blr.Model("y ~ x + (1 | ward)", frame.sample(frac=1, random_state=0))
    problem = model.data.problem
    sample = resample(problem, np.random.default_rng(0))
    assert sample.groups[0].size == 15
    for group in range(15):
        rows = sample.rows[sample.groups[0].index == group]
        whole = np.flatnonzero(problem.groups[0].index == problem.groups[0].index[rows[0]])
        assert sorted(rows) == whole.tolist()
    found = model.validate(repeats=20, draws=200, sampler="independence")
    assert found.scores.estimate["auc"] < found.apparent["auc"]
    one_ward = model.fit(draws=200, sampler="independence").validate(NEW.assign(ward="new"))
    assert one_ward.scores.notna().all(axis=None)
    assert "secret" not in f"{found!r} {found.to_dict()}"


def test_the_unit_is_the_outermost_of_nested_groups():
    room, school, crossed = np.arange(12) // 2, np.arange(12) // 6, np.arange(12) % 2
    assert units([room, school]) is school
    assert units([crossed, room]) is room


def test_several_classes_and_any_workers():
    model = blr.Model("g ~ x + z", TRAIN, family="multinomial")
    fitted = model.fit("map")
    risks, found = fitted.predict(NEW).filter(like="probability"), fitted.validate(NEW)
    area = metrics.roc_auc_score(NEW.g, risks, multi_class="ovr")
    assert found.scores.estimate["auc"] == pytest.approx(area)
    alone = model.validate("map", repeats=20)
    with parallel_config("threading", n_jobs=2):
        pd.testing.assert_frame_equal(model.validate("map", repeats=20).scores, alone.scores)
    assert len(blr.plots.validation(alone).axes) == 9


def test_the_command_line(fit, command, csv):
    start = "compare", csv(TRAIN), "y ~ x + g", "--methods", "mle,map", "--validate"
    new = csv(NEW, "new.csv")
    scores = command(*start, new, "--json")[1]["validate"]["scores"]
    assert scores["auc"] == pytest.approx(fit.validate(NEW).scores.loc["auc"].to_dict())
    assert "each of 20 bootstrap resamples" in command(*start, "--repeats", 20)[1]
    assert command(*start, new, "--table", new)[0] == 2
    assert pd.read_csv(new).shape == NEW.shape
