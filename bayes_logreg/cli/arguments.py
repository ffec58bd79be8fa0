"""The command line's options. Nothing heavy is imported here, so that --help is instant."""

import argparse
import os
import shlex
import sys
from typing import NoReturn

from bayes_logreg import __version__
from bayes_logreg.errors import InputError


class Parser(argparse.ArgumentParser):
    """Reports a mistake as one sentence, like any other bad input."""

    def error(self, message: str) -> NoReturn:
        if message.endswith("expected one argument"):
            message += " (join a value that starts with - to its option with =)"
        raise InputError(f"{message[:1].upper()}{message[1:]}; see {self.prog} --help.")


def as_flag(name: str, value: object) -> str:
    """A keyword of the Python API as it is typed on the command line."""
    renamed = {"priors": "prior", "include_data": "save-data", "labels": "label"}
    flag = "--" + renamed.get(name, name).replace("_", "-")
    if value is None or value is True:
        return flag
    return f"{flag} {str(value)!r}" if name == "decimal" else f"{flag} {shlex.quote(str(value))}"


def _add_shared(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--level", type=float, default=0.95, help="of intervals (default 0.95)")
    parser.add_argument(
        "--missing",
        metavar="TOKEN",
        action="append",
        help="a missing value, or COL=TOKEN for one column; '' means only empty cells",
    )
    parser.add_argument("--encoding", help="of a text, Stata or SPSS file, if guessed wrongly")
    parser.add_argument("--sheet", metavar="NAME", help="of a workbook")
    parser.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")
    parser.add_argument("--json", action="store_true", help="print strict JSON and nothing else")


def _add_compare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "data", nargs="?", metavar="DATA", help="CSV, TSV, Excel, Parquet, Stata or SPSS file, or -"
    )
    add(
        "formula", nargs="?", metavar="FORMULA", help="such as 'low ~ age + C(race) + (1 | clinic)'"
    )
    add("--methods", default="mle,firth,map,posterior", metavar="LIST", help="default: %(default)s")
    _add_shared(parser)

    add = parser.add_argument_group("the question").add_argument
    add("--exposure", metavar="NAME", help="lead with its odds ratio and risk difference")
    add("--by", metavar="NAME", help="also within each subgroup of this variable")
    add("--per", metavar="NAME=UNIT", action="append", help="such as age=10 or 'age=10 years'")
    add("--label", metavar="NAME=TEXT", action="append", help="what to call a variable")

    add = parser.add_argument_group("the data").add_argument
    add("--event", metavar="LEVEL", help="the outcome value that is the event")
    add("--family", default="binary", help="binary (the default), multinomial or ordinal")
    add("--order", metavar="A,B,C", help="an ordinal outcome's classes, the lowest first")
    add("--trials", metavar="COL|N", help="totals, for a count or a proportion of successes")
    add("--weights", metavar="COL", help="frequency weights")
    add("--offset", metavar="COL", help="added to the log odds")
    add("--real", metavar="NUMBER", action="append", help="a value, such as 999, that is no code")
    add(
        "--impute",
        nargs="?",
        const=True,
        default=False,
        type=int,
        metavar="M",
        help="impute missing predictors M times (default 20), and pool the results",
    )

    add = parser.add_argument_group("the posterior").add_argument
    add(
        "--prior",
        action="append",
        help="'normal(0,1)' for all slopes, or 'age=normal(0,0.1)'; repeatable",
    )
    add(
        "--sampler", default="auto", choices=["auto", "hmc", "nuts", "independence"], type=str.lower
    )
    add(
        "--draws",
        type=int,
        metavar="N",
        help="per chain (default 1000; more if diagnostics are poor)",
    )
    add("--chains", type=int, default=4, metavar="N", help="default 4")
    add("--seed", type=int, default=0, metavar="N", help="default 0")

    add = parser.add_argument_group("more analysis").add_argument
    add("--steadiness", action="store_true", help="widen the prior, drop a row, flip an outcome")
    add("--sensitivity", action="store_true", help="does the prior decide each conclusion?")
    add("--checks", action="store_true", help="leave-one-out checks of the last method listed")
    add("--groups", action="store_true", help="list each group by name, with its own effects")

    add = parser.add_argument_group("how well it does").add_argument
    add(
        "--validate",
        nargs="?",
        const=True,
        metavar="FILE",
        help="score the last method listed on new rows, or with no file by bootstrap",
    )
    add("--rehearse", action="store_true", help="try each method on outcomes with a known truth")
    add("--truth", metavar="TERM=LOG_OR", action="append", help="to rehearse; default: Firth's")
    add("--rows", type=int, metavar="N", help="rehearse a study of this size")
    add("--repeats", type=int, metavar="N", help="resamples or simulations (default 200)")

    add = parser.add_argument_group("files to write").add_argument
    add("--paper-table", metavar="FILE", help="crude and adjusted, by the last method listed")
    add("--table", metavar="FILE", help="every estimate. Both: .docx .xlsx .html .csv .md .tex")
    add("--plot", metavar="FILE", help="the overview as .png, .svg or .pdf")
    add("--groups-plot", metavar="FILE", help="a forest plot of the groups, by name")
    add("--report", metavar="FILE.html", help="a self-contained report")
    add("--save", metavar="FILE.nc", help="the fit of the last method listed")
    add("--save-data", action="store_true", help="put the training rows into the saved fit")


def build_parser() -> Parser:
    """Both commands."""
    parser = Parser(
        prog="bayes-logreg", description="Logistic regression for small, sparse or separated data."
    )
    parser.add_argument("--version", action="version", version=f"bayes_logreg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="compare|predict")
    summary = "Fit the MLE, Firth's method, MAP and the posterior side by side."
    description = f"{summary} With no DATA, a lesson on seven students."
    _add_compare(commands.add_parser("compare", help=summary, description=description))

    summary = "Predict from a saved fit. Prints the new rows as CSV, with predictions added."
    predict = commands.add_parser("predict", help=summary, description=summary)
    predict.add_argument("fit", metavar="FIT", help="a file written by --save")
    predict.add_argument("data", metavar="NEW_DATA", help="a table of new rows, or -")
    predict.add_argument("--threshold", type=float, default=0.5, help="for the class (default 0.5)")
    predict.add_argument("--output", metavar="FILE", help="write the CSV here")
    _add_shared(predict)
    return parser


def parse(arguments: list[str]) -> argparse.Namespace:
    """Options may come before, between or after a command's other arguments."""
    parser = build_parser()
    options, rest = parser.parse_known_args(arguments)
    # argparse gives up on optional positionals once it has passed an option.
    for name in ("data", "formula"):
        if rest and getattr(options, name, "") is None and (rest[0] == "-" or rest[0][:1] != "-"):
            setattr(options, name, rest.pop(0))
    if getattr(options, "formula", None) and sys.getfilesystemencoding() == "ascii":
        options.formula = os.fsencode(options.formula).decode(errors="replace")
    if rest:
        hint = (
            " (put the formula in quotes)"
            if options.command == "compare" and rest[0][:2] != "--"
            else ""
        )
        parser.prog += f" {options.command}"
        parser.error(f"unexpected argument {rest[0]}{hint}")
    return options
