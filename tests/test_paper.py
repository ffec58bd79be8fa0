"""The paper's table, the findings, the sceptic's prior and the plots that go with them."""

import re

import docx
import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import public, rare_exposure, simulated
from matplotlib.figure import Figure
from scipy import stats

import bayes_logreg as blr
from bayes_logreg.analysis.crude import with_only
from bayes_logreg.display import Grid, as_text
from bayes_logreg.reporting.findings import findings
from bayes_logreg.reporting.variables import p_value, ratio_texts


def prose(result):
    return " ".join(str(result).split())


def test_crude_and_adjusted_ratios_are_on_the_same_rows():
    data = public("MASS", "birthwt")
    data.loc[:19, "lwt"] = np.nan
    kept, formula = data.dropna(), "low ~ age + lwt + C(race)"
    table = blr.Model(formula, data).paper_table("mle", per={"age": "10 years"})
    full, alone = (smf.logit(f, kept).fit(disp=0) for f in (formula, "low ~ age"))
    age = table.table.loc["age", "per 10"]
    expected = np.exp(10 * np.array([alone.params.age, full.params.age]))
    assert [age.crude, age.adjusted] == pytest.approx(expected, rel=1e-5)
    without = smf.logit("low ~ age + lwt", kept).fit(disp=0)
    p = stats.chi2.sf(2 * (full.llf - without.llf), 2)
    assert table.table.p["race"].tolist() == pytest.approx([p, p], rel=1e-4)
    cells, first = table.cells.set_index("Variable"), kept[kept.race == 1]
    assert cells.loc["  1"].tolist()[:3] == [f"{first.low.sum()}/{len(first)}", *["Reference"] * 2]
    assert "age, per 10 years" in cells.index
    assert "20 of 189 rows (10.6%) were left out (20 with missing lwt)" in " ".join(table.footnotes)


def test_limits_taken_from_a_comparison_are_those_of_a_search(birthwt):
    printed = birthwt.compare("firth", per={"lwt": 10}).paper_table.table.loc["lwt"].iloc[0]
    searched = birthwt.fit("firth").odds_ratio("lwt", 120, 130).iloc[0]
    limits = printed[["adjusted", "adjusted_lower", "adjusted_upper"]]
    assert limits.tolist() == pytest.approx(searched.tolist(), rel=1e-4)


def test_a_crude_fit_keeps_the_curve_the_counts_and_the_offset():
    data = simulated(150).assign(n=5, k=lambda f: 2 * f.y + f.d + 1, t=lambda f: f.z / 9)
    model = blr.Model("k ~ x + I(x**2) + g * d", data, trials="n", offset="t")
    design = np.vander(data.x, 3)
    glm = sm.GLM(np.c_[data.k, 5 - data.k], design, sm.families.Binomial(), offset=data.t).fit()
    for label, ratio in model.paper_table("mle").table.crude["x"].items():
        ends = np.polyval(glm.params, [float(value) for value in label.split(" vs ")])
        assert np.log(ratio) == pytest.approx(ends[0] - ends[1], abs=1e-5)


def test_a_crude_fit_keeps_the_stated_prior():
    priors = {"d": "normal(1, 0.2)"}
    table = blr.Model("y ~ x + d", simulated(), priors=priors).paper_table("map")
    alone = blr.Model("y ~ d", simulated(), priors=priors).fit("map")
    assert table.table.crude["d"].item() == pytest.approx(np.exp(alone.coef["d"]), rel=1e-6)
    assert "Normal(1, 0.2) for d" in " ".join(table.footnotes)


def test_a_crude_fit_is_pooled_over_the_imputations():
    tables = [simulated().assign(x=lambda f, k=k: f.x + k * (f.index < 20)) for k in (0, 1, -2)]
    table = blr.Model("y ~ x + g", tables).paper_table("mle")
    slopes = [smf.logit("y ~ x", each).fit(disp=0).params.x for each in tables]
    assert np.log(table.table.crude["x"].item()) == pytest.approx(np.mean(slopes), rel=1e-5)
    assert table.cells["Events/n"][0] == f"{tables[0].y.sum()}/80"


def test_an_infinite_estimate_is_shown_as_one():
    table = blr.Model("y ~ x + e", rare_exposure()).paper_table("mle")
    counts, crude, adjusted = table.cells.iloc[-1, 1:4]
    assert counts == "6/6"
    assert all(re.fullmatch(r"infinite \([\d.]+ to infinite\)", x) for x in (crude, adjusted))
    assert "separated" in " ".join(table.footnotes)


def test_text_stays_text_in_every_format(tmp_path):
    label = "=1+1 <b>&_\x07"
    table = blr.Model("y ~ x + g", simulated()).paper_table("firth", labels={"g": label})
    for extension in ("docx", "xlsx", "html", "csv", "md", "tex"):
        blr.write_table(table, tmp_path / f"t.{extension}")
    expected = [[c.strip().replace("\x07", r"\x07") for c in row] for row in table.cells.values]
    word = docx.Document(tmp_path / "t.docx")
    assert [[cell.text for cell in row.cells] for row in word.tables[0].rows][1:] == expected
    assert [paragraph.text for paragraph in word.paragraphs][1:] == table.footnotes
    rows = list(openpyxl.load_workbook(tmp_path / "t.xlsx").active)[1 : len(expected) + 1]
    assert [[cell.value or "" for cell in row] for row in rows] == expected
    assert {cell.data_type for row in rows for cell in row if cell.value} == {"s"}
    assert "=1+1 &lt;b&gt;&amp;" in (tmp_path / "t.html").read_text()
    assert "'=1+1" in (tmp_path / "t.csv").read_text()
    assert r"=1+1 \<b\>\&\_" in (tmp_path / "t.md").read_text()
    assert r"\quad b &" in (tmp_path / "t.tex").read_text()


def test_numbers_stay_numbers_in_a_workbook(birthwt, tmp_path):
    summary = birthwt.fit("map").summary()
    blr.write_table(summary, tmp_path / "t.xlsx")
    read = pd.read_excel(tmp_path / "t.xlsx", engine="openpyxl")
    assert read.estimate.tolist() == pytest.approx(summary.estimate.tolist())


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_a_file_gives_its_own_labels(suffix, tmp_path):
    labels = {"z": "Dose (mg)", "d": "Smoker"}
    getattr(pyreadstat, f"write_{suffix}")(
        simulated()[["y", "z", "d"]],
        str(path := tmp_path / f"data.{suffix}"),
        column_labels=labels,
        variable_value_labels={"d": {0: "never", 1: "ever"}},
    )
    table = blr.Model("y ~ z + d", path).paper_table("map", per={"z": 5})
    assert table.cells.Variable.tolist() == ["Dose, per 5 mg", "Smoker", "  never", "  ever"]


def test_the_exposure_leads_with_its_risks_in_each_subgroup(command, csv, tmp_path):
    data = simulated(300)
    asked = [csv(data), "y ~ g * d", "--methods", "mle", "--exposure", "d", "--by", "g"]
    status, out, _ = command("compare", *asked, "--paper-table", tmp_path / "t.md")
    assert status == 0
    assert out.splitlines()[2].startswith("d 1 against d 0: odds ratio")
    rates = data.groupby(["g", "d"]).y.mean()
    for g in "abc":
        ratio = rates[g, 1] / (1 - rates[g, 1]) / (rates[g, 0] / (1 - rates[g, 0]))
        sentence = prose(out).split(f"at g {g}: ")[1].split(" points")[0]
        assert sentence.startswith(f"odds ratio {ratio:.2f}")
        assert f"difference {100 * (rates[g, 1] - rates[g, 0]):+.1f}" in sentence
    assert "the interaction of g with d (p" in prose(out)
    assert out.index("Likelihood-ratio tests") < out.index("Appendix") < out.index("Estimates")
    assert "d 1 against d 0, by g" in (tmp_path / "t.md").read_text()
    result = command("compare", *asked, "--json")[1]
    difference = result["risks"]["1 vs 0, g = a"][2]["estimate"]
    assert difference == pytest.approx(rates["a", 1] - rates["a", 0], abs=1e-6)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--exposure", "w"], "no predictor 'w'"),
        (["--per", "g=2"], "--per is for numbers"),
        (["--per", "x"], "NAME=VALUE"),
        (["--per", "x=-1"], "positive number"),
        (["--per", "x=1,5"], "positive number"),
        (["--by", "g"], "--exposure"),
        (["--by", "g", "--exposure", "g"], "another variable"),
        (["--paper-table", "t.doc"], ".docx"),
    ],
)
def test_a_bad_question_is_one_clear_error(arguments, words, command, csv):
    status, out, err = command("compare", csv(simulated()), "y ~ x + g", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err


def test_no_word_of_the_findings_depends_on_the_seed(birthwt):
    said = {
        re.sub(
            r"[<>]?\d[\d.]*",
            "#",
            " ".join(findings(birthwt.compare(seed=seed, sampler="independence"))),
        )
        for seed in range(4)
    }
    assert len(said) == 1


def test_a_curve_is_one_variable_and_a_large_factor_one_line():
    data = simulated(600).assign(site=lambda f: "s" + (f.index % 25).astype(str))
    text = str(blr.Model("y ~ ns(x, df=3) + site", data).compare("map"))
    assert "site (25 levels)" in text
    assert "s17" not in text
    assert "ns(x" not in text.split("Appendix")[0].split("\n", 1)[1]
    bases = [line for line in text.split("Uncertainty")[1].splitlines() if "ns(x" in line]
    assert [line.count(" to ") for line in bases] == [1, 1, 1]


def test_a_long_name_is_not_cut():
    name = "a_name_that_is_far_too_long_for_its_column"
    text = as_text([Grid(["term", "a" * 25, "b" * 25], [[name, "1" * 25, "2"], ["x", "3", "4"]])])
    assert text.splitlines()[2] == name
    assert [len(line) for line in text.splitlines()[3:]] == [80, 80]


def test_rounding_does_not_change_the_finding():
    assert [p_value(p) for p in (0.0496, 0.0504, 0.0004)] == ["0.0496", "0.0504", "<0.001"]
    assert ratio_texts(*np.log([2.27, 0.996, 5.32])) == ["2.27", "0.996", "5.32"]


def test_the_sceptics_prior_is_where_the_interval_reaches_one():
    data = pd.DataFrame({"e": [0, 1], "k": [10, 24], "n": [50, 50]})
    result = blr.Model("k ~ e", data, trials="n").sensitivity(draws=4000)
    row = result.sceptic.loc["e"]
    slope, level = np.meshgrid(np.linspace(-2, 3, 1000), np.linspace(-3, 2, 200))
    density = stats.norm.pdf(slope, 0, row.sd) * stats.norm.pdf(level, 0, 2.5)
    for e, k in zip(data.e, data.k, strict=True):
        density *= stats.binom.pmf(k, 50, blr.sigmoid(level + slope * (e - 0.5)))
    assert density[slope < 0].sum() / density.sum() == pytest.approx(0.025, abs=0.005)
    assert row.confirmed
    assert row.upper == pytest.approx(np.exp(1.96 * row.sd), rel=1e-3)
    assert f"between {row.lower:.2f} and {row.upper:.2f}" in prose(result)


def test_the_sceptics_prior_is_found_for_a_separated_level():
    patients = public("vcdExtra", "ICU").fillna({"coma": "Awake"})
    row = (
        blr.Model("died ~ coma + age + cancer + admit", patients).sensitivity().sceptic.loc["coma"]
    )
    assert row.confirmed
    assert row.sd < 1


def test_verdicts_are_about_variables_whatever_their_origin():
    data = simulated(400).assign(year=lambda f: 2000 + f.z, treat=lambda f: 1 * (f.x > 0))
    result = blr.Model("y ~ treat * year", data).sensitivity()
    assert result.refits.lower["treat", "x1"] < 0 < result.refits.upper["treat", "x1"]
    assert result.conclusions.verdict["treat"] == "holds"
    assert "treat" in result.sceptic.index
    curve = blr.Model("y ~ ns(x, df=3)", data).sensitivity()
    assert (len(curve.variables), len(curve.conclusions)) == (1, 3)


def test_the_forest_plot_states_a_round_unit(birthwt):
    fit, ax = birthwt.fit("mle"), Figure().subplots()
    assert blr.plots.forest(fit, ax=ax) is ax.figure
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert labels[:3] == ["age, per 5 units", "lwt, per 10 units", "race 2 against race 1"]
    dots = [line.get_xdata()[0] for line in ax.lines if line.get_marker() == "s"]
    assert dots[1] == pytest.approx(10 * fit.coef["lwt"])


def test_the_odds_ratio_plot_follows_the_curve():
    data, formula = simulated(200), "y ~ z + I(z**2) + x"
    line = blr.plots.odds_ratio(blr.Model(formula, data).fit("mle"), "z", 4).axes[0].lines[0]
    (z, drawn), b = line.get_data(), smf.logit(formula, data).fit(disp=0).params.to_numpy()
    assert drawn == pytest.approx(b[1] * (z - 4) + b[2] * (z**2 - 16), abs=1e-5)


def test_observed_rates_stand_beside_predictions_for_the_same_rows(birthwt):
    axes = blr.plots.curves(birthwt.fit("mle"), "race").axes[0]
    observed = public("MASS", "birthwt").groupby("race").low.mean().to_numpy()
    assert np.asarray(axes.collections[0].get_offsets())[:, 1] == pytest.approx(observed)
    assert axes.lines[0].get_ydata() == pytest.approx(observed, abs=1e-6)  # as the MLE must


@pytest.mark.parametrize(
    ("formula", "alone", "keywords"),
    [
        ("y ~ x + g + strata(s)", "y ~ x + strata(s)", {}),
        ("grade ~ x + g", "grade ~ x", {"family": "ordinal"}),
        ("grade ~ x + g", "grade ~ x", {"family": "multinomial"}),
    ],
)
def test_every_design_keeps_its_likelihood_in_the_crude_fit(formula, alone, keywords, tmp_path):
    data = simulated(120).assign(s=lambda f: f.index // 6, grade=lambda f: f.y + f.d)
    model = blr.Model(formula, data, **keywords)
    table = model.paper_table("mle").table.loc["x"]
    for found, text in ((table.crude, alone), (table.adjusted, formula)):
        slopes = blr.Model(text, data, **keywords).fit("mle").coef.filter(regex="x$")
        assert np.log(found).tolist() == pytest.approx(slopes.tolist(), abs=1e-5)
    blr.write_report(model, tmp_path / "report.html", methods="map", exposure="x")
    assert ("Risk difference" in (tmp_path / "report.html").read_text()) != ("strata" in formula)


def test_groups_stay_in_the_crude_fit():
    data = simulated(120).assign(site=lambda f: "clinic" + (f.index % 8).astype(str))
    model = blr.Model("y ~ x + d + (1 + x | site)", data)
    crude = {name: with_only(model.data, name).schema.spreads for name in "xd"}
    assert crude == {"x": ["sd(site)", "sd(site: x)"], "d": ["sd(site)"]}
