"""Work through long arrays in cache-sized blocks, on all cores."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator
from functools import cache, cached_property, reduce
from operator import add
from threading import Lock, current_thread
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (SciPy has its own BLAS, which must be loaded to be limited)
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

type Array = NDArray[Any]

BLOCK_CELLS = 2**18
WORKER = "bayes_logreg_worker"


class _SingleThreadedBlas(ContextDecorator):
    """Keep BLAS to one thread while any of our threads is inside.

    On small matrices its threads cost far more than they save, and large ones are shared out
    by `map_blocks`. After one call they also spin for a while, taking a core from that work.
    One thread also makes results independent of the number of cores.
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


@cache
def _workers(process: int, count: int) -> ThreadPoolExecutor:
    """Threads are kept, being slow to start. A forked process has none, so it makes its own."""
    # Until it has freed something large, glibc hands each temporary array's memory back to the
    # system and asks for it again, which can triple the time that a block takes.
    bytes(64 * BLOCK_CELLS)
    return ThreadPoolExecutor(count, WORKER)


def on_all_cores[J, T](work: Callable[[J], T], jobs: Iterable[J]) -> Iterator[T]:
    """`work(job)` for each job, in order. Work that shares out more does that part itself."""
    if current_thread().name.startswith(WORKER):
        yield from map(work, jobs)
        return
    with single_threaded_blas:
        yield from _workers(os.getpid(), cores()).map(np.errstate(**np.geterr())(work), jobs)


def slices(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into pieces of `size`. There is always at least one."""
    return [slice(start, start + size) for start in range(0, max(length, 1), size)]


def map_blocks[T](
    work: Callable[[slice], T], rows: int, width: int, least: int = 16
) -> Iterable[T]:
    """`work(block)` for each block, in order, of a table with `width` numbers in a row.

    The blocks depend on the shape alone, so sums come out the same on any number of cores.
    """
    size = max(BLOCK_CELLS // width, least)
    if rows <= size:
        return [work(slice(0, size))]
    count = 2 * math.ceil(rows / size / 2)  # equal blocks in pairs leave no core waiting long
    return on_all_cores(work, slices(rows, math.ceil(rows / count)))


def sum_blocks(work: Callable[[slice], Array], rows: int, width: int) -> Array:
    """The sum of `map_blocks`."""
    return reduce(add, map_blocks(work, rows, width))
