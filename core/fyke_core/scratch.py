"""A throwaway hash table for use within one kernel call. It holds positions in an array of keys."""

import numpy as np

from fyke_core.kernels import kernel, leaf_kernel


@kernel
def table_for(count: int) -> np.ndarray:
    """An empty open-addressing table for this many positions."""
    size = 8
    while size < 3 * count:
        size *= 2
    return np.full(size, -1, np.int32)


@leaf_kernel
def slot_of(table: np.ndarray, keys: np.ndarray, key: int) -> int:
    """Where the table holds the position of `key` in `keys`, or would."""
    slot = ((key * 0x2545F4914F6CDD1D) >> 32) & (len(table) - 1)
    while table[slot] >= 0 and keys[table[slot]] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def table_of(keys: np.ndarray) -> np.ndarray:
    table = table_for(len(keys))
    for i in range(len(keys)):
        table[slot_of(table, keys, keys[i])] = i
    return table


@kernel
def summed(rows: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, in order of first appearance, each with the sum of its scores."""
    distinct, sums = np.empty_like(rows), np.zeros_like(scores)
    table, size = table_for(len(rows)), 0
    for i in range(len(rows)):
        slot = slot_of(table, distinct, rows[i])
        if table[slot] < 0:
            table[slot], distinct[size] = size, rows[i]
            size += 1
        sums[table[slot]] += scores[i]
    return distinct[:size], sums[:size]
