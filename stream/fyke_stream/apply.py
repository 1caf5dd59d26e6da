"""Applies events to the store: read the users' records, advance them, write them back if nobody else has.

A batch's records and its entry in the change feed are written together or not at all, and an event that is already
in a record changes nothing. So applying a batch again, after any failure, neither loses nor doubles anything.
"""

import time
from collections.abc import Callable

import numpy as np

from fyke_core.events import Event
from fyke_core.ids import user_keys_of
from fyke_core.kernels import kernel
from fyke_core.live import change as feed
from fyke_core.scratch import slot_of, table_for
from fyke_core.settings import Settings
from fyke_core.state.actions import Actions
from fyke_core.state.record import has_moved, joined
from fyke_core.state.transition import (
    ACTION,
    CONTEXT,
    EXPOSURE,
    PRECEDING,
    RANKED,
    SIGNAL_TIME,
    Activity,
    Outcome,
    Rules,
    advance,
)
from fyke_core.stores.base import Store
from fyke_core.times import DAY, SECOND
from fyke_stream.accounts import Accounts, records_to_edit
from fyke_stream.batch import Batch, batch_of
from fyke_stream.learning import Learner, teach

USERS_PER_COMMIT = 4000  # keeps each Redis script, and each wait for SQLite's lock, short


class Applier:
    """Any number of threads and processes may apply events to one store at once."""

    def __init__(self, store: Store, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self.store, self._settings, self._clock = store, settings, clock
        self.actions = Actions(settings)
        self.learner: Learner | None = None
        self.writes_feed = True  # not while restoring records whose events the feed has already
        self._exposure_window = int(settings.longest_exposure_days * DAY / SECOND)

    def apply(self, events: list[Event], learn: bool = True) -> None:
        """Apply checked and stamped events. Raises Unavailable if the store is; applying them again is safe."""
        self.apply_batch(batch_of(events, self.actions, self._settings.channels.cache.top), learn)

    def apply_batch(self, batch: Batch, learn: bool = True) -> None:
        users = len(batch.digests)
        while users > USERS_PER_COMMIT or not self._attempt(batch, self.learner if learn else None):
            if users > 1:  # halves are less likely to lose the race again
                self.apply_batch(batch.of_users(0, users // 2), learn)
                self.apply_batch(batch.of_users(users // 2, users), learn)
                return

    def _attempt(self, batch: Batch, learner: Learner | None) -> bool:
        records = records_to_edit(self.store, batch.digests)
        edited: set[int] = set()
        if batch.rare or any(map(has_moved, records)):
            batch, records, edited = Accounts(self.store, batch, records).settle()
        now, user_keys = self._clock(), user_keys_of(batch.digests)
        outcome = advance(
            *joined(records), user_keys, self._counters(batch), batch.rows, self._rules(now, learner, batch.backfill)
        )
        if edited:
            outcome.changed[list(edited)] = True
        change = _change(batch, outcome, now)
        if learner and len(outcome.signals):
            change.pulls = teach(learner, user_keys, batch.rows, outcome, self.actions.weights)
        changed = outcome.changed.nonzero()[0].tolist()
        if not (changed or change.edits):
            return True
        encoded, offsets = outcome.words[: outcome.offsets[-1]].tobytes(), (outcome.offsets * 8).tolist()
        return self.store.commit(
            [batch.digests[user] for user in changed],
            [encoded[offsets[user] : offsets[user + 1]] for user in changed],
            change.encode() if self.writes_feed and (change.ids or change.edits) else None,
        )

    def _counters(self, batch: Batch) -> np.ndarray:
        counters = np.zeros(len(batch.digests), np.int64)
        ranking = batch.rows.users[batch.rows.kinds == RANKED]
        if len(ranking):
            users = np.unique(ranking)
            counters[users] = self.store.start_counters([batch.digests[user] for user in users])
        return counters

    def _rules(self, now: float, learner: Learner | None, backfill: bool) -> Rules:
        cache = self._settings.channels.cache
        return Rules(
            weights=self.actions.weights,
            consumes=self.actions.consumes,
            last_n=self._settings.last_n,
            exposures_since=int(now) - self._exposure_window,
            exposure_window=self._exposure_window,
            cache_capacity=cache.capacity,
            cache_since=int(now * SECOND - cache.days * DAY),
            embedding_stamp=learner.stamp if learner else 0,
            embedding_words=(learner.dimensions + 3) // 4 if learner else 0,
            context=PRECEDING if backfill else CONTEXT,
        )


def _change(batch: Batch, outcome: Outcome, now: float) -> feed.Change:
    touched, named, events, newest = _touched(batch.rows, batch.named, outcome.changed, outcome.kept, outcome.new)
    order = outcome.signals[:, SIGNAL_TIME].argsort(kind="stable")
    change = feed.Change(
        applied=float(now),
        events=events + len(batch.edits),
        newest=max([newest, *[edit.time for edit in batch.edits]]),
        ids=list(map(batch.names.__getitem__, named.tolist())),
        touched=touched.tobytes(),
        signals=outcome.signals[order].tobytes(),
        votes=outcome.votes[order].tobytes(),
        contexts=outcome.contexts.tobytes(),
        backfill=batch.backfill,
        edits=batch.edits,
    )
    if batch.requests:
        new = zip(batch.named[outcome.new].tolist(), batch.rows.keys[outcome.new].tolist(), strict=True)
        change.attributed = [(batch.requests[name], key) for name, key in new if name in batch.requests]
    return change


@kernel
def _touched(
    rows: Activity, named: np.ndarray, changed: np.ndarray, kept: np.ndarray, new: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int, int]:
    """`Change.touched` and each item's position in the batch's names; then the number of rows, and their last time."""
    touched, names = np.empty((len(named), feed.TOUCHED_WORDS), np.int64), np.empty(len(named), np.int64)
    keys, table = np.empty(len(named), np.int64), table_for(len(named))
    size = events = newest = 0
    for row in range(len(named)):
        kind, key, when = rows.kinds[row], rows.keys[row], rows.times[row]
        if named[row] < 0 or not (kept[row] and changed[rows.users[row]]) or (kind == EXPOSURE and not new[row]):
            continue
        slot = slot_of(table, keys, key)
        if table[slot] < 0:
            table[slot], keys[size], names[size] = size, key, named[row]
            touched[size, feed.KEY], touched[size, feed.FIRST_TIME] = key, when
            touched[size, feed.LAST_ACTIVE], touched[size, feed.EXPOSURES] = -1, 0
            size += 1
        item = touched[table[slot]]
        item[feed.FIRST_TIME] = min(item[feed.FIRST_TIME], when)
        item[feed.EXPOSURES] += kind == EXPOSURE
        if kind == ACTION:
            item[feed.LAST_ACTIVE] = max(item[feed.LAST_ACTIVE], when)
        events, newest = events + 1, max(newest, when)
    return touched[:size], names[:size], events, newest
