"""Running a kernel on all cores. Plain threads compile sooner than `prange`, and can report progress."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

Progress = Callable[[float], None]

_SPANS_PER_CORE = 16  # enough that one costly span doesn't leave the other cores idle for long


def silent(share: float) -> None:
    """Progress that nobody watches."""


class Pool:
    """Where work runs: here, Numba's number of threads on this machine. On a cluster, it gets read-only copies."""

    @property
    def cores(self) -> int:
        return numba.get_num_threads()

    @property
    def machines(self) -> int:
        return 1

    def map[Result](self, work: Callable[[int, int], Result], edges: list[int]) -> Iterator[Result]:
        """`work(begin, end)` for each two consecutive edges, in order."""
        with ThreadPoolExecutor(self.cores) as threads:
            yield from threads.map(work, edges, edges[1:])

    def together[Result](self, work: Callable[[int, Progress], Result], progress: Progress) -> list[Result]:
        """`work(rank, progress)` once on each machine, all at the same time. Rank 0 is this process."""
        return [work(0, progress)]

    def span_edges(self, size: int) -> list[int]:
        return np.linspace(0, size, max(min(size, self.cores * _SPANS_PER_CORE), 1) + 1).astype(int).tolist()


LOCAL = Pool()


def over_spans[Result](
    work: Callable[[int, int], Result], size: int, progress: Progress = silent, pool: Pool = LOCAL
) -> list[Result]:
    """`work(begin, end)` for consecutive spans of `range(size)`."""
    edges, results = pool.span_edges(size), []
    for result in pool.map(work, edges):
        results.append(result)
        progress(len(results) / (len(edges) - 1))
    return results


def stage(progress: Progress, begin: float, end: float) -> Progress:
    """Reports a step's progress as this part of the whole."""
    return lambda share: progress(begin + share * (end - begin))
