"""Tells serving whether Redis holds what was applied to it, without waiting for a stream worker to notice a loss."""

import time

from fyke_core.errors import Unavailable
from fyke_core.settings import Settings
from fyke_stream.kafka.brokers import Offsets, brokers_of, by_identity
from fyke_stream.kafka.ledger import Ledger

ASK_AGAIN_SECONDS = 5  # a topic that is owed may have been deleted
RESTORING = "Redis lacks events that were applied; `fyke stream` or `fyke rebuild` restores them"


class LedgerAudit:
    """One thread at a time may use it. Its calls block."""

    def __init__(self, settings: Settings, timeout: float) -> None:
        self._settings, self._ledger = settings, Ledger(settings, timeout)
        self._owed: Offsets = {}  # how far the ledger must get
        self._is_doubted = self._is_lost = False
        self._asked = 0.0

    def doubt(self, is_lost: bool) -> None:
        """Compare Redis with Kafka: with all of it after a loss, as any record may have been applied by then."""
        if self._settings.kafka:
            self._is_doubted, self._is_lost = True, self._is_lost or is_lost

    def check(self) -> None:
        """Raises Unavailable unless the state can be trusted."""
        self._check_gaps()
        if self._is_doubted or (self._owed and time.monotonic() > self._asked + ASK_AGAIN_SECONDS):
            try:
                self._ask_kafka()
            except Unavailable:
                if self._is_lost:  # otherwise recall doesn't need Kafka
                    raise
            self._is_doubted = False
        if self._owed:
            if any(held.get(key, 0) < end for held in self._ledger.reached() for key, end in self._owed.items()):
                raise Unavailable(RESTORING)
            self._check_gaps()  # the step that moves the ledger past a loss also opens the gap
        self._owed, self._is_lost = {}, False

    def _check_gaps(self) -> None:
        try:
            gaps, _ = self._ledger.gaps()
        except Unavailable:
            self.doubt(is_lost=False)  # a node may have restarted, and only one of them holds the feed
            raise
        if gaps:
            raise Unavailable(RESTORING)

    def _ask_kafka(self) -> None:
        options, self._asked = self._settings.stream, time.monotonic()
        with brokers_of(self._settings) as brokers:
            identities, (_, ends) = brokers.identities(options.sources), brokers.extent(options.sources)
            applied = ends if self._is_lost else brokers.committed(options.group_id("state"))
        owed = by_identity({key: end for key, end in applied.items() if 0 < end <= ends.get(key, 0)}, identities)
        self._owed = owed if self._is_doubted else {key: end for key, end in self._owed.items() if key in owed}
