"""Time bayes_logreg beside its peers, and print Markdown tables.

    python benchmarks/speed.py [--endometrial FILE.csv] [SECTION ...]

It needs Linux and the `peers` extra. rstanarm is included if Rscript is on the PATH.
"""

import argparse
import shutil
import sys
import tempfile
import warnings
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from datasets import public, simulate
from timing import add_row, process, records, start_table

HERE = Path(__file__).parent
COMPARE = [sys.executable, "-m", "bayes_logreg.compare"]
READ = "import sys, pandas; data = pandas.read_csv(sys.argv[1]); formula = 'HG ~ NV + PI + EH'; "
BAMBI = (
    "import bambi; model = bambi.Model(formula, data, family='bernoulli');"
    "model.fit(chains=4, inference_method='nutpie')"
)
STATSMODELS = (
    "import statsmodels.formula.api as smf; print(smf.logit(formula, data).fit().summary())"
)


def like_endometrial(path):
    """79 rows with a separated dummy, for when the real file (in R's brglm2) is not at hand."""
    X, y = simulate(79, 2)
    exposed = (y == 1) & (np.cumsum(y) <= 13)
    pd.DataFrame({"NV": exposed * 1, "PI": X[:, 0], "EH": X[:, 1], "HG": y.astype(int)}).to_csv(
        path, index=False
    )
    return path


def commands(folder, endometrial):
    start_table("Whole processes", "Command", "Seconds", "Peak MiB")
    small = endometrial or like_endometrial(folder / "small.csv")
    public("MASS", "birthwt").to_csv(folder / "birthwt.csv", index=False)
    ours = [*COMPARE, small, "HG ~ NV + PI + EH"]
    birthwt = [
        *COMPARE,
        folder / "birthwt.csv",
        "low ~ age + lwt + C(race) + smoke + ptl + ht + ui",
    ]
    runs = {
        "`--help`": [*COMPARE, "--help"],
        "The lesson": COMPARE,
        "endometrial, all four methods": ours,
        "endometrial, Bambi's posterior alone": [sys.executable, "-c", READ + BAMBI, small],
        "endometrial, `--methods mle,firth,map`": [*ours, "--methods", "mle,firth,map"],
        "endometrial, statsmodels' MLE": [sys.executable, "-c", READ + STATSMODELS, small],
        "endometrial, `--steadiness`": [*ours, "--steadiness"],
        "birthwt, all four methods": birthwt,
        "birthwt, posterior alone": [*birthwt, "--methods", "posterior"],
        "birthwt, `--report`": [*birthwt, "--report", folder / "report.html"],
    }
    rounds = [{name: process(*command) for name, command in runs.items()} for _ in range(6)][1:]
    for name in runs:
        add_row(name, *map(median, zip(*(each[name] for each in rounds), strict=True)))
    for rows in (100_000, 1_000_000):
        large, fit = folder / "large.csv", folder / "fit.nc"
        process(sys.executable, HERE / "datasets.py", rows, large)
        add_row(f"{rows:,} x 20 CSV, all four methods", *process(*COMPARE, large, "y ~ ."))
        add_row(
            f"{rows:,} x 20 CSV, MAP",
            *process(*COMPARE, large, "y ~ .", "--methods", "map", "--save", fit),
        )
        add_row(
            f"{rows:,} x 20 CSV, `predict` from MAP",
            *process(sys.executable, "-m", "bayes_logreg", "predict", fit, large),
        )
        if rows == 100_000:
            add_row(
                f"{rows:,} x 20 CSV, `--report`",
                *process(*COMPARE, large, "y ~ .", "--report", folder / "report.html"),
            )


def posterior(folder):
    def fits(tool, problem, **keywords):
        return records(HERE / "samplers.py", tool, problem, limit=120, **keywords)

    def rate(runs):
        return median(run["ess"] / run["seconds"] for run in runs[1:] or runs) if runs else None

    peers = ["Bambi", "NumPyro", *["rstanarm"] * bool(shutil.which("Rscript")), "NumPyro, reused"]
    header = [
        "Data",
        "ours, default",
        "ours, independence",
        *peers,
        "Ratio, default",
        "Ratio, independence",
    ]
    start_table("Posterior, smallest bulk ESS per second", *header)
    plain = ["7 x 1", "birthwt", "200 x 10", "100 x 30", "60 x 1,000", "3,000 x 10", "20,000 x 30"]
    firsts = {}
    for problem in [*plain, "womenlf", "cbpp", "5,000 rows in 200 groups"]:
        tools = [
            "ours",
            *["independence"] * (problem in plain[:3]),
            *(peers if problem in plain else peers[:1]),
        ]
        runs = {tool: fits(tool, problem) for tool in tools}
        rates = [rate(runs.get(tool)) for tool in ("ours", "independence", *peers)]
        best = max(filter(None, rates[2:-1]), default=None)
        add_row(problem, *rates, *(best and own and own / best for own in rates[:2]))
        if problem in plain[:3:2]:
            firsts[problem] = runs

    start_table(
        "Posterior, seconds for one fit",
        "Data",
        "Tool",
        "First on a machine",
        "First in a process",
        "Later",
    )
    for problem, runs in firsts.items():
        for tool in ("ours", *peers):
            cache = Path(tempfile.mkdtemp(dir=folder))
            empty = {"NUMBA_CACHE_DIR": str(cache), "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
            cold = (
                fits(tool, problem, environment=empty) if tool in ("ours", "Bambi") else runs[tool]
            )
            first, *later = (run["seconds"] for run in runs[tool])
            add_row(problem, tool, cold[0]["seconds"], first, median(later))


def points():
    import optimisers

    optimisers.likelihood_and_map()
    optimisers.formulas()
    optimisers.firth()


def large():
    from scale import JOBS

    start_table("Large jobs through Python", "Job", "Seconds", "Peak MiB, with the data")
    for job in JOBS:
        done = records(HERE / "scale.py", job, limit=400) or [{"seconds": None, "peak": None}]
        add_row(job, done[0]["seconds"], done[0]["peak"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "sections", nargs="*", help="commands, posterior, large, points (default: all)"
    )
    parser.add_argument(
        "--endometrial", help="the endometrial cancer data, with columns HG, NV, PI, EH"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        # Points come last: a child's peak memory starts from this process's, which they raise.
        sections = {
            "commands": lambda: commands(Path(scratch), options.endometrial),
            "posterior": lambda: posterior(Path(scratch)),
            "large": large,
            "points": points,
        }
        for name in options.sections or sections:
            sections[name]()
