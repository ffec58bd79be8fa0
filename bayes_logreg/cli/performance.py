"""The options of `compare` that ask how well the model and the methods do."""

from argparse import Namespace
from typing import Any

from bayes_logreg.analysis.rehearsal import Rehearsal
from bayes_logreg.analysis.repeats import REPEATS
from bayes_logreg.errors import InputError
from bayes_logreg.estimators.methods import MethodName
from bayes_logreg.model import Model
from bayes_logreg.reading.sources import read_table
from bayes_logreg.results.validation import Validation


def _truth(statements: list[str] | None) -> dict[str, float]:
    found = {}
    for statement in statements or ():
        term, _, value = statement.rpartition("=")
        try:
            found[term.strip()] = float(value if term else "")
        except ValueError:
            raise InputError(
                f"--truth takes a term's log odds ratio, such as smoke=0.7, not {statement!r}."
            ) from None
    return found


def check_options(options: Namespace) -> None:
    """Refuse, before any work, options that would be ignored or cannot be read."""
    if (_truth(options.truth) or options.rows is not None) and not options.rehearse:
        raise InputError("--truth and --rows describe a rehearsal; give --rehearse as well.")
    if options.repeats is not None and not (options.rehearse or options.validate is True):
        raise InputError("--repeats is for --rehearse, or --validate with no file; give one.")
    if options.validate == "":
        raise InputError("--validate was given an empty file name; name a file, or none.")
    if isinstance(options.validate, str) and options.formula is None and options.data:
        raise InputError("Put --validate after the formula, or it takes the next word as its file.")


def _repeats(options: Namespace) -> int:
    return REPEATS if options.repeats is None else options.repeats


def rehearse(model: Model, options: Namespace, asked: dict[str, Any]) -> Rehearsal:
    """`asked` holds the level and the sampling options."""
    truth, repeats = _truth(options.truth), _repeats(options)
    return model.rehearse(options.methods, truth=truth, rows=options.rows, repeats=repeats, **asked)


def validate(
    model: Model, method: MethodName, options: Namespace, asked: dict[str, Any]
) -> Validation:
    """On the file named, or else by bootstrap."""
    if options.validate is True:
        return model.validate(method, repeats=_repeats(options), **asked)
    schema = model.data.schema
    wanted = [*schema.variables, *schema.encoder.formula.outcome_variables]
    table = read_table(options.validate, wanted, options.encoding, None, options.decimal)
    constant = options.trials if str(options.trials).isdecimal() else None
    fit = model.compare([method], **asked)[method]
    return fit.validate(table, trials=constant, level=options.level)
