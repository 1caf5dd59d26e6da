"""Small Numba routines that many parts use."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

from fyke_core.kernel_cache import KernelCache


def kernel[Function: Callable[..., Any]](function: Function, fastmath: bool = False, is_leaf: bool = False) -> Function:
    """Compile with Numba, cached on disk and free of the GIL."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": fastmath, "_nrt": not is_leaf}
    compiled: Any = numba.njit(**options)(function)
    compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def fast_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """As `kernel`, with float sums reordered for SIMD. NaN and infinity must not occur."""
    return kernel(function, fastmath=True)


def leaf_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """As `kernel`, without counting references to arrays, which takes atomic instructions at each call and slice.

    It must not make or return an array, nor call a kernel that returns one.
    """
    return kernel(function, is_leaf=True)


def fast_leaf_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    return kernel(function, fastmath=True, is_leaf=True)


@kernel
def mix(key: Any) -> Any:
    """The SplitMix64 finaliser, from any 64-bit integer to a uint64."""
    bits = np.uint64(key)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def tie_breaks(user_keys: np.ndarray, item_keys: np.ndarray) -> np.ndarray:
    """Orders a user's events with equal times. Mixing in the user keeps one item from always coming last."""
    order = np.empty(len(item_keys), np.int64)
    for i in range(len(item_keys)):
        order[i] = tie_break(user_keys[i], item_keys[i])
    return order


@kernel
def tie_break(user_key: int, item_key: int) -> int:
    return mix(user_key ^ item_key) >> np.uint64(1)


@kernel
def best_first(scores: np.ndarray, count: int) -> np.ndarray:
    """Positions of the `count` highest float32 scores, highest first; equal scores keep their order.

    A histogram over the floats' bits discards most losers, and a bucket sort orders the rest: a comparison sort
    costs several times more, in mispredicted branches, at the few hundred entries that a request handles.
    """
    size = len(scores)
    count = min(count, size)
    if count <= 0:
        return np.empty(0, np.int32)
    bits = scores.view(np.int32)
    ranks = np.empty(size, np.int64)  # ascending rank is descending score
    for i in range(size):
        ranks[i] = 0x7FFFFFFF - (np.int64(bits[i]) ^ ((np.int64(bits[i]) >> 31) & 0x7FFFFFFF))
    low, high = ranks.min(), ranks.max()
    buckets = min(2 * size, 4 * count + 1024)
    shift = 0
    while (high - low) >> shift >= buckets:
        shift += 1
    starts = np.zeros(buckets + 1, np.int32)
    for i in range(size):
        starts[((ranks[i] - low) >> shift) + 1] += 1
    last = 0
    while starts[last] + starts[last + 1] < count:
        starts[last + 1] += starts[last]
        last += 1
    packed = np.empty(starts[last] + starts[last + 1], np.int64)
    for i in range(size):
        bucket = (ranks[i] - low) >> shift
        if bucket <= last:
            packed[starts[bucket]] = ((ranks[i] - low) << 31) | i
            starts[bucket] += 1
    begin = 0
    for bucket in range(last + 1):
        end = starts[bucket]
        if end - begin > 1:
            _sort_range(packed, begin, end)
        begin = end
    positions = np.empty(count, np.int32)
    for i in range(count):
        positions[i] = packed[i] & 0x7FFFFFFF
    return positions


@leaf_kernel
def _sort_range(values: np.ndarray, begin: int, end: int) -> None:
    """Shell sort: quick on the tiny or already ordered ranges that buckets hold, and quick to compile."""
    gap = 1
    while gap * 9 < end - begin:
        gap = gap * 3 + 1
    while gap > 0:
        for i in range(begin + gap, end):
            value, j = values[i], i
            while j - gap >= begin and values[j - gap] > value:
                values[j] = values[j - gap]
                j -= gap
            values[j] = value
        gap //= 3


@kernel
def best_of(rows: np.ndarray, scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` best rows and their scores, best first."""
    positions = best_first(scores, count)
    return rows[positions], scores[positions]
