"""The PyMC model's log density as a C function, which nutpie calls without Python.

Data arrive as a table of addresses and shapes, so one compilation serves every problem of a
structure. Numba keeps the result on disk, and PyMC is imported only when it is not there.
"""

import hashlib
import threading
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import carray, types
from numba.extending import intrinsic, overload

from bayes_logreg import progress
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.sampling.structure import Numbers, Structure
from bayes_logreg.sampling.whitening import Whitening

_DOUBLES = types.CPointer(types.double)
_compiling = threading.Lock()
_recipes: dict[str, tuple[Structure, tuple[Numbers, Whitening]]] = {}
_compiled: dict[Structure, Any] = {}


def address_table(arrays: list[Array]) -> Array:
    """(arrays, 3): each array's address, first length and last length."""
    return np.array([(a.ctypes.data, a.shape[0], a.shape[-1]) for a in arrays], dtype=np.int64)


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), build


@numba.njit
def _vector(entry: Array, dtype: Any = np.float64) -> Array:
    return carray(_pointer(entry[0]), entry[1], dtype)


@numba.njit
def _matrix(entry: Array, dtype: Any = np.float64) -> Array:
    return carray(_pointer(entry[0]), (entry[1], entry[2]), dtype)


def _evaluate(key: str, z: Array, table: Any) -> tuple[Array, Array]:
    raise NotImplementedError("Only compiled code can call this.")


@overload(_evaluate, prefer_literal=True)
def _build_from_pymc(key, z, table):  # type: ignore[no-untyped-def]
    """Numba calls this while compiling, which it does only if its cache has nothing."""
    from bayes_logreg.sampling.pymc_model import compile_log_density

    density = compile_log_density(*_recipes[key.literal_value])

    def evaluate(key, z, table):  # type: ignore[no-untyped-def]
        t = carray(table, (25, 3), np.int64)
        # The fields of Numbers and of Whitening, in order.
        return density(
            z,
            _matrix(t[0]), _matrix(t[1]), _vector(t[2]), _matrix(t[3]), _vector(t[4]),
            _vector(t[5]), _matrix(t[6]), _matrix(t[7]), _vector(t[8]), _matrix(t[9]),
            _matrix(t[10], np.int64), _vector(t[11], np.int64), _vector(t[12], np.int64),
            _vector(t[13]), _matrix(t[14]), _vector(t[15]), _vector(t[16]), _vector(t[17]),
            _vector(t[18]), _vector(t[19]), _matrix(t[20]), _vector(t[21]), _vector(t[22]),
            _matrix(t[23]), _matrix(t[24]),
        )  # fmt: skip

    return evaluate


@cache
def _fingerprint() -> str:
    """Changes whenever anything that goes into the compiled code does."""
    sources = ("pymc_model.py", "structure.py", "whitening.py")
    text = b"".join(Path(__file__).with_name(name).read_bytes() for name in sources)
    versions = " ".join(map(version, ("pymc", "pytensor", "scipy")))
    return hashlib.sha256(text + versions.encode()).hexdigest()


def log_density(form: Structure, numbers: Numbers, whitening: Whitening) -> Any:
    """The C function for a structure. The arrays only show their types."""
    key = hashlib.sha256(f"{form} {_fingerprint()}".encode()).hexdigest()[:20]

    def entry(size: Any, z: Any, gradient: Any, result: Any, table: Any) -> int:
        value, slope = _evaluate(key, carray(z, size).copy(), table)
        result[0] = value.item()
        carray(gradient, size)[:] = slope
        return 0 if np.isfinite(result[0] + slope.sum()) else 1  # nutpie counts 1 as a divergence

    entry.__qualname__ = f"log_density_{key}"  # numba names its cache files after this
    with _compiling:
        if form not in _compiled:
            _recipes[key] = form, (numbers, whitening)
            signature = types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr)
            with progress.task("Preparing the model (slow only the first time)"):
                _compiled[form] = numba.cfunc(signature, cache=True)(entry)
            del _recipes[key]
    return _compiled[form]


@numba.cfunc(types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr), cache=True)
def keep_draw(size: Any, kept: Any, z: Any, out: Any, table: Any) -> int:
    """Store a draw as it is; all are turned into coefficients at once afterwards."""
    for i in range(size):
        out[i] = z[i]
    return 0
