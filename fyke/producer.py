"""Sends events to Kafka."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Self

import msgpack
from kafka import KafkaProducer
from kafka.errors import KafkaError

from fyke_core import events as schema
from fyke_core.errors import BadInput
from fyke_core.events import Event
from fyke_core.ids import key_of
from fyke_core.settings import Settings, load_settings
from fyke_stream.kafka import brokers

PACK_BYTES = 128 << 10
MAX_UNCONFIRMED_BYTES = 32 << 20  # past this, `send` waits for the brokers
DELIVERY_SECONDS = 30


class Producer:
    """Validates events, and packs them into records so that each user's share a partition. Threads may share one.

    Further keywords are settings, nested as in `fyke.toml`. It connects, and creates a missing topic, on first use.
    """

    def __init__(self, kafka: str | None = None, *, settings: Settings | None = None, **overrides: Any) -> None:
        self.settings = settings or load_settings(kafka=kafka, **overrides)
        brokers.connection(self.settings)  # a wrong setting shows now
        self._topic = self.settings.stream.events_topic
        self._client: KafkaProducer | None = None
        self._connecting, self._sending = threading.Lock(), threading.Lock()
        self._unconfirmed: deque[tuple[Any, int]] = deque()  # each record's delivery and size
        self._unconfirmed_bytes = self._next_time = 0

    def send(self, events: Mapping[str, Any] | Iterable[Mapping[str, Any]]) -> int:
        """Queue one event or many, and return how many. If one is bad, raises BadInput and sends none.

        They are durable once `flush` returns. Raises Unavailable if earlier ones turn out to have failed.
        """
        checked = schema.parse(events, self.settings.actions)
        with self._sending:
            self._confirm(MAX_UNCONFIRMED_BYTES)
            self._next_time = schema.stamp(checked, max(time.time_ns() // 1000 * 1000, self._next_time))
            for delivery, size in self._dispatch(checked):
                self._unconfirmed.append((delivery, size))
                self._unconfirmed_bytes += size
        return len(checked)

    def flush(self) -> None:
        """Wait until all that was sent is durable. Raises Unavailable if any of it isn't."""
        with self._sending:
            self._confirm(0)

    def publish(self, events: list[Event]) -> None:
        """Return once these checked and stamped events are durable, or raise Unavailable within seconds."""
        deliveries = self._dispatch(events)
        deadline = time.monotonic() + brokers.PATIENCE
        with brokers.explained(self.settings):
            for delivery, _ in deliveries:
                delivery.get(max(deadline - time.monotonic(), 0.001))

    def close(self) -> None:
        """Flush, and disconnect."""
        try:
            self.flush()
        finally:
            client, self._client = self._client, None
            if client:
                with suppress(KafkaError):  # all that can be left is what `publish` has reported as failed
                    client.close(timeout=1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connected(self) -> KafkaProducer:
        if not self._connecting.acquire(timeout=brokers.PATIENCE):  # threads don't queue up behind a dead broker
            raise brokers.unavailable(self.settings, "it doesn't answer")
        try:
            if self._client is None:
                with brokers.brokers_of(self.settings) as cluster:
                    cluster.create_missing([self._topic])
                self._client = brokers.open_producer(self.settings, DELIVERY_SECONDS)
            return self._client
        finally:
            self._connecting.release()

    def _dispatch(self, events: list[Event]) -> list[tuple[Any, int]]:
        encoded, client = _encoded(events), self._connected()
        with brokers.explained(self.settings):
            partitions = len(client.partitions_for(self._topic))
            shares = defaultdict(list)
            for event, body in zip(events, encoded, strict=True):
                shares[key_of(event.user or event.item) % partitions].append(body)
            return [
                (client.send(self._topic, record, partition=partition), len(record))
                for partition, bodies in shares.items()
                for record in _packed(bodies)
            ]

    def _confirm(self, allowed_bytes: int) -> None:
        """Forget what was delivered, waiting until at most `allowed_bytes` are left."""
        failures = []
        while self._unconfirmed and (self._unconfirmed_bytes > allowed_bytes or self._unconfirmed[0][0].is_done):
            delivery, size = self._unconfirmed.popleft()
            self._unconfirmed_bytes -= size
            try:
                delivery.get(2 * DELIVERY_SECONDS)
            except KafkaError as error:
                failures.append(error)
        if failures:
            raise brokers.unavailable(self.settings, f"{len(failures)} records weren't delivered: {failures[0]}")


def _encoded(events: list[Event]) -> list[bytes]:
    pack, bodies = msgpack.Packer().pack, []
    for position, event in enumerate(events):
        bodies.append(body := pack(schema.to_exact_wire(event)))
        if len(body) > brokers.MAX_RECORD_BYTES:
            raise BadInput(f"event {position}: is over Kafka's limit of {brokers.MAX_RECORD_BYTES} bytes a record")
    return bodies


def _packed(bodies: list[bytes]) -> Iterator[bytes]:
    """MessagePack arrays of the encoded events, in order, each of about `PACK_BYTES` or else of one event."""
    header, begin, size = msgpack.Packer().pack_array_header, 0, 0
    for end, body in enumerate(bodies):
        if size and size + len(body) > PACK_BYTES:
            yield header(end - begin) + b"".join(bodies[begin:end])
            begin, size = end, 0
        size += len(body)
    yield header(len(bodies) - begin) + b"".join(bodies[begin:])
