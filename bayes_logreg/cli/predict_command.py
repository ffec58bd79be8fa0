"""`predict`: new rows in, the same rows with predictions out."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

import pandas as pd

from bayes_logreg import progress
from bayes_logreg.display import harmless
from bayes_logreg.errors import InputError
from bayes_logreg.files import check_destination, check_extension, replacing
from bayes_logreg.reading.sources import read_table
from bayes_logreg.reporting.export import csv_pieces, json_ready
from bayes_logreg.results.fit import Fit
from bayes_logreg.results.prediction import FIELDS
from bayes_logreg.storage.loading import load


def _as_json(fit: Fit, predictions: pd.DataFrame, level: float) -> str:
    rows: list[dict[str, Any]] = json_ready(predictions)
    outcome = fit.schema.outcome
    if outcome.event is None:
        for row in rows:
            for name in FIELDS:
                row[name] = {label: row.pop(f"{name}[{label}]") for label in outcome.classes}
    result = {"method": fit.method, "event": outcome.event, "level": level, "predictions": rows}
    return json.dumps(result, allow_nan=False) + "\n"


def run(options: Namespace, arguments: list[str]) -> Iterable[str]:
    """The text to print."""
    source = "/dev/stdin" if options.data == "-" else options.data
    inputs = [os.path.expanduser(path) for path in (options.fit, source)]
    if options.output is not None:
        check_destination(options.output, inputs)
        check_extension(options.output, [".json"] if options.json else [".csv", ".txt"])
    fit = load(options.fit)
    table = read_table(
        options.data, list(fit.schema.variables), options.encoding, options.sheet, options.decimal
    )
    if table.frame.empty:
        raise InputError("The table has no rows of data; check that the file is complete.")
    with progress.task("Predicting"):
        predictions = fit.predict(table, options.level, options.threshold, options.missing or ())
    for note in table.notes:
        print(f"note: {harmless(note)}", file=sys.stderr)

    pieces: Iterable[str]
    if options.json:
        pieces = [_as_json(fit, predictions, options.level)]
    else:
        while set(predictions.columns) & set(table.names):
            predictions = predictions.rename(
                columns=lambda name: f"{name}_fit" if name in table.names else name
            )
        pieces = csv_pieces(pd.concat([table.frame, predictions], axis="columns"))
    if options.output is None:
        return pieces
    with replacing(options.output, inputs) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(pieces)
    return []
