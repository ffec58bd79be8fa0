"""The PyMC model's log density as a C function, which nutpie calls without Python.

Data arrive as a table of addresses and shapes, so one compilation serves every problem of a
structure. Numba keeps the result on disk, and PyMC is imported only when it is not there.
"""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numba
import numpy as np
from numba import carray, types
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.extending import intrinsic, overload

from bayes_logreg import progress
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.sampling.fields import layout
from bayes_logreg.sampling.structure import Numbers, Structure
from bayes_logreg.sampling.whitening import Whitening

FIELDS = layout(Numbers) | layout(Whitening)
_DOUBLES = types.CPointer(types.double)
_compiling = threading.Lock()
_structures: dict[str, Structure] = {}


def pack(numbers: Numbers, whitening: Whitening) -> tuple[Array, list[Array]]:
    """Each array's address, first length and last length, and the arrays to keep alive.

    C reads whatever bytes it is pointed at, so each array is first given its field's type.
    """
    arrays = []
    for (name, (dtype, rank)), array in zip(FIELDS.items(), (*numbers, *whitening), strict=True):
        if array.ndim != rank:
            raise TypeError(f"{name} must have {rank} dimensions, not {array.ndim}")
        arrays.append(array.astype(dtype, order="C", casting="safe", copy=False))
    table = np.array([(a.ctypes.data, a.shape[0], a.shape[-1]) for a in arrays], dtype=np.int64)
    return table, arrays


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), build


@numba.njit
def _vector(entry: Array, dtype: Any) -> Array:
    return carray(_pointer(entry[0]), entry[1], dtype)


@numba.njit
def _matrix(entry: Array, dtype: Any) -> Array:
    return carray(_pointer(entry[0]), (entry[1], entry[2]), dtype)


@cache
def _home_for_pytensor() -> TemporaryDirectory[str] | None:
    """PyTensor cannot be imported without a folder to write in, so lend it one if need be."""
    usual = Path(os.path.expanduser("~/.pytensor"))
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    with suppress(OSError):
        usual.mkdir(parents=True, exist_ok=True)
    if "compiledir" in flags or (usual.is_dir() and os.access(usual, os.W_OK)):
        return None
    lent = TemporaryDirectory()
    os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={lent.name}".lstrip(",")
    return lent


def _evaluate(key: str, z: Array, table: Any) -> tuple[Array, Array]:
    raise NotImplementedError("Only compiled code can call this.")


@overload(_evaluate, prefer_literal=True)
def _build_from_pymc(key, z, table):  # type: ignore[no-untyped-def]
    """Numba calls this while compiling, which it does only if its cache has nothing."""
    _home_for_pytensor()
    from bayes_logreg.sampling.log_density import compile_log_density

    # Numba cannot loop over arrays of different types, so the call is written out for it.
    arguments = ", ".join(
        f"{'_vector' if rank == 1 else '_matrix'}(entries[{k}], np.{dtype})"
        for k, (dtype, rank) in enumerate(FIELDS.values())
    )
    names = globals() | {"density": compile_log_density(_structures[key.literal_value])}
    exec(
        "def evaluate(key, z, table):\n"
        f"    entries = carray(table, ({len(FIELDS)}, 3), np.int64)\n"
        f"    return density(z, {arguments})",
        names,
    )
    return names["evaluate"]


class _ForgivingCache(FunctionCache):
    """Numba's cache, except that a damaged or unwritable one only costs a compilation."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling a cut file fails in many ways
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def _c_function(function: Callable[..., int], *arguments: Any) -> CFunc:
    compiled: Any = CFunc(function, (arguments, types.int64), locals={}, options={})
    with suppress(RuntimeError):  # no folder can be written
        compiled._cache = _ForgivingCache(function)
    compiled.compile()
    return compiled


def _fingerprint(structure: Structure) -> str:
    """Changes whenever anything that goes into the compiled code does."""
    here = ("local_scales.py", "log_density.py", "structure.py", "whitening.py")
    sources = [*map(Path(__file__).with_name, here), *structure.sources]
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    digest.update(f"{structure} {[*map(version, ('pymc', 'pytensor', 'scipy'))]}".encode())
    return digest.hexdigest()[:20]


@cache
def _compile(structure: Structure) -> CFunc:
    key = _fingerprint(structure)
    _structures[key] = structure

    def entry(size: Any, z: Any, gradient: Any, result: Any, table: Any) -> int:
        value, slope = _evaluate(key, carray(z, size).copy(), table)
        result[0] = value.item()
        carray(gradient, size)[:] = slope
        return 0 if np.isfinite(result[0] + slope.sum()) else 1  # nutpie counts 1 as a divergence

    entry.__qualname__ = f"log_density_{key}"  # numba names its cache files after this
    with progress.task("Preparing the model (slow only the first time)"):
        return _c_function(entry, types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr)


def log_density(structure: Structure) -> CFunc:
    """The C function (size, z, gradient, result, table) for a structure."""
    with _compiling:
        return _compile(structure)


@cache
def keep_draw() -> CFunc:
    """A C function that stores a draw as it is; all become coefficients at once afterwards."""

    def copy(size: Any, kept: Any, z: Any, out: Any, table: Any) -> int:
        for i in range(size):
            out[i] = z[i]
        return 0

    return _c_function(copy, types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr)
