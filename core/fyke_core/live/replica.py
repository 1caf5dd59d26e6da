"""A worker's copy of the shared state, kept current from the store's snapshot and change feed."""

from collections.abc import Callable

import numpy as np

from fyke_core.errors import Damaged, Unavailable
from fyke_core.garbage import rarely_collected
from fyke_core.kernels import kernel, leaf_kernel
from fyke_core.keytable import find_row
from fyke_core.live import catalogue, saving
from fyke_core.live.change import TOUCHED_WORDS, Change, table
from fyke_core.live.clock import EventClock
from fyke_core.live.pairs import PairCounts
from fyke_core.live.pulls import PullSums
from fyke_core.live.seal import sealed, unsealed
from fyke_core.live.tastes import SESSION_HALF_LIFE, Tastes
from fyke_core.live.trends import Trends
from fyke_core.settings import Settings
from fyke_core.state.transition import (
    PRECEDING,
    SIGNAL_BEGIN,
    SIGNAL_CITY,
    SIGNAL_END,
    SIGNAL_KEY,
    SIGNAL_TIME,
    SIGNAL_WORDS,
)
from fyke_core.stores.base import START, Position, Snapshot, Store, number_of

SNAPSHOT_FORMAT = 1
MIN_BACKLOG_BYTES = 8 << 20
CITIES, CITY_TARGETS, CITY_HALF_LIFE = 16_384, 256, 1800.0


class Live:
    """The catalogue and the live signals. It is a function of the feed, so all workers agree on it."""

    def __init__(self, settings: Settings) -> None:
        covisit = settings.channels.covisit
        self.catalogue = catalogue.Catalogue(settings.channels.geohash.precision)
        self.clock = EventClock()
        self.trends = Trends()
        self.city_trends = PairCounts(CITIES, CITY_TARGETS, CITY_HALF_LIFE)
        self.covisits = PairCounts(covisit.sources, covisit.targets, covisit.half_life_hours * 3600)
        self.tastes = Tastes(covisit.sources)
        self.pulls = PullSums()
        self.position = START
        self.events = 0  # rows of activity, ever
        self.applied = 0.0  # when the latest change was made, in epoch seconds
        self.delay = 0.0  # and how many seconds old its newest event was by then

    def apply(self, change: Change) -> None:
        if change.edits:
            erased = self.catalogue.edit(change.edits)
            self._reserve()
            for row in erased:
                self.trends.forget(row)
                self.covisits.forget(self.catalogue.keys[row])
        if change.ids:
            self.catalogue.touch(change.ids, table(change.touched, np.int64, TOUCHED_WORDS))
            self._reserve()
        if change.signals:
            self._count(change)
        if change.pulls:
            self.pulls.add(change.pulls)
        self.events += change.events
        self.applied, self.delay = change.applied, max(change.applied - change.newest / 1e9, 0)

    def _reserve(self) -> None:
        self.trends.reserve(self.catalogue.size)
        self.tastes.reserve(self.catalogue.size)

    def _count(self, change: Change) -> None:
        """Count new actions, which come in time order."""
        signals, votes = table(change.signals, np.int64, SIGNAL_WORDS), table(change.votes, np.float32, 1 + PRECEDING)
        contexts, times = np.frombuffer(change.contexts, np.int64), signals[:, SIGNAL_TIME]
        self.clock.advance(times)
        slots, facts = self.catalogue.table.slots, self.catalogue.facts
        overall, by_city, covisits = _expand(signals, votes, contexts, self.clock.active(times), slots, facts)
        if len(overall[0]):
            self.trends.add(*overall[1:])
        if len(by_city[0]):
            self.city_trends.add(*by_city)
        if len(covisits[0]):
            self.covisits.add(*covisits)
        if not change.backfill:
            self.tastes.learn(slots, signals, votes, contexts)

    def encode(self) -> memoryview:
        return sealed(saving.dump(self), SNAPSHOT_FORMAT)

    @classmethod
    def decode(cls, encoded: bytes | memoryview, settings: Settings) -> Live:
        body, live = unsealed(encoded, SNAPSHOT_FORMAT, "the catalogue's snapshot"), cls(settings)
        saving.restore(live, body)
        live._reserve()
        if live.catalogue.precision != settings.channels.geohash.precision:
            live.catalogue.reindex(settings.channels.geohash.precision)
        return live


_Counts = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # source keys, target rows, active seconds, weights


@kernel
def _expand(
    signals: np.ndarray,
    votes: np.ndarray,
    contexts: np.ndarray,
    seconds: np.ndarray,
    slots: np.ndarray,
    facts: np.ndarray,
) -> tuple[_Counts, _Counts, _Counts]:
    """What the signals add to overall trends, city trends and co-visits."""
    overall, by_city, covisits = _counts(len(signals)), _counts(len(signals)), _counts(len(signals) * PRECEDING)
    overall_size = city_size = covisit_size = 0
    for i in range(len(signals)):
        row, vote = find_row(slots, signals[i, SIGNAL_KEY]), votes[i, 0]
        if row < 0 or vote <= 0 or signals[i, SIGNAL_TIME] <= facts[row, catalogue.DELETED]:
            continue
        overall_size = _put(overall, overall_size, 0, row, seconds[i], vote)
        if signals[i, SIGNAL_CITY]:
            city_size = _put(by_city, city_size, signals[i, SIGNAL_CITY], row, seconds[i], vote)
        for back, source in enumerate(contexts[signals[i, SIGNAL_BEGIN] : signals[i, SIGNAL_END]][:PRECEDING]):
            closeness = 0.1 + 0.9 * np.exp2(-votes[i, 1 + back] / SESSION_HALF_LIFE)
            covisit_size = _put(covisits, covisit_size, source, row, seconds[i], vote * closeness * 0.5**back)
    return _first(overall, overall_size), _first(by_city, city_size), _first(covisits, covisit_size)


@kernel
def _counts(size: int) -> _Counts:
    return np.empty(size, np.int64), np.empty(size, np.int32), np.empty(size), np.empty(size, np.float32)


@leaf_kernel
def _put(counts: _Counts, size: int, source: int, row: int, second: float, weight: float) -> int:
    counts[0][size], counts[1][size], counts[2][size], counts[3][size] = source, row, second, weight
    return size + 1


@kernel
def _first(counts: _Counts, size: int) -> _Counts:
    return counts[0][:size], counts[1][:size], counts[2][:size], counts[3][:size]


class FeedGap(Unavailable):
    """The feed doesn't continue from where a replica stands, and the replica may not load the snapshot."""


class Replica:
    """Follows a store. One thread at a time may use it."""

    def __init__(self, store: Store, settings: Settings, watcher: Callable[[Change], None] | None = None) -> None:
        self._store, self._settings, self._watcher = store, settings, watcher
        self.live = Live(settings)
        self.resyncs = True  # or else a gap raises FeedGap, for an owner who can't wait for a snapshot

    def catch_up(self, head: Position | None = None) -> Live:
        """The state as of `head`, or later. After a gap in the feed, that is a new object."""
        head = head or self._store.read(()).head
        if head == self.live.position:
            return self.live
        if not self.resyncs:
            if not self._follow(self.live, head):
                raise FeedGap("the catalogue and trends are being loaded again")
        elif self.live.position == START or not self._follow(self.live, head):
            for _ in range(3):  # the feed can be trimmed between reading the snapshot and following it
                snapshot = self._store.snapshot()
                live = Live.decode(snapshot.body, self._settings) if snapshot else Live(self._settings)
                with rarely_collected():
                    is_current = self._follow(live, self._store.read(()).head)
                if is_current:
                    self.live = live
                    return live
            raise Damaged("the change feed has a gap after its snapshot; `fyke rebuild` restores it")
        return self.live

    def is_ahead_of(self, store: Store) -> bool:
        """Whether the store has lost changes that this replica has, as far as its trimmed feed can show."""
        position, head = self.live.position, store.read(()).head
        if number_of(head) <= number_of(position):
            return head != position
        follows = [entry.follows for entry in store.changes(position, 1)]
        return any(number_of(other) == number_of(position) and other != position for other in follows)

    def _follow(self, live: Live, head: Position) -> bool:
        """Apply the feed up to `head`. False if it doesn't continue from where `live` stands."""
        while number_of(live.position) < number_of(head):
            entries = self._store.changes(live.position, min(number_of(head) - number_of(live.position), 64))
            if not entries or entries[0].follows != live.position:
                return False
            for entry in entries:
                change = Change.decode(entry.change)
                live.apply(change)
                live.position = entry.position
                if self._watcher:
                    self._watcher(change)
        return live.position == head


def compact_feed(store: Store, settings: Settings, force: bool = False) -> None:
    """Fold the feed into a new snapshot once it outweighs the old one, which keeps the cost per change constant."""
    store.finish_abandoned()
    gained, snapshot_size = store.backlog()
    if gained > max(MIN_BACKLOG_BYTES, snapshot_size) or (force and gained):
        live = Replica(store, settings).catch_up()
        store.save_snapshot(Snapshot(live.position, live.encode()))
