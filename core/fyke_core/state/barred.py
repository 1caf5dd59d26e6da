"""Items that a user disliked, or consumed too long ago for the history to hold: a sorted set that never expires.

A word is a 30-bit fingerprint, a bit that marks a dislike, and the event's second. At 100,000 entries, 0.01% of other
items share a fingerprint with one.
"""

import numpy as np

from fyke_core.kernels import kernel, leaf_kernel, mix

CONSUMED, DISLIKED = 0, 1
SECOND_MASK = 0xFFFFFFFF


@kernel
def entry(key: int, reason: int, second: int) -> int:
    return (np.int64(mix(key) >> np.uint64(34)) << 33) | (reason << 32) | second  # type: ignore[return-value]


@leaf_kernel
def contains(barred: np.ndarray, key: int, reason: int) -> bool:
    wanted = entry(key, reason, 0)
    low, high = 0, len(barred)
    while low < high:
        middle = (low + high) >> 1
        if barred[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low < len(barred) and barred[low] >> 32 == wanted >> 32


@kernel
def union(barred: np.ndarray, added: np.ndarray) -> np.ndarray:
    """Both sets, keeping the latest second of an entry that repeats. `added` may be in any order."""
    if len(added) == 0:
        return barred
    added = np.sort(added)
    merged = np.empty(len(barred) + len(added), np.int64)
    old = new = size = 0
    while old < len(barred) or new < len(added):
        if new == len(added) or (old < len(barred) and barred[old] <= added[new]):
            word, old = barred[old], old + 1
        else:
            word, new = added[new], new + 1
        if size == 0 or merged[size - 1] >> 32 != word >> 32:
            size += 1
        merged[size - 1] = word
    return merged[:size]
