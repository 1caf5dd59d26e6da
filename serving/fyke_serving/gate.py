"""Decides which items a request may get. Every channel's results pass through here."""

import numpy as np

from fyke_core.kernels import kernel, leaf_kernel, mix
from fyke_core.live import catalogue
from fyke_core.live.postings import Lists
from fyke_core.scratch import slot_of, table_for
from fyke_core.state import barred, bloom, history, layout
from fyke_serving.query import Seeds

NO_FILTER = np.empty(0, np.bool_)


Gate = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int, int, bool, int]
"""A plain tuple, which Numba unpacks far faster than a named one.

The catalogue's facts; the filter's mask, empty if there is none; the user's record; the set from `open_user`; the clock
in nanoseconds; the first second of the exposure window; whether consumed items may return; and the key of the author
whose items are the user's own, or 0.
"""


@kernel
def open_user(
    words: np.ndarray, weights: np.ndarray, consumes: np.ndarray, repeats: bool, excluded: np.ndarray
) -> tuple[Seeds, np.ndarray, int]:
    """A record's seeds; a hash set of the keys to block; and a guess at how many good items the gate will stop."""
    keys, times, marks, bars, exposures = layout.sections(words)[:5]
    count, size = len(excluded) + (0 if repeats else len(keys)), 8
    while size < 4 * count:
        size *= 2
    blocked = np.zeros(size, np.int64)
    for key in excluded:
        blocked[_slot(blocked, key)] = key
    for i in range(0 if repeats else len(keys)):
        if consumes[marks[i] >> 16]:
            blocked[_slot(blocked, keys[i])] = keys[i]
    losses = count + len(bars) + len(exposures) + 4  # a word of the filter holds three exposures
    return history.seeds((keys, times, marks), bars, weights), blocked, losses


@leaf_kernel
def _slot(blocked: np.ndarray, key: int) -> np.uint64:
    """Keys are hashes already, and never zero."""
    mask = np.uint64(len(blocked) - 1)
    slot = np.uint64(key) & mask
    while blocked[slot] != 0 and blocked[slot] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def admit(gate: Gate, rows: np.ndarray, scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first `count` rows that pass, with their scores."""
    facts, allowed, words, blocked, now, exposures_since, repeats, author = gate
    bars, exposures = layout.sections(words)[3:5]
    # A loop for each test: the catalogue's cache misses overlap, and Numba counts no references inside a simple loop.
    places, keys, size = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64), 0
    for i in range(len(rows)):
        row = rows[i]
        if 0 <= row < len(facts) and (len(allowed) == 0 or allowed[row]):
            places[size], keys[size] = i, facts[row, catalogue.KEY]
            is_own = (author != 0) & (facts[row, catalogue.AUTHOR] == author)
            size += (now < facts[row, catalogue.SERVED_UNTIL]) & (not is_own)
    stopped = np.empty(size, np.bool_)
    for i in range(size):
        stopped[i] = blocked[_slot(blocked, keys[i])] != 0
    for i in range(size if len(bars) else 0):
        stopped[i] |= barred.contains(bars, keys[i], barred.DISLIKED)
    for i in range(size if len(bars) and not repeats else 0):
        stopped[i] |= barred.contains(bars, keys[i], barred.CONSUMED)
    kept_rows, kept_scores, size = np.empty(min(count, size), np.int32), np.empty(min(count, size), np.float32), 0
    bloom.mark_contained(exposures, keys[: len(stopped)], exposures_since, stopped)
    for i in range(len(stopped)):
        if size < count:
            kept_rows[size], kept_scores[size] = rows[places[i]], scores[places[i]]
            size += not stopped[i]
    return kept_rows[:size], kept_scores[:size]


@kernel
def within_caps(
    rows: np.ndarray, lists: Lists, names: np.ndarray, number_tokens: np.ndarray, limits: np.ndarray, count: int
) -> np.ndarray:
    """Positions of the first `count` rows that keep each value of the named features within its limit.

    A text has a token of its own. A feature's numbers share one, which `number_tokens` gives, or -1.
    """
    room = 0
    for row in rows:
        room += lists.spans[row, 1] - lists.spans[row, 0]
    values, uses, table, size = np.empty(room, np.int64), np.zeros(room, np.int32), table_for(room), 0
    kept, kept_count = np.empty(min(count, len(rows)), np.int32), 0
    for i, row in enumerate(rows):
        if kept_count == len(kept):
            break
        fits = True
        for taking in (False, True):  # first look, then count
            for entry in range(lists.spans[row, 0], lists.spans[row, 1]):
                token = lists.tokens[entry]
                for cap in range(len(names)):
                    if fits and (lists.names[token] == names[cap] or token == number_tokens[cap]):
                        value = token + np.int64(mix(np.float64(lists.numbers[entry]).view(np.int64)))
                        slot = slot_of(table, values, value)
                        if table[slot] < 0:
                            table[slot], values[size] = size, value
                            size += 1
                        fits = taking or uses[table[slot]] < limits[cap]
                        uses[table[slot]] += taking
        kept[kept_count] = i
        kept_count += fits
    return kept[:kept_count]
