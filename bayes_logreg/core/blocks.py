"""Work through long arrays in cache-sized blocks, on all cores."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

type Array = NDArray[Any]

BLOCK_CELLS = 2**18


@cache
def _thread_controller() -> ThreadpoolController:
    return ThreadpoolController()


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Keep BLAS from starting threads of its own inside ours."""
    return _thread_controller().limit(limits=1, user_api="blas")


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
    blocks = slices(rows, max(BLOCK_CELLS // width, 16))
    if len(blocks) == 1:
        yield work(blocks[0])
        return
    pool = ThreadPoolExecutor(cores())
    try:
        with single_threaded_blas():
            yield from pool.map(work, blocks)
    finally:
        pool.shutdown(cancel_futures=True)
