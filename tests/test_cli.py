import io
import os
import signal
import subprocess
import sys

import pandas as pd
import pytest
from conftest import rare_exposure, simulated
from rich.cells import cell_len

import bayes_logreg as blr

COMPARE = [sys.executable, "-m", "bayes_logreg.compare"]


def test_the_lesson_is_two_clean_screens():
    result = subprocess.run(COMPARE, capture_output=True, text=True, check=True)
    lines = result.stdout.splitlines()
    assert result.stderr == ""
    assert len(lines) <= 60
    assert max(map(len, lines)) <= 80
    for expected in ("completely separated", "0.9610", "0.3567", "+inf", "Hamiltonian"):
        assert expected in result.stdout


def test_the_lesson_explains_its_terms_and_says_how_probably(command, students):
    lesson = " ".join(command("compare")[1].split())
    for phrase in ("Firth's method penalises", "A profile interval", "Laplace's", "middle 95%"):
        assert phrase in lesson
    assert f"P(a > 0) is {students.fit().probability_positive()['hours']:.0%}" in lesson


def test_json_has_the_contract_keys(command, csv):
    data = rare_exposure()
    data.loc[9, "x"] = None
    status, result, _ = command(
        "compare",
        "--level",
        "0.9",
        csv(data),
        "--json",
        "y ~ x + e",
        "--steadiness",
        "--sensitivity",
        "--checks",
    )
    assert status == 0
    assert result["data"].items() >= {"rows_used": 59, "rows_dropped": 1, "event": "1"}.items()
    assert result["separation"]["kind"] == "quasi-complete"
    assert (
        result["methods"]["mle"]["e"].items()
        >= {"estimate": "+inf", "se": None, "upper": "+inf"}.items()
    )
    expected = blr.Model("y ~ x + e", data).fit().summary(0.9).loc["e"]
    assert result["methods"]["posterior"]["e"].items() >= expected.to_dict().items()
    assert result["unavailable"] == {}
    assert result.keys() >= {"steadiness", "sensitivity", "checks"}


def test_long_and_hostile_names_stay_text_within_80_columns(command, csv):
    name = "a_very_long_name_for_a_column_" * 3 + "나이"
    data = simulated().rename(columns={"x": name}).replace({"b": "[red]b\x1b[2J", "c": ":smile:"})
    status, out, _ = command(
        "compare", csv(data), f"y ~ {name} + g", "--steadiness", "--methods", "map,posterior"
    )
    assert status == 0
    assert max(map(cell_len, out.splitlines())) <= 80
    assert "\x1b" not in out
    assert "g[T.[red]b\\x1b[2J]" in out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere.csv", "y ~ x"], "no file nowhere.csv"),
        (["DATA"], "formula"),
        (["DATA", "y", "~", "x"], "quotes"),
        (["DATA", "y ~ w"], "no column 'w'"),
        (["DATA", "y ~ x", "--prior", "normal(0,0)"], "positive"),
        (["DATA", "y ~ x", "--methods", "mel"], "did you mean 'mle'"),
        (["DATA", "y ~ x", "--level", "95"], "between 0 and 1"),
        (["DATA", "y ~ x", "--seed", "-1"], "seed"),
        (["DATA", "y ~ x", "--draws", "many"], "--draws"),
        (["DATA", "y ~ x", "--table", "DATA"], "overwrite the input"),
        (["DATA", "y ~ x", "--table", "out.doc"], ".csv"),
        (["DATA", "y ~ x", "--save", "no/folder.nc"], "folder"),
        (["DATA", "y ~ x + I(2*x)", "--methods", "mle"], "collinear"),
        (["--prior", "flat"], "improper"),
    ],
)
def test_bad_input_gets_one_line_and_exit_2(arguments, words, command, csv):
    path = csv(simulated())
    status, out, err = command("compare", *(path if a == "DATA" else a for a in arguments))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err


def test_predict_keeps_the_input_columns(command, csv, tmp_path):
    fit = tmp_path / "fit.nc"
    command("compare", csv(simulated()), "y ~ x + g", "--methods", "mle,map", "--save", fit)
    new = csv('id,x,g,note\n007,-0.50,a,=1+1\n008,,b,\n,,,\n009,9,c,"ok, fine"\n,,,\n', "new.csv")
    table = pd.read_csv(
        io.StringIO(command("predict", fit, new)[1]), dtype=str, keep_default_na=False
    )
    assert table.iloc[0, :4].tolist() == ["007", "-0.50", "a", "'=1+1"]
    assert table.note[3] == "ok, fine"
    assert table.outside_range.tolist() == ["False", "False", "False", "True", "False"]
    result = command("predict", fit, new, "--json")[1]
    assert result["method"] == "map"
    assert [row["probability"] for row in result["predictions"]] == [
        float(p) if p else None for p in table.probability
    ]
    assert command("predict", fit, new, "--output", new)[0] == 2


def test_multinomial_predictions_as_json(command, csv, tmp_path):
    data, fit = csv(simulated()), tmp_path / "fit.nc"
    command("compare", data, "g ~ x", "--family", "multinomial", "--methods", "map", "--save", fit)
    first = command("predict", fit, data, "--json")[1]["predictions"][0]
    assert sum(first["probability"].values()) == pytest.approx(1)
    assert list(first["lower"]) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("arguments", "absent"), [("'--help'", "numpy"), ("'--methods', 'mle,firth,map'", "pymc")]
)
def test_light_commands_load_no_heavy_library(arguments, absent):
    code = (
        "import sys, contextlib; from bayes_logreg.cli.main import run\n"
        f"with contextlib.suppress(SystemExit): run(['compare', {arguments}])\n"
        f"assert not {{'pymc', 'arviz', 'arviz_stats', 'matplotlib', '{absent}'}} & "
        "set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_shows_progress_and_ctrl_c_stops_cleanly(csv, tmp_path):
    import pty

    screen, terminal = pty.openpty()
    arguments = [
        csv(simulated(1500)),
        "y ~ x + z",
        "--draws",
        "500000",
        "--save",
        tmp_path / "fit.nc",
    ]
    with subprocess.Popen(
        [*COMPARE, *arguments],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env={**os.environ, "TERM": "xterm"},
    ) as process:
        os.close(terminal)
        seen = b""
        while b"Sampling" not in seen:
            seen += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        while b"Stopped." not in seen:
            seen += os.read(screen, 4096)
        assert process.communicate()[0] == b""
    os.close(screen)
    assert process.returncode == 130
    assert b"Traceback" not in seen
    assert not (tmp_path / "fit.nc").exists()
