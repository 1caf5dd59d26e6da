"""The sink that applies events to Redis."""

import asyncio
import logging
import time
from collections import defaultdict
from operator import attrgetter
from typing import Any

import msgspec

from fyke_core.errors import Damaged
from fyke_core.events import Event, to_exact_wire
from fyke_stream.apply import Applier
from fyke_stream.kafka import metrics
from fyke_stream.kafka.brokers import Offsets, by_identity
from fyke_stream.kafka.dead_letters import DeadLetter, DeadLetterWriter
from fyke_stream.kafka.decoding import Decoder
from fyke_stream.kafka.ledger import Ledger
from fyke_stream.kafka.sink import Fetch

logger = logging.getLogger("fyke.stream")


class StateSink:
    """A fetch may be committed once its events are in Redis, its dead letters in Kafka, and the ledger says so."""

    fetch_min_bytes = 1

    def __init__(self, applier: Applier, decoder: Decoder, letters: DeadLetterWriter, ledger: Ledger) -> None:
        self._applier, self._decoder, self._letters, self._ledger = applier, decoder, letters, ledger

    async def take(self, fetch: Fetch) -> Offsets:
        if fetch.records:
            with metrics.BATCH_SECONDS.time():
                events, letters = self._decoder.decode(fetch.records)
                refused = self._apply(events, fetch.records)
            if letters := letters + refused:
                await asyncio.to_thread(self._letters.write, letters)
                logger.warning("set aside %d events; the first: %s", len(letters), letters[0].reason)
            metrics.EVENTS.inc(len(events) - len(refused))
            metrics.DEAD_LETTERS.inc(len(letters))
            metrics.DELAY_SECONDS.observe(time.time() - min(map(attrgetter("timestamp"), fetch.records)) / 1000)
        self._ledger.note(by_identity(fetch.starts, fetch.identities), by_identity(fetch.ends, fetch.identities))
        return fetch.advanced()

    async def settle(self) -> Offsets:
        return {}

    def forget_offsets(self) -> None:
        """It holds none."""

    def _apply(self, events: list[Event], records: list[Any]) -> list[DeadLetter]:
        """Returns letters for the events of users whose records are damaged."""
        try:
            self._applier.apply(events)
        except Damaged:
            by_user = defaultdict(list)
            for record in records:
                for position, event in enumerate(self._decoder.decode([record])[0]):
                    by_user[event.user].append((event, record, position))
            return self._isolate(list(by_user.values()))
        return []

    def _isolate(self, users: list[list[tuple[Event, Any, int]]]) -> list[DeadLetter]:
        try:
            self._applier.apply([event for user in users for event, _, _ in user])
        except Damaged as error:
            if len(users) > 1:
                return self._isolate(users[: len(users) // 2]) + self._isolate(users[len(users) // 2 :])
            return [
                DeadLetter.of(record, msgspec.json.encode(to_exact_wire(event)), str(error), position, mapped=True)
                for event, record, position in users[0]
            ]
        return []
