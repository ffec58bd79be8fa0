"""What reaches the screen and the disk, above all when something goes wrong."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from conftest import public, simulated

import bayes_logreg as blr
from bayes_logreg import progress
from bayes_logreg.cli import compare_command
from bayes_logreg.files import replacing
from bayes_logreg.sampling.importance import smoothed_weights

posix = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs signals and /dev/full")


def test_groups_are_named_only_on_request(command, csv, tmp_path):
    data = simulated(120).assign(patient=[f"MRN-{i // 3}" for i in range(120)])
    arguments = ["compare", csv(data), "y ~ x + (1 | patient)"]
    files = [tmp_path / name for name in ("report.html", "table.csv", "plot.svg")]
    extras = ["--report", files[0], "--table", files[1], "--plot", files[2], "--checks"]
    forest = tmp_path / "groups.svg"
    status, listed, _ = command(*arguments, "--groups", "--groups-plot", forest, *extras)
    assert "MRN-39" in forest.read_text()
    assert (status, listed.count("MRN-")) == (0, 40)
    assert len(command(*arguments, "--groups", "--json")[1]["groups"]) == 40
    model = blr.Model(arguments[2], data)
    assert "MRN-39" in str(model.compare(groups=True))
    text, result = command(*arguments)[1], command(*arguments, "--json")[1]
    assert "--groups" in text
    for shown in (text, result, model.compare(), model.fit(), *(f.read_text() for f in files)):
        assert "MRN-" not in str(shown)


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_terminated_write_leaves_no_file(name, tmp_path):
    code = (
        "import sys; from bayes_logreg.files import replacing\n"
        "with replacing(sys.argv[1]) as scratch:\n"
        "    scratch.write_text('rows'); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", code, tmp_path / "fit.nc"],
        preexec_fn=lambda: signal.signal(signal.Signals[name], signal.SIG_DFL),  # even under nohup
        **pipes,
    ) as process:
        process.stdout.readline()
        assert len(os.listdir(tmp_path)) == 1
        process.send_signal(signal.Signals[name])
        assert process.wait() == -signal.Signals[name]
    assert os.listdir(tmp_path) == []


@posix
def test_a_private_file_is_private_while_it_is_replaced(tmp_path):
    (tmp_path / "fit.nc").touch(0o600)
    handler = signal.getsignal(signal.SIGTERM)
    with replacing(tmp_path / "fit.nc") as scratch:
        scratch.write_text("rows")
        assert scratch.stat().st_mode & 0o077 == 0
    assert signal.getsignal(signal.SIGTERM) == handler


def test_a_failing_step_costs_no_other_output(command, csv, tmp_path, monkeypatch):
    def save_to_a_full_disk(fit, path, include_data):
        with replacing(path):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(compare_command, "save", save_to_a_full_disk)
    files = ["--save", tmp_path / "fit.nc", "--table", tmp_path / "table.csv"]
    status, out, err = command("compare", "--methods", "map,mle", "--checks", *files)
    assert (status, err.count("\n")) == (2, 1)
    assert "Estimates (log odds)" in out
    assert "--checks failed: The MLE is infinite" in err
    assert "No space left" in err
    assert os.listdir(tmp_path) == ["table.csv"]


@posix
@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
@pytest.mark.parametrize(
    "arguments", ["--help", "compare --methods map", "predict fit.nc data.csv"]
)
def test_a_full_or_closed_standard_output_gets_one_line(arguments, redirection, csv, tmp_path):
    blr.save(blr.Model("y ~ x", csv(simulated())).fit("map"), tmp_path / "fit.nc")
    line = f'"$0" -m bayes_logreg {arguments} {redirection}'
    result = subprocess.run(["sh", "-c", line, sys.executable], cwd=tmp_path, capture_output=True)
    assert (result.returncode, result.stderr.count(b"\n")) == (2, 1)
    assert b"Cannot write to standard output" in result.stderr


def test_tied_weights_ask_for_a_refit():
    log_ratios = np.random.default_rng(0).normal(size=(2, 1000))
    log_ratios[0, :200] = 5
    weights, pareto_k = smoothed_weights(log_ratios)
    assert pareto_k[0] > 0.7 > pareto_k[1]
    assert weights.sum(axis=1) == pytest.approx(1)


def test_too_few_draws_to_smooth_still_give_checks_and_sensitivity(command):
    few = ["--draws", "10", "--chains", "1", "--sampler", "independence"]
    status, result, _ = command("compare", *few, "--checks", "--sensitivity", "--json")
    assert status == 0
    assert result["checks"]["scores"]["elpd_loo"] < 0


def test_the_steadiness_plot_draws_what_predict_gives(students):
    *fan, whole = blr.plots.steadiness(students.steadiness("posterior")).axes[0].lines
    new = {"hours": whole.get_xdata()}
    assert whole.get_ydata() == pytest.approx(students.fit().predict(new).probability)
    flipped = blr.study_hours().assign(passed=[0, 0, 1, 1, 1, 1, 1])
    expected = blr.Model("passed ~ hours", flipped).fit().predict(new).probability
    assert fan[7 + 2].get_ydata() == pytest.approx(expected, abs=0.03)  # 4 Monte Carlo errors


@pytest.mark.parametrize("per_row", [False, True])
def test_descent_goes_downhill_or_says_why_not(per_row):
    data = public("MASS", "birthwt")
    model = blr.Model("low ~ lwt", data)
    intercept, slope = model.descend(per_row=per_row, epochs=100).iloc[-1]
    assert np.logaddexp(0, (1 - 2 * data.low) * (intercept + slope * data.lwt)).mean() < np.log(2)
    with pytest.raises(blr.InputError, match=r"overshoots at rate=0\.05"):
        model.descend(per_row=per_row, rate=0.05, epochs=100)


def test_contours_keep_the_descent_in_view():
    axes = blr.plots.contours(blr.Model("low ~ lwt", public("MASS", "birthwt"))).axes[0]
    slopes = axes.lines[0].get_xdata()
    assert axes.get_xlim()[0] < slopes.min() < slopes.max() < axes.get_xlim()[1]


@pytest.mark.parametrize(("watched", "patience"), [(True, 0), (True, 1e6), (False, 0)])
def test_long_work_in_python_shows_progress_only_to_someone_watching(
    watched, patience, monkeypatch, capsys
):
    monkeypatch.setattr(progress, "PATIENCE", patience)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: watched)
    blr.Model("passed ~ hours", blr.study_hours()).fit()
    shown = capsys.readouterr().err
    assert ("Sampling: 100%" in shown) == bool(shown) == (watched and not patience)
    assert not shown.rpartition("%")[2].strip()
