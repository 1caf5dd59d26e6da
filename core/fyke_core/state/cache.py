"""The cache channel: the newest entries of the set of items that `ranked` events put on top, newest first.

An entry is an item key, a time, and the user's retrieval count on entry shifted over a 16-bit rank. Entries that were
shown or used up keep their place and are skipped on reading, so that a replayed event can't bring one back and the
order of events doesn't matter.
"""

import numpy as np

from fyke_core.kernels import kernel, mix
from fyke_core.scratch import slot_of, table_for
from fyke_core.state import bloom
from fyke_core.state.history import Entries
from fyke_core.state.layout import copy_into


@kernel
def add(
    cache: np.ndarray, incoming: Entries, rows: np.ndarray, retrievals: int, capacity: int, since: int
) -> np.ndarray:
    """The cache with these `rows` of (key, time, rank), given oldest first, and nothing from before `since`."""
    keys, times, ranks = incoming
    merged = np.empty(3 * capacity, np.int64)
    table, size, old = table_for(capacity), 0, 0
    merged_keys = merged[::3]
    order = _newest_first(incoming, rows)
    new = 0
    while size < capacity and (old < len(cache) or new < len(order)):
        row = order[new] if new < len(order) else 0
        if new == len(order) or (
            old < len(cache)
            and _place(cache[old], cache[old + 1], cache[old + 2] & 0xFFFF) <= _place(keys[row], times[row], ranks[row])
        ):
            key, time, word = cache[old], cache[old + 1], cache[old + 2]
            old += 3
        else:
            key, time, word = keys[row], times[row], (retrievals << 16) | ranks[row]
            new += 1
        slot = slot_of(table, merged_keys, key)
        if time >= since and table[slot] < 0:
            table[slot] = size
            merged[3 * size], merged[3 * size + 1], merged[3 * size + 2] = key, time, word
            size += 1
    return merged[: 3 * size]


@kernel
def _place(key: int, time: int, rank: int) -> tuple[int, int, int]:
    return -time, np.int64(rank), np.int64(mix(key))  # type: ignore[return-value]


@kernel
def _newest_first(incoming: Entries, rows: np.ndarray) -> np.ndarray:
    """Reverses the rows, then orders those of equal times by rank."""
    keys, times, ranks = incoming
    order = np.empty_like(rows)
    copy_into(order, rows[::-1])
    gap = len(order)
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for i in range(gap, len(order)):
            row, j = order[i], i
            place = _place(keys[row], times[row], ranks[row])
            while j >= gap and _place(keys[order[j - gap]], times[order[j - gap]], ranks[order[j - gap]]) > place:
                order[j] = order[j - gap]
                j -= gap
            order[j] = row
    return order


@kernel
def waiting(cache: np.ndarray, exposures: np.ndarray, retrievals: int, limit: int, since: int) -> np.ndarray:
    """Keys of the entries that are recent, never shown and within their `limit` of retrievals, best first."""
    keys, size = np.empty(len(cache) // 3, np.int64), 0
    for i in range(0, len(cache), 3):
        used = retrievals - (cache[i + 2] >> 16)
        if cache[i + 1] >= since and used <= limit and not bloom.contains(exposures, cache[i], 0):
            keys[size] = cache[i]
            size += 1
    return keys[:size]
