"""Work through long arrays in cache-sized blocks, on all cores."""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator
from functools import cached_property
from threading import Lock
from typing import Any

import scipy.linalg  # noqa: F401  (SciPy has its own BLAS, which must be loaded to be limited)
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

type Array = NDArray[Any]

BLOCK_CELLS = 2**18


class _SingleThreadedBlas(ContextDecorator):
    """Keep BLAS to one thread while any of our threads is inside.

    On small matrices its threads cost far more than they save, and large ones are shared out
    by `map_blocks`. It also makes results independent of the number of cores.
    """

    def __init__(self) -> None:
        self._lock, self._users = Lock(), 0

    @cached_property
    def _controller(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = self._controller.limit(limits=1)
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


single_threaded_blas = _SingleThreadedBlas()


def cores() -> int:
    """The number of cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def slices(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into pieces of `size`. There is always at least one."""
    return [slice(start, start + size) for start in range(0, max(length, 1), size)]


def map_blocks[T](work: Callable[[slice], T], rows: int, width: int) -> Iterator[T]:
    """Yield `work(block)` for each block of a table with `width` numbers in a row.

    The blocks depend on the shape alone, so sums come out the same on any number of cores.
    """
    size = max(BLOCK_CELLS // width, 16)
    if rows <= size:
        yield work(slice(0, size))
        return
    count = 2 * math.ceil(rows / size / 2)  # equal blocks in pairs leave no core waiting long
    blocks = slices(rows, math.ceil(rows / count))
    pool = ThreadPoolExecutor(cores())
    try:
        with single_threaded_blas:
            yield from pool.map(work, blocks)
    finally:
        pool.shutdown(cancel_futures=True)
