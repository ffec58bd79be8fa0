import html
import os
import re
import shutil
import subprocess
import warnings

import numpy as np
import pandas as pd
import pytest
from conftest import public, rare_exposure, simulated
from matplotlib.figure import Figure

import bayes_logreg as blr
from bayes_logreg.analysis.curves import averaged
from bayes_logreg.reporting import style


def report(model, tmp_path, **keywords):
    blr.write_report(model, tmp_path / "report.html", **keywords)
    return (tmp_path / "report.html").read_text(encoding="utf-8")


def findings(page):
    return html.unescape(page.split("<h2>Findings</h2>")[1].split("<h2>")[0])


@pytest.fixture(scope="module")
def birthwt_page(birthwt, tmp_path_factory):
    return report(birthwt, tmp_path_factory.mktemp("report"))


def test_the_report_is_small_complete_and_self_contained(birthwt_page):
    assert len(birthwt_page) < 2e6
    assert not re.search(r"""(src|href)=(?!"data:)|url\(|@import|<script""", birthwt_page)
    titles = re.findall("<h2>(.*?)</h2>", birthwt_page)
    assert titles[:3] == ["Findings", "Odds ratios for low = 1", "Methods"]
    assert all(title.startswith("Appendix") for title in titles[3:-1])
    assert re.search(r"race 2 against race 1: odds ratio 3\.\d\d \(95%", findings(birthwt_page))
    assert "no clear evidence for age (p = 0.47)" in findings(birthwt_page)
    assert "cause" not in findings(birthwt_page)
    assert "Firth D (1993)" in birthwt_page
    assert re.search(
        r"Hamiltonian Monte Carlo .* 4 chains of 1,000 draws with seed 0.*PyMC \d", birthwt_page
    )


@pytest.mark.parametrize("width", [1280, 375])
def test_the_report_fits_the_window_in_chromium(birthwt_page, width, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    # The frame gives an exact width, which a headless window does not below 500 pixels.
    measure = (
        "const d = this.contentDocument; document.title = [d.documentElement.scrollWidth, "
        "d.images.length, [...d.images].filter(i => i.naturalWidth).length]"
    )
    frame = (
        f'<iframe width="{width}" onload="{measure}" srcdoc="{html.escape(birthwt_page)}"></iframe>'
    )
    (tmp_path / "frame.html").write_text(frame, encoding="utf-8")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--dump-dom",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    shown = subprocess.check_output(
        [
            browser,
            *flags,
            f"--user-data-dir={tmp_path / 'profile'}",
            (tmp_path / "frame.html").as_uri(),
        ],
        text=True,
        stderr=subprocess.DEVNULL,
        timeout=120,
    )
    page_width, images, drawn = map(int, re.search(r"<title>(\d+),(\d+),(\d+)<", shown).groups())
    assert page_width <= width
    assert images == drawn == 6


def test_names_stay_text_in_html(tmp_path):
    model = blr.Model(
        "y ~ `<script>` + g", simulated().rename(columns={"x": "<script>"}).replace("b", "$\\b{")
    )
    for page in (report(model, tmp_path, methods="map"), model.compare("map")._repr_html_()):
        assert "<script>" not in page
        assert "&lt;script&gt;" in page


def test_the_python_that_the_report_shows_reproduces_it(csv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = blr.Model("y ~ x + C(g)", csv(simulated()), event=0, priors={"C(g)": blr.Normal(0, 1)})
    page = report(model, tmp_path, methods="map", level=0.9)
    (tmp_path / "report.html").unlink()
    exec(html.unescape(re.search("<pre>(.*)</pre>", page, re.DOTALL)[1]), {})
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == page


def test_findings_stay_true_when_things_go_wrong(tmp_path):
    poor = findings(report(blr.Model("y ~ x + e", rare_exposure()), tmp_path, draws=10))
    assert "Sampling is POOR" in poor
    assert "rest on Firth" in poor
    assert "e goes to +inf" in poor
    infinite = report(blr.Model("passed ~ hours", blr.study_hours()), tmp_path, methods="mle")
    assert "no finite estimate" in findings(infinite)
    assert "prior" not in infinite.split("<h2>Methods")[1]
    assert "no slopes" in findings(report(blr.Model("y ~ 1", simulated()), tmp_path))


@pytest.mark.parametrize(
    ("source", "formula", "keywords", "expected"),
    [
        (
            ("carData", "Womenlf"),
            "partic ~ hincome + children",
            {"family": "multinomial"},
            "Firth unavailable",
        ),
        (
            ("lme4", "cbpp"),
            "incidence ~ C(period) + (1 | herd)",
            {"trials": "size"},
            "subject-specific: they compare rows within the same herd",
        ),
        (("MASS", "birthwt"), "low ~ smoke * lwt", {"priors": "learned"}, "With an interaction"),
    ],
)
def test_every_kind_of_model_gets_a_report_and_a_fan(source, formula, keywords, expected, tmp_path):
    model = blr.Model(formula, public(*source).head(90), **keywords)
    assert expected in findings(report(model, tmp_path))
    assert len(blr.plots.steadiness(model.steadiness("posterior")).axes[0].lines) > 50


def test_plots_draw_the_results(students):
    comparison, plots = students.compare(), blr.plots
    curve = next(
        line
        for line in plots.curves(comparison).axes[0].lines
        if line.get_color() == style.COLOURS["map"]
    )
    assert curve.get_ydata() == pytest.approx(
        comparison["map"].predict({"hours": curve.get_xdata()}).probability
    )
    arrows = [line for line in plots.forest(comparison).axes[0].lines if line.get_marker() == ">"]
    assert [arrow.get_color() for arrow in arrows] == [style.COLOURS["mle"]]
    path = plots.contours(students).axes[0].lines[0].get_xydata()
    assert path[-1] == pytest.approx([1.91, -12.95], abs=0.01)
    figure = plots.overview(comparison)
    assert isinstance(figure, Figure)
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_hangul_gets_a_font():
    if len(style._families_for(frozenset("나이"))) < 2:
        pytest.skip("no installed font has Hangul")
    model = blr.Model("y ~ 나이 + âge", simulated().rename(columns={"x": "나이", "z": "âge"}))
    with warnings.catch_warnings(record=True, action="always") as caught:
        blr.plots.overview(model.compare("map"))._repr_png_()
    assert not [w for w in caught if "Glyph" in str(w.message)]


def test_tables_keep_names_as_text(command, csv, tmp_path):
    data = csv(rare_exposure().rename(columns={"x": "=a|b_c%"}))
    for extension in ("csv", "md", "tex"):
        arguments = [
            "--methods",
            "mle",
            "--table",
            tmp_path / f"table.{extension}",
            "--plot",
            tmp_path / "plot.svg",
        ]
        assert command("compare", data, "y ~ `=a|b_c%` + e", *arguments)[0] == 0
    table = pd.read_csv(tmp_path / "table.csv")
    assert table.term.tolist() == ["Intercept", "'=a|b_c%", "e"]
    assert table.odds_ratio[1:].tolist() == pytest.approx(np.exp(table.estimate[1:]).tolist())
    assert r"| =a\|b\_c% | mle |" in (tmp_path / "table.md").read_text()
    assert r"=a\textbar{}b\_c\% & mle" in (tmp_path / "table.tex").read_text()
    assert "<svg" in (tmp_path / "plot.svg").read_text()


def test_a_finite_odds_ratio_beyond_the_floats_is_not_printed_as_infinite():
    model = blr.Model("y ~ x", simulated().assign(x=lambda f: f.x / 10_000))
    text = str(model.compare("mle"))
    assert f"exp({model.fit('mle').coef['x']:.0f})" in text
    assert "inf" not in text


@pytest.mark.parametrize("family", ["binary", "multinomial", "ordinal"])
def test_an_infinite_mles_mean_risks_are_those_of_its_predictions(family):
    data = rare_exposure().assign(k=lambda f: np.where(f.e, 2, f.y + f.d))
    fit = blr.Model(f"{'y' if family == 'binary' else 'k'} ~ x + e", data, family=family).fit("mle")
    expected = fit.predict().filter(like="probability").groupby(data.d).mean().iloc[:, -1]
    assert np.isinf(fit.coef).any()
    assert averaged(fit._estimate, fit.data, data.d.to_numpy(), 0.95)[0, -1] == pytest.approx(
        expected
    )


def test_the_fan_runs_along_the_variable_that_moved_most():
    result = blr.Model("y ~ x + e", rare_exposure(40, exposed=3)).steadiness("mle")
    assert blr.plots.steadiness(result).axes[0].get_xlabel() == "e"
