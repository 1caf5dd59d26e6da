"""Writes records to one topic."""

import threading
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from kafka import KafkaProducer
from kafka.errors import KafkaError, KafkaTimeoutError

from fyke_core.settings import Settings
from fyke_stream.kafka.brokers import PATIENCE, brokers_of, connection, explained, unavailable

DELIVERY_SECONDS = 30  # of retries, before a record counts as failed


class Delivery(NamedTuple):
    client: KafkaProducer
    future: Any
    size: int


def abandon(client: KafkaProducer) -> None:
    try:
        client.close(timeout=1)
    except KafkaError:  # records were pending, and kafka-python has left its thread to go on sending them
        client._sender.force_close()


class Sender:
    """Connects, and creates a missing topic, on first use. Threads may share one. Its methods raise Unavailable."""

    def __init__(self, settings: Settings, topic: str) -> None:
        connection(settings)  # a wrong setting shows now
        self._settings, self._topic = settings, topic
        self._client: KafkaProducer | None = None
        self._lock = threading.Lock()

    def partitions(self) -> int:
        with explained(self._settings):
            return len(self._connected().partitions_for(self._topic))

    def send(self, value: bytes, partition: int | None = None) -> Delivery:
        client = self._connected()
        with explained(self._settings):
            return Delivery(client, client.send(self._topic, value, partition=partition), len(value))

    def confirm(self, deliveries: Iterable[Delivery], seconds: float = DELIVERY_SECONDS + PATIENCE) -> None:
        """Wait until the records are durable."""
        deadline, failures = time.monotonic() + seconds, []
        for delivery in deliveries:
            try:
                delivery.future.get(max(deadline - time.monotonic(), 0.001))
            except KafkaError as error:
                failures.append(error)
                # After a refusal, kafka-python's idempotent producer fails every later record too.
                if not isinstance(error, KafkaTimeoutError) and delivery.client is self._client:
                    self.close()
        if failures:
            raise unavailable(self._settings, f"{len(failures)} records weren't delivered: {failures[0]}")

    def close(self) -> None:
        """Drops what wasn't confirmed."""
        client, self._client = self._client, None
        if client:
            abandon(client)

    def _connected(self) -> KafkaProducer:
        if not self._lock.acquire(timeout=PATIENCE):  # threads don't queue up behind a dead broker
            raise unavailable(self._settings, "it doesn't answer")
        try:
            client = self._client = self._client or self._connect()
            return client
        finally:
            self._lock.release()

    def _connect(self) -> KafkaProducer:
        """Idempotent, and acknowledged by all replicas in sync: kafka-python's defaults."""
        with brokers_of(self._settings) as brokers:
            brokers.create_missing([self._topic])
            return KafkaProducer(
                **connection(self._settings),
                bootstrap_timeout_ms=PATIENCE * 1000,
                max_block_ms=PATIENCE * 1000,
                request_timeout_ms=DELIVERY_SECONDS * 1000 // 3,
                delivery_timeout_ms=DELIVERY_SECONDS * 1000,
                reconnect_backoff_max_ms=1000,
                metadata_max_age_ms=30_000,
                metrics_enabled=False,
            )
