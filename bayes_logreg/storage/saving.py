"""Write a fit as one netCDF file. docs/saved-fits.md describes the format."""

import secrets
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from bayes_logreg.design.dataset import Dataset
from bayes_logreg.design.schema import Schema, group_key
from bayes_logreg.design.variables import Variable
from bayes_logreg.display import harmless
from bayes_logreg.errors import InputError, option
from bayes_logreg.estimators.draws import Draws
from bayes_logreg.estimators.pooled import Pooled
from bayes_logreg.files import PathLike, replacing
from bayes_logreg.priors.prior import Distribution
from bayes_logreg.reading.columns import Labels
from bayes_logreg.results import idata
from bayes_logreg.results.fit import Fit
from bayes_logreg.results.idata import DRAW, Variables
from bayes_logreg.storage import container

SCALING = ("centre", "scale", "mean", "lowest", "highest", "unit")
PRIOR = ("shift", "location", "scale")


def _exposes_rows(fit: Fit) -> bool:
    """Whether an infinite MLE's cone is bounded by rows that could be read back out of it.

    A cone in a plane gives away only the two ends of the gap in one predictor. One made of
    separated levels has a face for each and nothing more.
    """
    separation = fit._estimate.infinite
    if separation is None or separation.cone is None:
        return False
    faces, dimension = separation.cone.faces.shape
    return dimension > 2 and (faces > dimension or faces == fit.schema.rows.used)


def _without_labels(schema: Schema) -> Schema:
    """Nothing of the columns that name groups or sets is kept but whether they are text."""
    hidden = set(schema.encoder.formula.groups) - {*schema.predictors, *schema.encoder.absorbed}
    quoted = [repr(label) for name in hidden for label in schema.variables[name].levels or ()]
    notes = [note for note in schema.rows.notes if not any(label in note for label in quoted)]
    blank = {
        name: Variable(None if schema.variables[name].levels is None else []) for name in hidden
    }
    return replace(
        schema, variables=schema.variables | blank, rows=replace(schema.rows, notes=notes)
    )


def _with_digests(schema: Schema, draws: Draws) -> tuple[Schema, Draws]:
    """Salted digests in place of the groups' labels, and in the digests' order."""
    salt, start = secrets.token_hex(16), draws.basis.shape.coefficients
    digests = {name: [group_key(x, salt) for x in labels] for name, labels in schema.groups.items()}
    order = np.arange(draws.points.shape[1])
    for each in schema.effects:
        order[start : start + each.effect.size] = start + np.argsort(digests[each.grouping])
        start += each.effect.size
    return (
        replace(schema, groups={name: sorted(own) for name, own in digests.items()}, salt=salt),
        replace(draws, chains=replace(draws.chains, points=draws.chains.points[..., order])),
    )


def _prior(prior: Distribution | None) -> dict[str, Any] | None:
    return {"distribution": prior.name, **prior.stated} if prior else None


def _describe(fit: Fit, schema: Schema) -> dict[str, Any]:
    encoder, priors = schema.encoder, schema.joint_prior
    separation, draws = fit._estimate.infinite, fit._estimate.draws
    return {
        "method": fit.method,
        "formula": {
            "text": encoder.text,
            "dot": encoder.dot,
            "transforms": encoder.state,
            "levels": encoder.levels,
            "references": encoder.references,
            "bases": encoder.bases,
            "absorbed": encoder.absorbed,
            "offset": schema.offset,
        },
        "columns": schema.columns,
        "outcome": asdict(schema.outcome),
        "variables": {name: asdict(variable) for name, variable in schema.variables.items()},
        "missing": schema.missing,
        "products": {name: made._asdict() for name, made in schema.products.items()},
        "rows": asdict(schema.rows),
        "priors": [s._asdict() | {"prior": _prior(s.prior)} for s in priors.statements],
        "groups": schema.groups,
        "effects": [
            {
                "columns": each.columns,
                "term": each.term,
                "sd_prior": _prior(sd),
                **each.effect._asdict(),
            }
            for each, sd in zip(schema.effects, priors.spreads, strict=False)
        ],
        "salt": schema.salt,
        "estimate": {"kind": fit._estimate.kind, **fit._estimate.details},
        "separation": separation
        and {n: getattr(separation, n) for n in ("kind", "rows", "unsettled")},
        "sampler": draws and {"name": draws.chains.sampler, "pareto_k": draws.chains.pareto_k},
        "intervals": [
            {"level": level, "kinds": found.kinds} for level, found in fit._intervals.items()
        ],
        "from_rows": {name: value for name, value in fit._from_rows.items() if name != "aliased"},
    }


def _results(fit: Fit) -> Variables:
    """What a reader without this package needs, in the user's units."""
    covariance = fit.covariance.reindex(index=fit.coef.index, columns=fit.coef.index)
    found = fit._intervals.values()
    return {
        "coef": (("term",), fit.coef.to_numpy()),
        "se": (("term",), fit.se.to_numpy()),
        "covariance": (("term", "other_term"), covariance.to_numpy()),
        "lower": (("level", "term"), np.array([each.lower for each in found])),
        "upper": (("level", "term"), np.array([each.upper for each in found])),
    }


def _scaled(fit: Fit, draws: Draws | None) -> Variables:
    """The same on centred and scaled columns, where no digits cancel in a prediction."""
    estimate, priors = fit._estimate, fit.schema.joint_prior
    found: Variables = {name: (("column",), getattr(fit.schema.scaling, name)) for name in SCALING}
    found |= {f"prior_{name}": (("standard",), getattr(priors, name)) for name in PRIOR}
    found["prior_matrix"] = ("standard", "column_or_gap"), priors.matrix
    found["aliased"] = ("column", "aliased_direction"), fit._aliased
    if draws:
        found["draws"] = (*DRAW, "parameter"), draws.chains.points
    else:
        found["estimate"] = ("coefficient",), estimate.centre
        found["covariance"] = ("coefficient", "other_coefficient"), estimate.spread
    if isinstance(estimate, Pooled):
        found["between"] = ("coefficient", "other_coefficient"), estimate.between
    if estimate.infinite and (cone := estimate.infinite.cone):
        found["limit"] = ("coefficient",), estimate.infinite.limits
        found["cone_basis"] = ("coefficient", "direction"), cone.basis
        found["cone_faces"] = ("face", "direction"), cone.faces
        found["cone_inside"] = ("direction",), cone.inside
    return {name: each for name, each in found.items() if each[1].size}


def _rows(data: Dataset) -> Variables:
    problem = data.problem
    found: Variables = {
        "scaled_design": (("column", "row"), problem.design.T),
        "counts": (("class", "row"), problem.counts),
        "offset": (("row",), problem.offset[0]),
    }
    if data.positions is not None:
        found["position"] = ("row",), data.positions
    if problem.family.sets is not None:
        found["set"] = ("row",), problem.family.sets
    for k, grouping in enumerate(problem.groups):
        found[f"group_{k}"] = ("row",), grouping.index
    for k, name in enumerate(data.schema.variables if data.stored_columns is not None else ()):
        column = data.columns[name]
        found[f"variable_{k}"] = ("row",), column.codes if isinstance(column, Labels) else column
    return found


def save(fit: Fit, path: PathLike, include_data: bool = False) -> None:
    """Write a fit to a netCDF file, whole or not at all.

    The training rows, and the labels of any groups, are left out unless `include_data` is true.
    """
    import xarray as xr

    if not isinstance(fit, Fit):
        raise InputError("Only a Fit can be saved; get one with model.fit(method).")
    if fit.schema.rows.imputations and fit._estimate.infinite:
        raise InputError(
            "The MLE is infinite in some imputations, each with a limit of its own, so it cannot "
            "be saved; save another method."
        )
    if fit.schema.rows.imputations and include_data:
        raise InputError(
            "A saved fit holds one table, and this fit has one for each imputation; leave out "
            f"{option('include_data', True)}."
        )
    rows = _rows(fit.require_data("Saving the data")) if include_data else None
    if not include_data and _exposes_rows(fit):
        raise InputError(
            "This infinite MLE is defined by the training rows at the boundary, so saving it "
            f"would save them; give {option('include_data', True)}, or save another method."
        )
    fit._work_out_what_needs_rows()
    schema, draws = fit.schema, fit._estimate.draws
    if draws and schema.groups and not (include_data or schema.salt):
        schema, draws = _with_digests(schema, draws)
    schema = schema if include_data else _without_labels(schema)

    terms = list(map(harmless, fit.coef.index))
    labels = {"term": terms, "other_term": terms, "level": list(fit._intervals)}
    groups = {
        "scaled": xr.Dataset(_scaled(fit, draws)),
        "summary": xr.Dataset(_results(fit), labels),
    }
    if draws:
        chains = draws.chains
        posterior = idata.parameters(draws.basis.shape, schema, chains.points)
        stats: Variables = {name: (DRAW, values) for name, values in chains.stats.items()}
        groups["posterior"] = idata.labelled(posterior, schema, chains.sampler)
        groups["sample_stats"] = idata.labelled(stats, schema, chains.sampler)
    if rows:
        groups["data"] = xr.Dataset(rows)
    content = container.to_bytes(_describe(fit, schema), xr.DataTree.from_dict(groups))
    with replacing(path, [fit.data.path if fit.data else None]) as scratch:
        scratch.write_bytes(content)
