"""Running a kernel on all cores. Plain threads compile sooner than `prange`, and can report progress."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba
import numpy as np

Result = TypeVar("Result")
Progress = Callable[[float], None]

_SPANS_PER_THREAD = 16  # enough that one costly span doesn't leave the other threads idle for long


def silent(share: float) -> None:
    """Progress that nobody watches."""


def over_spans(work: Callable[[int, int], Result], size: int, progress: Progress = silent) -> list[Result]:
    """`work(begin, end)` for consecutive spans of `range(size)`, on Numba's number of threads."""
    threads = numba.get_num_threads()
    edges = np.linspace(0, size, max(min(size, threads * _SPANS_PER_THREAD), 1) + 1).astype(int).tolist()
    results = []
    with ThreadPoolExecutor(threads) as pool:
        for result in pool.map(work, edges, edges[1:]):
            results.append(result)
            progress(len(results) / (len(edges) - 1))
    return results


def stage(progress: Progress, begin: float, end: float) -> Progress:
    """Reports a step's progress as this part of the whole."""
    return lambda share: progress(begin + share * (end - begin))
