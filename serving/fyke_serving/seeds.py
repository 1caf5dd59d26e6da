"""Seeds from beyond the user's own record: the request's `history`, and other users."""

import numpy as np

from fyke_core.kernels import kernel
from fyke_core.scratch import slot_of, table_for
from fyke_core.state import barred, history, layout
from fyke_core.state.layout import copy_into
from fyke_serving.query import Seeds


@kernel
def with_history(seeds: Seeds, given: np.ndarray, words: np.ndarray, now: int, last_n: int) -> Seeds:
    """The seeds with the request's items at the end, as if they had just been clicked, less the record's dislikes."""
    size, bars = len(seeds[0]) + len(given), layout.sections(words)[3]
    keys, likes, times = np.empty(size, np.int64), np.empty(size, np.float32), np.empty(size, np.int64)
    now = max(now, seeds[2][-1]) if len(seeds[2]) else now
    table, first = table_for(size), size
    for i in range(size - 1, -1, -1):
        later = i - len(seeds[0])
        key = given[later] if later >= 0 else seeds[0][i]
        slot = slot_of(table, keys, key)
        if table[slot] < 0 and size - first < last_n and not barred.contains(bars, key, barred.DISLIKED):
            first -= 1
            table[slot], keys[first] = first, key
            likes[first], times[first] = (1, now + 1000 * (later + 1)) if later >= 0 else (0, seeds[2][i])
        if later < 0 and table[slot] >= 0:
            likes[table[slot]] = seeds[1][i]
    return keys[first:], likes[first:], times[first:]


@kernel
def all_seeds(words: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> Seeds:
    """Records' seeds end to end: offsets, keys and likes."""
    indptr = np.zeros(len(offsets), np.int64)
    keys, likes = np.empty(len(words) // 2, np.int64), np.empty(len(words) // 2, np.float32)
    for user in range(len(offsets) - 1):
        parts = layout.sections(words[offsets[user] : offsets[user + 1]])
        seed_keys, seed_likes, _ = history.seeds((parts[0], parts[1], parts[2]), parts[3], weights)
        copy_into(keys[indptr[user] :], seed_keys)
        copy_into(likes[indptr[user] :], seed_likes)
        indptr[user + 1] = indptr[user] + len(seed_keys)
    return indptr, keys[: indptr[-1]], likes[: indptr[-1]]
