"""Look for cliffs: python benchmarks/shapes.py FIRST LAST [LIMIT]. Or: shapes.py named

Each number from FIRST to LAST is the seed of one random shape, of up to 5,000 rows and 500 terms.
Every job on it runs in a process of its own, which is stopped after LIMIT seconds.
"""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from timing import add_row, records, start_table

JOBS = ("command", "Model", "scikit-learn", "table", "validate", "report")


class Shape(NamedTuple):
    rows: int
    numbers: int
    levels: int = 0
    groups: int = 0
    family: str = "binary"
    classes: int = 2
    rate: float = 0.5
    signal: float = 1.0  # the SD of the true log odds; at 1,000 they are separated
    prior: str | None = None

    def __str__(self):
        parts = [f"{self.rows:,} x {self.numbers:,}", self.family * (self.family != "binary")]
        parts += [
            f"{n} {what}" * bool(n) for what in ("levels", "groups") for n in [getattr(self, what)]
        ]
        parts += [
            f"{self.classes} classes" * (self.classes > 2),
            f"{self.rate:.0%} events" * (self.rate < 0.5),
        ]
        parts += [{3: "strong", 1000: "separated"}.get(self.signal), self.prior]
        return ", ".join(filter(None, parts))


NAMED = [
    Shape(3000, 10),
    Shape(60, 1999),
    Shape(2000, 3, levels=200, rate=0.05),
    Shape(5000, 3, levels=500, rate=0.05),
    Shape(1000, 3, family="multinomial", classes=50),
    Shape(1000, 100, signal=1000),
    Shape(20_000, 3, groups=2000),
]


def random_shape(seed):
    random = np.random.default_rng(seed)

    def between(least, most):
        return round(np.exp(random.uniform(np.log(least), np.log(max(most, least)))))

    family = str(random.choice(["binary"] * 4 + ["multinomial", "ordinal", "matched"]))
    classes = between(3, 12) if family in ("multinomial", "ordinal") else 2
    rows, most = between(30, 5000), 500 // (classes - 1 if family == "multinomial" else 1) - 1
    levels = between(3, min(rows // 5, most - 1)) * (random.random() < 0.4)
    grouped = family in ("binary", "ordinal") and random.random() < 0.25
    numbers = between(1, most - levels)
    priors = [None] * 4 + ["learned", "cauchy(0,2.5,autoscale)"] + ["horseshoe(2)"] * (numbers > 5)
    return Shape(
        rows,
        numbers,
        levels,
        between(4, rows // 4) * grouped,
        family,
        classes,
        float(random.choice([0.5, 0.2, 0.05])) if family == "binary" else 0.5,
        float(random.choice([1, 1, 3, 1000])),
        priors[random.integers(len(priors))],
    )


def simulate(shape):
    """The table, and the formula."""
    random = np.random.default_rng(0)
    X = random.normal(size=(shape.rows, shape.numbers)).round(4)
    data = pd.DataFrame(X).add_prefix("x")
    slopes = random.normal(size=(shape.numbers, shape.classes))
    scores = shape.signal * X @ (slopes / np.linalg.norm(slopes, axis=0))
    for name, count in (("f", shape.levels), ("g", shape.groups)):
        if count:
            codes = random.permutation(shape.rows) % count
            scores += random.normal(0, 0.5, (count, shape.classes))[codes]
            data = data.assign(**{name: [f"{name}{code}" for code in codes]})
    latent, formula = scores[:, 0] + random.logistic(size=shape.rows), "y ~ ."
    if shape.family == "multinomial":
        y = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    elif shape.family == "ordinal":
        y = pd.qcut(latent, shape.classes, labels=False)
    elif shape.family == "matched":
        data, formula = data.assign(s=np.arange(shape.rows) // 4), "y ~ . + strata(s)"
        y = latent == pd.Series(latent).groupby(data.s).transform("max")
    else:
        y = latent > np.quantile(latent, 1 - shape.rate)
    return data.assign(y=np.asarray(y, int)), formula + " + (1 | g)" * bool(shape.groups)


def run(shape, job, folder):
    """Returns whether the posterior was sound, or a refusal's words."""
    import bayes_logreg as blr
    from bayes_logreg.cli.main import run as command

    data, formula = simulate(shape)
    family = shape.family.replace("matched", "binary")
    if job in ("command", "report"):
        data.to_csv(path := folder / "data.csv", index=False)
        flags = ["--family", family, *["--prior", shape.prior] * bool(shape.prior)]
        flags += ["--report", str(folder / "report.html")] * (job == "report")
        with (folder / "out").open("w") as sys.stdout:
            status = command(["compare", str(path), formula, *flags])
        sys.stdout = sys.__stdout__
        return "refused" if status else "POOR" * ("POOR" in (folder / "out").read_text())
    if job == "scikit-learn":
        from bayes_logreg.sklearn import BayesianLogisticRegression

        X = data.drop(columns=["y", "g", "s"], errors="ignore")
        classifier = BayesianLogisticRegression().fit(X, data.y)
        classifier.predict_proba(X)
        return "POOR" * ("POOR" in classifier.fit_.verdict)
    model = blr.Model(formula, data, family=family, priors=shape.prior)
    try:
        if job == "Model":
            return "POOR" * ("POOR" in str(model.fit()) + str(model.fit().tests()))
        str(model.paper_table() if job == "table" else model.validate())
    except blr.Unavailable:
        return "refused"
    return ""


def shape_of(name):
    return NAMED[int(name[1:])] if name.startswith("n") else random_shape(int(name))


def one(name, job):
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        remark = run(shape_of(name), job, Path(folder))
    usage = resource.getrusage(resource.RUSAGE_SELF)
    found = {"seconds": time.perf_counter() - start, "cpu": usage.ru_utime + usage.ru_stime}
    print(json.dumps(found | {"peak": usage.ru_maxrss / 1024, "remark": remark}))


def timed(name, job, limit):
    return next(iter(records(__file__, "one", name, job, limit=limit)), None)


if __name__ == "__main__":
    if sys.argv[1] == "one":
        one(*sys.argv[2:])
    elif sys.argv[1] == "named":
        start_table("The default command", "Shape", "Seconds", "CPU seconds", "Peak MiB", "")
        for k, shape in enumerate(NAMED):
            add_row(str(shape), *(timed(f"n{k}", "command", 240) or {}).values())
    else:
        first, last, limit = [*map(int, sys.argv[1:4]), 60][:3]
        jobs = sys.argv[4:] or JOBS
        start_table("Seconds on random shapes", "Seed", "Shape", *jobs)
        for seed in range(first, last + 1):
            found = (timed(str(seed), job, limit) for job in jobs)
            cells = (
                f"{f['seconds']:.1f} {f['remark']}".strip() if f else f"over {limit}" for f in found
            )
            add_row(str(seed), str(random_shape(seed)), *cells)
