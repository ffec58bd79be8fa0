"""Save a fit as one netCDF file, and load it. docs/saved-fits.md describes the format."""

import hashlib
import json
import warnings
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bayes_logreg import __version__
from bayes_logreg.core import distributions
from bayes_logreg.core.priors import Priors
from bayes_logreg.core.problem import Grouping, Problem, Shape
from bayes_logreg.core.separation import Separation
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.design.outcome import Outcome
from bayes_logreg.design.schema import Schema, TermPriorUsed
from bayes_logreg.design.variables import RowsUsed, Variable
from bayes_logreg.errors import InputError
from bayes_logreg.estimators.estimate import Intervals, PointEstimate, PosteriorEstimate
from bayes_logreg.files import PathLike, replacing
from bayes_logreg.formula.encoder import Encoder
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.cone import Cone
from bayes_logreg.numerics.scaling import Scaling
from bayes_logreg.reading.columns import Labels
from bayes_logreg.results import idata
from bayes_logreg.results.fit import Fit
from bayes_logreg.sampling.chains import Chains

FORMAT = "bayes_logreg fit"
FORMAT_VERSION = 1
# The only things that loading can construct. Their names and fields are part of the format.
RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Fit, PointEstimate, PosteriorEstimate, Chains, Intervals, Separation, Cone, Shape),
        *(Schema, Encoder, Outcome, Variable, Scaling, TermPriorUsed, RowsUsed),
        *(Dataset, Problem, Priors, Grouping, Labels),
        *(distributions.Exponential, distributions.HalfNormal, distributions.HalfStudentT),
        distributions.LearnedScale,
    )
}
NEVER_SAVED = {"PointEstimate.profile", "Separation.ruled_out", "Dataset.path", "Dataset.index"}


def _pack(value: Any, arrays: dict[str, Array], skip: set[str]) -> Any:
    """JSON for a value; its arrays go into `arrays`."""
    if isinstance(value, np.ndarray):
        name = f"array_{len(arrays)}"
        arrays[name] = np.ravel(value, order="F" if value.flags.f_contiguous else "C")
        return {"array": name, "shape": value.shape, "fortran": value.flags.f_contiguous}
    if is_dataclass(value):
        kind = type(value).__name__
        kept = [field.name for field in fields(value) if f"{kind}.{field.name}" not in skip]
        return {
            "record": kind,
            "fields": {name: _pack(getattr(value, name), arrays, skip) for name in kept},
        }
    if isinstance(value, dict):
        return {"pairs": [[key, _pack(item, arrays, skip)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [_pack(item, arrays, skip) for item in value]}
    if isinstance(value, list):
        return [_pack(item, arrays, skip) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _unpack(packed: Any, arrays: dict[str, Array]) -> Any:
    match packed:
        case {"array": name, "shape": shape, "fortran": fortran}:
            return arrays[name].reshape(shape, order="F" if fortran else "C")
        case {"record": kind, "fields": dict(stored)}:
            return RECORDS[kind](**{name: _unpack(item, arrays) for name, item in stored.items()})
        case {"pairs": pairs}:
            return {key: _unpack(item, arrays) for key, item in pairs}
        case {"tuple": items}:
            return tuple(_unpack(item, arrays) for item in items)
        case list():
            return [_unpack(item, arrays) for item in packed]
    return packed


def _checksum(arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(arrays[name].astype(arrays[name].dtype.newbyteorder("<")).tobytes())
    return digest.hexdigest()


def _exposes_rows(fit: Fit) -> bool:
    """Whether an infinite MLE's cone is bounded by rows that could be read back out of it.

    A cone in a plane gives away only the two ends of the gap in one predictor. One made of
    separated levels has a face for each and nothing more.
    """
    separation = fit.estimate.separation if isinstance(fit.estimate, PointEstimate) else None
    if separation is None or separation.cone is None:
        return False
    faces, dimension = separation.cone.faces.shape
    return dimension > 2 and (faces > dimension or faces == fit.schema.rows.used)


def save(fit: Fit, path: PathLike, include_data: bool = False) -> None:
    """Write a fit to a netCDF file, whole or not at all.

    The training rows are left out unless `include_data` is true.
    """
    import xarray as xr

    if not isinstance(fit, Fit):
        raise InputError("Only a Fit can be saved; get one with model.fit(method).")
    if include_data:
        fit.require_data("Saving the data")
    elif _exposes_rows(fit):
        raise InputError(
            "This infinite MLE is defined by the training rows at the boundary, so saving it "
            "would save them; give include_data=True (--save-data), or save another method."
        )
    fit.intervals()  # a profile needs the rows, so it is worked out now
    arrays: dict[str, Array] = {}
    description = _pack(fit, arrays, NEVER_SAVED if include_data else NEVER_SAVED | {"Fit.data"})
    arrays["description"] = np.frombuffer(json.dumps(description).encode(), dtype=np.uint8)

    tree = xr.DataTree()
    if isinstance(fit.estimate, PosteriorEstimate):
        tree = idata.build(fit.estimate, fit.schema)
    tree["fit"] = xr.Dataset({name: (f"{name}_length", array) for name, array in arrays.items()})
    tree.attrs = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"bayes_logreg {__version__}",
        "sha256": _checksum(arrays),
    }
    # Through memory, because HDF5 cannot recover from a disk that fills up under it. The copy
    # releases a buffer that crashes Python's garbage collector if a traceback keeps it alive.
    content = bytes(tree.to_netcdf(engine="h5netcdf"))
    with replacing(path, [fit.data.path if fit.data else None]) as scratch:
        scratch.write_bytes(content)


def _read(path: Path) -> Fit:
    import xarray as xr

    with xr.open_dataset(path, engine="h5netcdf", decode_cf=False, phony_dims="sort") as root:
        attributes = dict(root.attrs)
    if attributes.get("format") != FORMAT:
        raise InputError(f"{path} is not a saved fit; make one with --save or blr.save.")
    if attributes["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has the newer format version {attributes['format_version']}; upgrade "
            "bayes_logreg to open it."
        )
    stored = xr.load_dataset(path, engine="h5netcdf", group="fit")
    arrays = {str(name): variable.to_numpy() for name, variable in stored.items()}
    if _checksum(arrays) != attributes["sha256"]:
        raise ValueError("the checksum differs")
    fit = _unpack(json.loads(arrays["description"].tobytes()), arrays)
    # This parses the formula afresh, so a file's formula meets the same allow-list as a user's.
    if [column.name for column in fit.schema.encoder.columns] != fit.schema.columns:
        raise ValueError("the formula and the terms differ")
    return fit


def load(path: PathLike) -> Fit:
    """Read a fit that `save` wrote. Nothing in the file is run."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"There is no file {path}; check the name and the folder.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return _read(file)
    except InputError:
        raise
    except Exception as error:  # HDF5, xarray and JSON each fail in their own ways
        raise InputError(f"{path} is damaged or is not a saved fit; save the fit again.") from error
