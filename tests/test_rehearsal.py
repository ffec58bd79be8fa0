import numpy as np
import pandas as pd
import pytest
from conftest import simulated
from joblib import parallel_config
from scipy import stats
from scipy.special import expit

import bayes_logreg as blr
from bayes_logreg.analysis.truth import with_values

ARMS = pd.DataFrame({"arm": ["a", "b"], "y": [3, 6], "n": [8, 8]})


def test_a_two_by_two_table_matches_exact_enumeration():
    """Here Firth's estimate adds a half to each cell, and the MLE is infinite if one is empty."""
    found = blr.Model("y ~ arm", ARMS, trials="n").rehearse("mle,firth", repeats=400)
    events = np.arange(9)
    log_odds = np.log((events + 0.5) / (8.5 - events))
    estimates = log_odds - log_odds[:, None]
    for table, (first, second) in [(found.table, log_odds[[3, 6]]), (found.no_effect, [0.24] * 2)]:
        chance = np.outer(*(stats.binom.pmf(events, 8, expit(x)) for x in (first, second)))
        errors = estimates - (second - first)
        firth, mle = table.loc["firth", "arm[T.b]"], table.loc["mle", "arm[T.b]"]
        assert firth.truth == pytest.approx(second - first, abs=1e-4)
        assert abs(firth.bias - (chance * errors).sum()) < 4 * firth.bias_mcse
        assert abs(firth.rmse - np.sqrt((chance * errors**2).sum())) < 4 * firth.rmse_mcse
        infinite = 1 - chance[1:-1, 1:-1].sum()
        assert abs(mle.infinite - infinite) < 4 * np.sqrt(infinite * (1 - infinite) / 400)
        assert firth.bias_mcse == pytest.approx(np.sqrt((chance * errors**2).sum() / 400), rel=0.15)


def test_power_and_coverage_at_another_size_match_the_textbook():
    model = blr.Model("y ~ arm", ARMS, trials="n")
    found = model.rehearse("mle", truth={"Intercept": 0, "arm": 0.4}, rows=800, repeats=300)
    row, se = (
        found.table.loc["mle", "arm[T.b]"],
        np.sqrt((4 + 1 / (expit(0.4) * expit(-0.4))) / 400),
    )
    assert abs(row.rmse - se) < 4 * row.rmse_mcse
    assert abs(row.power - stats.norm.cdf(0.4 / se - 1.96)) < 4 * row.power_mcse
    error = np.sqrt(0.95 * 0.05 / 300)
    assert abs(row.coverage - 0.95) < 4 * error
    assert abs(found.no_effect.loc["mle", "arm[T.b]"].power - 0.05) < 4 * error


def test_a_stated_truth_keeps_the_other_slopes_and_the_rate():
    model = blr.Model("y ~ x + z", simulated(400))
    firth, problem = model.fit("firth"), model.data.problem
    point = with_values(model.data, firth._estimate.centre, {"z": -1.0})
    assert (problem.to_user @ point)[1:] == pytest.approx([firth.coef["x"], -1])
    rate = problem.fitted(point).probabilities()[1].mean()
    assert rate == pytest.approx(problem.counts[1].mean(), abs=0.001)


def test_any_workers_give_the_same_result(students):
    alone = students.rehearse("map,posterior", repeats=20)
    with parallel_config("loky", n_jobs=2):
        assert students.rehearse("map,posterior", repeats=20).table.equals(alone.table)
    assert not students.rehearse("map,posterior", repeats=20, seed=1).table.equals(alone.table)
    assert [axes.get_title() for axes in blr.plots.rehearsal(alone).axes] == ["hours"]


@pytest.mark.parametrize(
    ("formula", "keywords", "words"),
    [
        ("g ~ x", {"family": "multinomial"}, "the MLE, which stands in"),
        ("y ~ x + I(2 * x)", {}, "the MAP estimate under a prior 4 times as wide"),
        ("y ~ x + (1 | g)", {}, "the posterior mean under a prior 4 times as wide"),
    ],
)
def test_it_says_what_stands_in_for_firth(formula, keywords, words):
    model = blr.Model(formula, simulated(), **keywords)
    method = "posterior" if "|" in formula else "map"
    found = model.rehearse(
        ["firth", method], rows=120, repeats=20, sampler="independence", draws=200
    )
    assert words in " ".join(repr(found).split())
    assert list(found.unavailable) == ["firth"]
    assert found.table.coverage.mean() > 0.8


def test_studies_that_a_method_cannot_fit_are_counted():
    found = blr.Model("y ~ arm", ARMS, trials="n").rehearse("firth,map", rows=2, repeats=40)
    failed = found.table.failed.groupby("method").first()
    assert abs(failed["firth"] - 0.5) < 4 * 0.5 / np.sqrt(40)  # both fall in one arm
    assert failed["map"] == 0
    assert any("Firth could not fit" in sentence for sentence in found.sentences)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"truth": {"q": 1}}, "no term 'q'"),
        ({"truth": {"g": 1}}, "g has several terms"),
        ({"truth": {"x": np.inf}}, "finite log odds ratio"),
        ({"truth": 0.7}, "by term"),
        ({"rows": 0}, "rows= a whole number"),
        ({"repeats": 2}, "repeats= a whole number"),
    ],
)
def test_bad_requests(keywords, message):
    with pytest.raises(blr.InputError, match=message):
        blr.Model("y ~ x + g", simulated()).rehearse("map", **keywords)


def test_the_report_holds_the_rehearsal_and_the_validation(command, tmp_path):
    asked = "compare", "--methods", "map", "--rehearse", "--validate", "--repeats", 20
    assert command(*asked, "--report", tmp_path / "r.html")[0] == 0
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    for part in ("simulated 20 times", "around the truth", "Corrected for optimism", "net benefit"):
        assert part in page


def test_the_command_line(command):
    asked = "compare", "--methods", "firth,map", "--rehearse", "--repeats", 20
    found = command(*asked, "--truth", "hours=0.3", "--rows", 30, "--json")[1]["rehearse"]
    assert (found["rows"], found["table"][1]["truth"]) == (30, 0.3)
    assert "With no effect at all" in command(*asked)[1]
    assert "such as smoke=0.7" in command(*asked, "--truth", "0.3")[2]
    assert "give --rehearse" in command("compare", "--rows", 30)[2]
