"""The last-n list: the newest n of the set of a user's (item, action) pairs, so order and repeats don't matter."""

import numpy as np

from fyke_core.kernels import kernel, leaf_kernel, mix, tie_break
from fyke_core.scratch import slot_of, table_for
from fyke_core.state import barred as barred_set
from fyke_core.state.layout import whole_seconds

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Item keys, times and marks, oldest first."""


@kernel
def interleave(user_key: int, held: Entries, incoming: Entries, rows: np.ndarray) -> tuple[Entries, np.ndarray]:
    """The held entries and these `rows` of the incoming ones in order, with each one's row, or -1 if it was held."""
    size = len(held[0]) + len(rows)
    keys, times, marks = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int32)
    origins = np.full(size, -1, np.int32)
    old = new = 0
    for i in range(size):
        if new == len(rows) or (old < len(held[0]) and not _precedes(user_key, incoming, rows[new], held, old)):
            keys[i], times[i], marks[i] = held[0][old], held[1][old], held[2][old]
            old += 1
        else:
            row = rows[new]
            keys[i], times[i], marks[i], origins[i] = incoming[0][row], incoming[1][row], incoming[2][row], row
            new += 1
    return (keys, times, marks), origins


@leaf_kernel
def _precedes(user_key: int, left: Entries, i: int, right: Entries, j: int) -> bool:
    if left[1][i] != right[1][j]:
        return left[1][i] < right[1][j]
    if left[0][i] != right[0][j]:
        return tie_break(user_key, left[0][i]) < tie_break(user_key, right[0][j])
    return left[2][i] < right[2][j]


@kernel
def settle(
    entries: Entries, origins: np.ndarray, barred: np.ndarray, consumes: np.ndarray, last_n: int
) -> tuple[Entries, np.ndarray, np.ndarray]:
    """Keep the newest `last_n` distinct entries.

    Also returns the `barred` words of consumed entries that fell off, and which entries are new to the user.
    """
    keys, times, marks = entries
    size = len(keys)
    pairs = np.empty(size, np.int64)
    for i in range(size):
        pairs[i] = np.int64(mix(keys[i] + (marks[i] >> 16)))
    table = table_for(size)
    firsts = np.empty(size, np.int32)  # each entry's first copy
    winners = np.empty(size, np.int32)  # by first copy: the copy that stays
    fresh = np.zeros(size, np.bool_)
    for i in range(size):
        slot = slot_of(table, pairs, pairs[i])
        if table[slot] < 0:
            table[slot] = winners[i] = i
            fresh[i] = origins[i] >= 0 and not barred_set.contains(barred, keys[i], barred_set.CONSUMED)
        first = firsts[i] = table[slot]
        if origins[i] < 0:
            fresh[first] = False
        is_retry = marks[i] & 0xFFFF != 0 and marks[i] == marks[winners[first]]  # the same `id`, stamped again
        if not is_retry:
            winners[first] = i
    kept, kept_count = np.empty(min(size, last_n), np.int32), 0
    fallen, fallen_count = np.empty(size, np.int64), 0
    held_beyond = 0
    for i in range(size - 1, -1, -1):
        # An action that doesn't consume leaves no trace once it falls off, so behind a full list it may be a replay.
        if held_beyond >= last_n and not consumes[marks[i] >> 16]:
            fresh[i] = False
        held_beyond += origins[i] < 0
        if winners[firsts[i]] != i:
            continue
        if kept_count < last_n:
            kept_count += 1
            kept[len(kept) - kept_count] = i
        elif consumes[marks[i] >> 16]:
            fallen[fallen_count] = barred_set.entry(keys[i], barred_set.CONSUMED, whole_seconds(times[i]))
            fallen_count += 1
    kept = kept[len(kept) - kept_count :]
    return (keys[kept], times[kept], marks[kept]), fallen[:fallen_count], fresh


@kernel
def seeds(entries: Entries, barred: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct liked items, oldest first: their keys, `like` weights and times."""
    keys, times, marks = entries
    size = first = len(keys)
    seed_keys, likes, seed_times = np.empty(size, np.int64), np.empty(size, np.float32), np.empty(size, np.int64)
    table = table_for(size)
    for i in range(size - 1, -1, -1):
        weight = weights[marks[i] >> 16]
        if weight == 0 or barred_set.contains(barred, keys[i], barred_set.DISLIKED):
            continue
        slot = slot_of(table, seed_keys, keys[i])
        if table[slot] < 0:
            first -= 1
            table[slot], seed_keys[first], likes[first], seed_times[first] = first, keys[i], 0, times[i]
        likes[table[slot]] += weight
    return seed_keys[first:], likes[first:], seed_times[first:]
