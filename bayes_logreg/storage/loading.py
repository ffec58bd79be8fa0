"""Read a saved fit. Nothing in the file is run."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bayes_logreg.core.problem import Grouping, Problem
from bayes_logreg.core.separation import Separation
from bayes_logreg.core.shape import Effect, Shape
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.design.groupings import GroupEffect
from bayes_logreg.design.outcome import Outcome
from bayes_logreg.design.products import Product
from bayes_logreg.design.schema import Schema
from bayes_logreg.design.variables import RowsUsed, Variable
from bayes_logreg.errors import InputError
from bayes_logreg.estimators.draws import Draws
from bayes_logreg.estimators.estimate import Basis, Estimate, Intervals
from bayes_logreg.estimators.firth.estimate import PenalisedMaximum
from bayes_logreg.estimators.intervals.limit import Limit
from bayes_logreg.estimators.intervals.profile import Maximum
from bayes_logreg.estimators.map import Mode
from bayes_logreg.estimators.pooled import Pooled
from bayes_logreg.estimators.pooled_draws import PooledDraws
from bayes_logreg.families import find_family
from bayes_logreg.families.conditional import Conditional
from bayes_logreg.families.family import Family
from bayes_logreg.files import PathLike
from bayes_logreg.formula.encoder import Encoder
from bayes_logreg.numerics.cone import Cone
from bayes_logreg.numerics.scaling import Scaling
from bayes_logreg.priors import PRIORS
from bayes_logreg.priors.correlations import Correlations
from bayes_logreg.priors.group_effects import GroupEffects
from bayes_logreg.priors.joint import Priors, Statement
from bayes_logreg.reading.columns import Column, Labels
from bayes_logreg.results.fit import Fit
from bayes_logreg.sampling.chains import Chains
from bayes_logreg.storage import container, version_1
from bayes_logreg.storage.container import Contents
from bayes_logreg.storage.saving import PRIOR, SCALING

POINTS = {kind.kind: kind for kind in (Maximum, PenalisedMaximum, Limit, Mode, Pooled)}
DRAWS = {kind.kind: kind for kind in (Draws, PooledDraws)}


def _prior(described: dict[str, Any]) -> Any:
    numbers = dict(described)
    return {kind.name: kind for kind in PRIORS}[numbers.pop("distribution")](**numbers)


def _schema(contents: Contents, family: Family) -> Schema:
    said, arrays = contents
    formula = said["formula"]
    effects = [
        GroupEffect(
            each["columns"],
            each["term"],
            Effect(**{k: each[k] for k in Effect._fields if k in each}),
        )
        for each in said["effects"]
    ]
    learned = (formula[k] for k in ("text", "dot", "transforms", "levels", "references", "bases"))
    encoder = Encoder(*learned)
    encoder.absorbed = formula.get("absorbed", [])
    # This parses the formula afresh, so a file's formula meets the same allow-list as a user's.
    if [column.name for column in encoder.columns] != said["columns"]:
        raise ValueError("the formula and the terms differ")
    priors = Priors(
        tuple(
            Statement(**each | {"prior": _prior(each["prior"]), "rows": tuple(each["rows"])})
            for each in said["priors"]
        ),
        arrays["scaled/prior_matrix"],
        **{name: arrays[f"scaled/prior_{name}"] for name in PRIOR},
        mixing=family.mixing,
        groups=tuple(
            (GroupEffects(_prior(each["sd_prior"])), each["size"]) for each in said["effects"]
        ),
        correlations=Correlations(tuple(each.effect.correlated for each in effects)),
    )
    return Schema(
        encoder,
        said["columns"],
        Outcome(**said["outcome"]),
        {
            name: Variable(**{k: v for k, v in each.items() if v is not None})
            for name, each in said["variables"].items()
        },
        Scaling(encoder.formula.intercept, *(arrays[f"scaled/{name}"] for name in SCALING)),
        priors,
        RowsUsed(**said["rows"]),
        said["groups"],
        formula["offset"],
        said["missing"],
        said["salt"],
        {name: Product(**made) for name, made in said.get("products", {}).items()},
        effects,
    )


def _dataset(contents: Contents, schema: Schema, family: Family) -> Dataset:
    arrays = contents.arrays
    design = np.asfortranarray(arrays["data/scaled_design"].T)
    problem = Problem(
        design,
        arrays["data/counts"],
        np.broadcast_to(arrays["data/offset"], (family.equations, len(design))),
        schema.scaling,
        schema.joint_prior,
        Conditional.in_sets(arrays["data/set"], arrays["data/counts"])
        if "data/set" in arrays
        else family,
        tuple(schema.columns),
        tuple(
            Grouping(arrays[f"data/group_{k}"], each.effect)
            for k, each in enumerate(schema.effects)
        ),
    )
    if "data/position" not in arrays:  # plain arrays, which the design holds
        return Dataset(problem, schema)
    columns: dict[str, Column] = {}
    for k, (name, variable) in enumerate(schema.variables.items()):
        values = arrays[f"data/variable_{k}"]
        columns[name] = Labels(values, tuple(variable.levels)) if variable.levels else values
    return Dataset(problem, schema, arrays["data/position"], stored_columns=columns)


def _estimate(contents: Contents, schema: Schema, basis: Basis) -> Estimate:
    said, arrays = contents
    details = dict(said["estimate"])
    if (kind := details.pop("kind")) in DRAWS:
        stats = {
            name.removeprefix("sample_stats/"): values
            for name, values in arrays.items()
            if name.startswith("sample_stats/") and values.ndim == 2
        }
        chains = Chains(arrays["scaled/draws"], said["sampler"]["name"], stats)
        if (pareto_k := said["sampler"]["pareto_k"]) is not None:
            chains = replace(chains, pareto_k=pareto_k)
        return DRAWS[kind](basis, chains, **details)
    if kind == Pooled.kind:
        details["between"] = arrays["scaled/between"]
    if said["separation"]:
        cone = Cone(*(arrays[f"scaled/cone_{name}"] for name in ("basis", "faces", "inside")))
        details["separation"] = Separation(
            limits=arrays["scaled/limit"], cone=cone, **said["separation"]
        )
    return POINTS[kind](basis, arrays["scaled/estimate"], arrays["scaled/covariance"], **details)


def _fit(contents: Contents) -> Fit:
    said, arrays = contents
    family = find_family(said["outcome"]["family"]).of(len(said["outcome"]["classes"]))
    schema = _schema(contents, family)
    data = _dataset(contents, schema, family) if "data/counts" in arrays else None
    effects = tuple(each.effect for each in schema.effects)
    shape = Shape(
        family.equations, len(schema.columns), effects, family.gaps, schema.joint_prior.local_scales
    )
    basis = Basis.of(data.problem) if data else Basis(family, shape, schema.scaling, None)
    intervals = {
        each["level"]: Intervals(
            arrays["summary/lower"][k], arrays["summary/upper"][k], each["kinds"]
        )
        for k, each in enumerate(said["intervals"])
    }
    from_rows = said["from_rows"]
    if "scaled/aliased" in arrays:
        from_rows["aliased"] = arrays["scaled/aliased"]
    return Fit(
        said["method"], _estimate(contents, schema, basis), schema, data, intervals, from_rows
    )


def load(path: PathLike) -> Fit:
    """Read a fit that `save` wrote, in this release or an earlier one."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"There is no file {path}; check the name and the folder.")
    try:
        with warnings.catch_warnings(action="ignore"):
            version = container.format_version(content := file.read_bytes())
            if version is None:
                raise InputError(f"{path} is not a saved fit; make one by saving a fit.")
            if version > container.FORMAT_VERSION:
                raise InputError(
                    f"{path} has the newer format version {version}; upgrade bayes_logreg to "
                    "open it."
                )
            return _fit((version_1.convert if version == 1 else container.from_bytes)(content))
    except InputError:
        raise
    except Exception as error:  # HDF5, NumPy and JSON each fail in their own ways
        raise InputError(f"{path} is damaged or is not a saved fit; save the fit again.") from error
