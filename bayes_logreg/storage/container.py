"""A netCDF file with a digest after its last byte. docs/saved-fits.md describes the format.

HDF5 can loop for ever, deaf to Ctrl-C, on a damaged file. So nothing is handed to it but bytes
that match their digest or, for a file that has none, requests for plain numbers.
"""

import hashlib
import io
import json
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayes_logreg import __version__
from bayes_logreg.numerics.blocks import Array

if TYPE_CHECKING:
    from xarray import DataTree

FORMAT = "bayes_logreg fit"
FORMAT_VERSION = 2
MARK = b"\nsha256 "
DIGEST_LENGTH = 64


class Contents(NamedTuple):
    """A saved fit: its JSON description, and its arrays by path."""

    description: dict[str, Any]
    arrays: dict[str, Array]


def _trailer(body: bytes) -> bytes:
    return MARK + hashlib.sha256(body).hexdigest().encode()


def _strict(value: Any) -> Any:
    """JSON has no NaN, and knows nothing of NumPy."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not np.isfinite(value) else value


def to_bytes(description: dict[str, Any], tree: "DataTree") -> bytes:
    """The whole file."""
    tree.attrs = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"bayes_logreg {__version__}",
        "description": json.dumps(_strict(description)),
    }
    # Through memory, because HDF5 cannot recover from a disk that fills up under it. The copy
    # releases a buffer that crashes Python's garbage collector if a traceback keeps it alive.
    body = bytes(tree.to_netcdf(engine="h5netcdf"))
    return body + _trailer(body)


def format_version(content: bytes) -> int | None:
    """None for a netCDF file that is not a saved fit. Raises if it is damaged."""
    import h5py

    end = len(content) - len(MARK) - DIGEST_LENGTH
    sealed = content[end:].startswith(MARK)
    if sealed and content[end:] != _trailer(content[:end]):
        raise ValueError("the digest differs")
    with h5py.File(io.BytesIO(content)) as file:
        version = file.attrs.get("format_version")
    version = None if version is None else int(np.ravel(version)[0])
    if version == FORMAT_VERSION and not sealed:
        raise ValueError("the digest is missing")
    return version


def from_bytes(content: bytes) -> Contents:
    """Of a file whose `format_version` is the present one."""
    import h5py

    arrays: dict[str, Array] = {}

    def keep(path: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.dtype.kind != "O":
            arrays[path] = item[()].astype(bool) if item.attrs.get("dtype") == "bool" else item[()]

    with h5py.File(io.BytesIO(content)) as file:
        file.visititems(keep)
        return Contents(json.loads(file.attrs["description"]), arrays)
