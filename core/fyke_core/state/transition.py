"""Applies a batch of activity to a batch of records, in one compiled call."""

from typing import NamedTuple

import numpy as np

from fyke_core.kernels import kernel, leaf_kernel
from fyke_core.state import barred as barred_set
from fyke_core.state import bloom, cache, history, layout
from fyke_core.state.layout import copy_into, whole_seconds, widened

ACTION, MOVED_ACTION, EXPOSURE, RANKED, DISLIKE, CITY = range(6)
"""Kinds of activity. A moved action comes from a guest's record, and so was counted in trends already."""

CONTEXT = 48  # earlier items that go with a new action, for the tastes to learn from
PRECEDING = 4  # the latest of those, which it is counted as following
FULL_VOTE_ITEMS = 500  # past this many consumed items, a user's vote in the shared signals shrinks

# Columns of a signal: one new action, as the trends and co-visits need it.
SIGNAL_KEY, SIGNAL_TIME, SIGNAL_CITY, SIGNAL_BEGIN, SIGNAL_END = range(5)  # the last two bound its context
SIGNAL_WORDS = 5


class Activity(NamedTuple):
    """One row per item of each event, ordered by user, time and tie-break."""

    users: np.ndarray  # int32 positions in the batch
    kinds: np.ndarray  # int32
    keys: np.ndarray  # int64, of the item or city
    times: np.ndarray  # int64
    marks: np.ndarray  # int32: an action's mark, or a ranked item's rank


class Rules(NamedTuple):
    weights: np.ndarray
    consumes: np.ndarray
    last_n: int
    exposures_since: int  # seconds
    exposure_window: int  # seconds
    cache_capacity: int
    cache_since: int  # nanoseconds
    embedding_stamp: int  # 0 when nothing learns online
    embedding_words: int
    context: int  # CONTEXT, or PRECEDING to leave the tastes alone


class Outcome(NamedTuple):
    words: np.ndarray  # the records, end to end
    offsets: np.ndarray
    changed: np.ndarray  # by user
    kept: np.ndarray  # by row: not erased by a tombstone
    new: np.ndarray  # by row: an action or exposure that the user's state lacked
    signals: np.ndarray  # int64 [n, SIGNAL_WORDS]
    votes: np.ndarray  # float32 [n, 1 + PRECEDING]: the signal's weight, then seconds since each preceding item
    contexts: np.ndarray  # int64 keys of the items before each signal, newest first


@kernel
def advance(
    words: np.ndarray, offsets: np.ndarray, user_keys: np.ndarray, counters: np.ndarray, rows: Activity, rules: Rules
) -> Outcome:
    """Each user's record after their rows. `counters` are the users' cache retrieval counts."""
    users, size = len(user_keys), len(rows.users)
    out = np.empty(len(words) + 3 * size + 32 * users, np.int64)
    out_offsets, changed = np.zeros(users + 1, np.int64), np.zeros(users, np.bool_)
    kept, new = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    actions = np.count_nonzero(rows.kinds == ACTION)
    signals, votes = np.zeros((actions, SIGNAL_WORDS), np.int64), np.zeros((actions, 1 + PRECEDING), np.float32)
    contexts = np.empty(actions * rules.context, np.int64)
    signal_count = begin = 0
    for user in range(users):
        old, end = words[offsets[user] : offsets[user + 1]], begin
        while end < size and rows.users[end] == user:
            kept[end] = rows.times[end] >= old[layout.ERASED_BEFORE]
            end += 1
        record, signal_count = _advance_user(
            old,
            user_keys[user],
            counters[user],
            rows,
            begin,
            end,
            rules,
            kept,
            new,
            (signals, votes, contexts),
            signal_count,
        )
        changed[user] = not _equal(old, record)
        record[layout.VERSION] += 1
        out_offsets[user + 1] = out_offsets[user] + len(record)
        if out_offsets[user + 1] > len(out):
            out = widened(out, 2 * out_offsets[user + 1])
        copy_into(out[out_offsets[user] :], record)
        begin = end
    contexts = contexts[: signals[signal_count - 1, SIGNAL_END] if signal_count else 0]
    return Outcome(out, out_offsets, changed, kept, new, signals[:signal_count], votes[:signal_count], contexts)


@kernel
def _advance_user(
    old: np.ndarray,
    user_key: int,
    counter: int,
    rows: Activity,
    begin: int,
    end: int,
    rules: Rules,
    kept: np.ndarray,
    new: np.ndarray,
    emitted: tuple[np.ndarray, np.ndarray, np.ndarray],
    signal_count: int,
) -> tuple[np.ndarray, int]:
    keys, times, marks, barred, exposures, cached, embedding, profile = layout.sections(old)
    header, incoming = old[: layout.HEADER_WORDS].copy(), (rows.keys, rows.times, rows.marks)
    found = np.empty(end - begin, np.int64)
    _move_city(header, rows, found[: _find(found, rows, begin, kept, CITY, CITY)])
    count = _find(found, rows, begin, kept, ACTION, MOVED_ACTION)
    if count > 0:
        entries, origins = history.interleave(user_key, (keys, times, marks), incoming, found[:count])
        (keys, times, marks), fallen, fresh = history.settle(entries, origins, barred, rules.consumes, rules.last_n)
        barred = barred_set.union(barred, fallen)
        vote, earlier = FULL_VOTE_ITEMS / max(len(barred), FULL_VOTE_ITEMS), signal_count
        signal_count = _emit(
            emitted, signal_count, entries, origins, fresh, rows.kinds, new, header[layout.CITY], vote, rules
        )
        if signal_count > earlier and 0 != rules.embedding_stamp != header[layout.EMBEDDING_STAMP]:
            header[layout.EMBEDDING_STAMP] = rules.embedding_stamp
            embedding = np.zeros(rules.embedding_words, np.int64)
    count = _find(found, rows, begin, kept, DISLIKE, DISLIKE)
    if count > 0:
        for i, row in enumerate(found[:count]):
            found[i] = barred_set.entry(rows.keys[row], barred_set.DISLIKED, whole_seconds(rows.times[row]))
        barred = barred_set.union(barred, found[:count])
    count = _find(found, rows, begin, kept, EXPOSURE, EXPOSURE)
    if count > 0 or len(exposures):
        since, window = rules.exposures_since, rules.exposure_window
        exposures = bloom.add(exposures, rows.keys, rows.times, found[:count], since, window, new)
    count = _find(found, rows, begin, kept, RANKED, RANKED)
    if count > 0 or (len(cached) and cached[-2] < rules.cache_since):
        cached = cache.add(cached, incoming, found[:count], counter, rules.cache_capacity, rules.cache_since)
    return layout.assemble(header, (keys, times, marks, barred, exposures, cached, embedding, profile)), signal_count


@leaf_kernel
def _find(found: np.ndarray, rows: Activity, begin: int, kept: np.ndarray, first_kind: int, last_kind: int) -> int:
    """List those of a user's `len(found)` rows that are of these kinds. Returns how many they are."""
    size = 0
    for row in range(begin, begin + len(found)):
        found[size] = row
        size += kept[row] & (first_kind <= rows.kinds[row]) & (rows.kinds[row] <= last_kind)
    return size


@leaf_kernel
def _move_city(header: np.ndarray, rows: Activity, placed: np.ndarray) -> None:
    for row in placed:
        city = rows.times[row], rows.keys[row]
        if not header[layout.CITY] or city > (header[layout.CITY_TIME], header[layout.CITY]):
            header[layout.CITY_TIME], header[layout.CITY] = city


@leaf_kernel
def _emit(
    emitted: tuple[np.ndarray, np.ndarray, np.ndarray],
    count: int,
    entries: history.Entries,
    origins: np.ndarray,
    fresh: np.ndarray,
    kinds: np.ndarray,
    new: np.ndarray,
    city: int,
    vote: float,
    rules: Rules,
) -> int:
    """Add a signal for each new action to the `count` that there are, and return their number."""
    signals, votes, contexts = emitted
    for i in range(len(fresh)):
        if fresh[i] and kinds[origins[i]] == ACTION:
            new[origins[i]] = True
            signals[count, SIGNAL_CITY], votes[count, 0] = city, vote * rules.weights[entries[2][i] >> 16]
            free = signals[count, SIGNAL_BEGIN] = signals[count - 1, SIGNAL_END] if count else 0
            _describe(entries, i, signals[count], votes[count], contexts[free : free + rules.context])
            count += 1
    return count


@leaf_kernel
def _describe(
    entries: history.Entries, position: int, signal: np.ndarray, vote: np.ndarray, context: np.ndarray
) -> None:
    """Fill in the signal for one entry, with the items that came before it; the `PRECEDING` ones are distinct."""
    keys, times, _ = entries
    found = 0
    for i in range(position - 1, max(position - 1 - 4 * len(context), -1), -1):
        repeated = keys[i] == keys[position]
        for earlier in range(found if found < PRECEDING else 0):
            repeated |= keys[i] == context[earlier]
        if not repeated:
            if found < PRECEDING:
                vote[1 + found] = (times[position] - times[i]) / 1e9
            context[found] = keys[i]
            found += 1
            if found == len(context):
                break
    signal[SIGNAL_KEY], signal[SIGNAL_TIME] = keys[position], times[position]
    signal[SIGNAL_END] = signal[SIGNAL_BEGIN] + found


@leaf_kernel
def _equal(left: np.ndarray, right: np.ndarray) -> bool:
    if len(left) != len(right):
        return False
    difference = 0
    for i in range(len(left)):
        difference |= left[i] ^ right[i]
    return difference == 0
