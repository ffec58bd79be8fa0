"""Turn a file of format 1 into the contents of format 2.

Format 1 has flat arrays in the group `fit`, and one of them is JSON for a tree of records.
Its priors were independent on the design's columns, with the intercept's at their means.
"""

import hashlib
import io
import json
import re
from typing import Any

import numpy as np

from bayes_logreg.numerics.blocks import Array
from bayes_logreg.storage.container import Contents

KINDS = {"mle": "maximum", "firth": "penalised maximum", "map": "mode"}
DETAILS = {"mle": (), "firth": ("optima", "deciding_row"), "map": ("learned_scale",)}
SPREADS = {
    "Exponential": ("exponential", "rate"),
    "HalfNormal": ("half_normal", "sigma"),
    "HalfStudentT": ("half_student_t", "df", "sigma"),
    "LogNormal": ("learned_scale", "median", "log_sd"),
}


def _unpack(packed: Any, arrays: dict[str, Array]) -> Any:
    match packed:
        case {"array": name, "shape": shape, "fortran": fortran}:
            return arrays[name].reshape(shape, order="F" if fortran else "C")
        case {"fields": dict(fields)}:
            return {name: _unpack(item, arrays) for name, item in fields.items()}
        case {"pairs": pairs}:
            return {key: _unpack(item, arrays) for key, item in pairs}
        case {"tuple": items} | [*items]:
            return [_unpack(item, arrays) for item in items]
    return packed


def _read(content: bytes) -> dict[str, Any]:
    """Text attributes lie in the part of the file on which HDF5 can hang, so none is asked for."""
    import h5py

    with h5py.File(io.BytesIO(content)) as file:
        arrays = {k: item[()] for k, item in file["fit"].items() if not k.endswith("_length")}
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(arrays[name].astype(arrays[name].dtype.newbyteorder("<")).tobytes())
    if digest.hexdigest().encode() not in content:
        raise ValueError("the checksum differs")
    return _unpack(json.loads(arrays["description"].tobytes()), arrays)


def _spread(text: str, exact: dict[str, float] | None) -> dict[str, Any]:
    """From text such as 'HalfNormal(1)', unless the file has the rows and so the numbers."""
    kind, _, rest = text.partition("(")
    name, *arguments = SPREADS[kind]
    numbers = map(float, re.findall(r"\d[\d.]*(?:e[-+]\d+)?", rest))
    return {"distribution": name, **(exact or dict(zip(arguments, numbers, strict=True)))}


def _priors(schema: dict[str, Any], learned: dict[str, float] | None) -> Contents:
    scaling, statements, numbers = schema["scaling"], [], []
    for j, used in enumerate(schema["priors"][: len(schema["columns"])]):
        mu, sigma, unit = used["location"] or 0.0, used["scale"] or 1.0, 1.0
        prior = {"distribution": "normal", "mu": mu, "sigma": sigma}
        if used["kind"] == "StudentT":
            prior |= {"distribution": "student_t", "df": used["df"]}
        elif used["kind"] == "Flat":
            prior = {"distribution": "flat"}
        elif used["kind"] == "LearnedScale":
            prior, sigma, unit = _spread(schema["priors"][-1]["kind"], learned), 1.0, 1 / sigma
        meaning = "intercept" if scaling["intercept"] and not j else "named"
        statements.append(
            {"term": used["term"], "meaning": meaning, "prior": prior, "unit": unit, "rows": [j]}
        )
        numbers.append((0.0, mu, sigma, unit))
    shift, location, scale, units = np.transpose(numbers)
    matrix = np.diag(units / scaling["scale"])
    if scaling["intercept"]:
        matrix[0] = scaling["mean"]
    arrays = {"matrix": matrix, "shift": shift, "location": location, "scale": scale}
    return Contents({"priors": statements}, {f"scaled/prior_{k}": v for k, v in arrays.items()})


def _estimate(fit: dict[str, Any]) -> Contents:
    old, method = fit["estimate"], fit["method"]
    if method == "posterior":
        chains = old["chains"]
        details = {name: old[name] for name in ("seed", "heavy_tailed", "attempts")}
        sampler = {"name": chains["sampler"], "pareto_k": chains["pareto_k"]}
        arrays = {"scaled/draws": chains["points"]}
        for name, values in chains["stats"].items():
            arrays[f"sample_stats/{name}"] = values.astype(bool) if values.itemsize == 1 else values
        return Contents({"estimate": {"kind": "draws", **details}, "sampler": sampler}, arrays)

    said: dict[str, Any] = {
        "estimate": {"kind": KINDS[method], **{k: old[k] for k in DETAILS[method]}}
    }
    arrays = {"scaled/estimate": old["point"], "scaled/covariance": old["covariance"]}
    if separation := old["separation"]:
        said["estimate"]["kind"] = "limit"
        said["separation"] = {"kind": separation["kind"], "rows": separation["rows"]}
        arrays["scaled/limit"] = separation["limits"]
        arrays |= {f"scaled/cone_{name}": values for name, values in separation["cone"].items()}
    return Contents(said, arrays)


def _rows(data: dict[str, Any]) -> dict[str, Array]:
    problem, columns = data["problem"], data["stored_columns"]
    arrays = {
        "scaled_design": problem["design"].T,
        "counts": problem["counts"],
        "offset": problem["offset"][0],
        **{f"group_{k}": grouping["index"] for k, grouping in enumerate(problem["groups"])},
    }
    if columns is not None:
        arrays["position"] = data["positions"]
        for k, column in enumerate(map(columns.get, data["schema"]["variables"])):
            arrays[f"variable_{k}"] = column["codes"] if isinstance(column, dict) else column
    return {f"data/{name}": values for name, values in arrays.items()}


def convert(content: bytes) -> Contents:
    """The same fit, with the priors that it was fitted under."""
    fit = _read(content)
    schema, data, intervals = fit["schema"], fit.get("data"), fit["known_intervals"]
    problem = data["problem"] if data else {}
    priors = _priors(schema, problem.get("priors", {}).get("learned_scale"))
    estimate, effects = _estimate(fit), []
    for k, (name, labels) in enumerate(schema["groups"].items()):
        text = schema["priors"][len(schema["columns"]) + k]["kind"]
        exact = problem["groups"][k]["prior"] if data else None
        effects.append(
            {
                "columns": [name],
                "term": "Intercept",
                "size": len(labels),
                "sd_prior": _spread(text, exact),
            }
        )
    row = re.search(r" Row (.*) alone decides", " ".join(fit["notes"]), re.DOTALL)
    encoder = schema["encoder"]
    description = {
        "method": fit["method"],
        "formula": encoder | {"transforms": encoder["state"], "offset": schema["offset"]},
        **{name: schema[name] for name in ("columns", "outcome", "variables", "missing", "rows")},
        "groups": schema["groups"],
        "effects": effects,
        "salt": "",
        "separation": None,
        "intervals": [
            {"level": level, "kinds": each["kinds"]} for level, each in intervals.items()
        ],
        "from_rows": {"deciding_row": row[1]} if row else {},
    }
    arrays = {f"scaled/{k}": v for k, v in schema["scaling"].items() if k != "intercept"}
    for side in ("lower", "upper"):
        arrays[f"summary/{side}"] = np.array([each[side] for each in intervals.values()])
    return Contents(
        description | priors.description | estimate.description,
        arrays | priors.arrays | estimate.arrays | (_rows(data) if data else {}),
    )
