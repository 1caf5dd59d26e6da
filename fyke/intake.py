"""The ways that accepted events reach the state and the log."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from fyke_core import events as schema
from fyke_core.errors import BadInput
from fyke_core.events import Event
from fyke_core.follower import Follower
from fyke_core.live.replica import compact_feed
from fyke_core.settings import Settings
from fyke_core.shelf import Shelf
from fyke_core.stores.base import Store
from fyke_core.stores.sqlite import SqliteStore
from fyke_core.times import SECOND
from fyke_stream import journal
from fyke_stream.apply import Applier
from fyke_stream.learning import learner_for

if TYPE_CHECKING:
    from fyke.producer import Producer

EVENTS_BETWEEN_TIDYING = 50_000


class Intake:
    """Embedded, events are applied and journalled in one transaction. Otherwise they go to Kafka. Thread-safe."""

    def __init__(self, store: Store, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self._store, self._settings, self._clock = store, settings, clock
        self.applier = Applier(store, settings, clock)
        self.learners = Follower(Shelf(settings.data), partial(learner_for, settings=settings))
        self._producer: Producer | None = None
        self._lock = threading.Lock()
        self._last_arrival = self._untidied = 0

    def accept(self, events: list[Event], at_once: bool = False) -> None:
        """Stamp checked events and return when they are durable.

        With `at_once` they are applied by then too, without waiting for the stream worker.
        """
        if not events:
            return
        self._stamp(events)
        try:
            self._store_durably(events, at_once)
        except OverflowError:  # JSON allows it, and `check` skips the fields that an event's type doesn't use
            raise BadInput("an event has a whole number of over 64 bits in a field that its type doesn't use") from None

    def _store_durably(self, events: list[Event], at_once: bool) -> None:
        if isinstance(self._store, SqliteStore):
            if any(event.type in self._settings.actions for event in events):
                self.applier.learner = self.learners.refresh()
            with self._store.transaction():
                journal.append(self._store, events)
                self.applier.apply(events)
            self._untidied += len(events)
            if self._untidied > EVENTS_BETWEEN_TIDYING:
                self.tidy()
        else:
            self._kafka().publish(events)
            if at_once:
                self.applier.apply(events)

    def expose(self, shown: list[tuple[str, list[str]]]) -> None:
        """Mark items as exposed to users, for the very next request."""
        events = [schema.WireEvent("exposure", user, items=list(items)) for user, items in shown if items]
        self.accept(events, at_once=True)

    def tidy(self) -> None:
        """Bring the log up to date with the journal, and keep the change feed short."""
        self._untidied = 0
        if isinstance(self._store, SqliteStore):
            journal.move_to_log(self._store, self._settings.data)
        compact_feed(self._store, self._settings)

    def close(self) -> None:
        if self._producer:
            self._producer.close()

    def _stamp(self, events: list[Event]) -> None:
        with self._lock:
            now = round(self._clock() * 1e6) * 1000
            # Calls keep their order even if the clock stands still, or steps back a little.
            arrival = self._last_arrival if 0 <= self._last_arrival - now < SECOND else now
            self._last_arrival = schema.stamp(events, arrival)

    def _kafka(self) -> Producer:
        with self._lock:
            if self._producer is None:
                if not self._settings.kafka:
                    raise BadInput("with --redis, events go through Kafka: give --kafka HOST:PORT too")
                from fyke.producer import Producer

                self._producer = Producer(settings=self._settings)
            return self._producer
