"""Sends events to Kafka."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import msgpack

from fyke_core import events as schema
from fyke_core.errors import BadInput
from fyke_core.events import Event
from fyke_core.ids import key_of
from fyke_core.settings import Settings, load_settings
from fyke_stream.kafka.brokers import MAX_RECORD_BYTES, PATIENCE
from fyke_stream.kafka.sender import Delivery, Sender

PACK_BYTES = 128 << 10
MAX_UNCONFIRMED_BYTES = 32 << 20  # past this, `send` waits for the brokers


class Producer:
    """Validates events, and packs them into records so that each user's share a partition. Threads may share one.

    Further keywords are settings, nested as in `fyke.toml`. It connects, and creates a missing topic, on first use.
    """

    def __init__(self, kafka: str | None = None, *, settings: Settings | None = None, **overrides: Any) -> None:
        self.settings = settings or load_settings(kafka=kafka, **overrides)
        self._sender = Sender(self.settings, self.settings.stream.events_topic)
        self._lock = threading.Lock()
        self._unconfirmed: deque[Delivery] = deque()
        self._unconfirmed_bytes = self._next_time = 0

    def send(self, events: Mapping[str, Any] | Iterable[Mapping[str, Any]]) -> int:
        """Queue one event or many, and return how many. If one is bad, raises BadInput and sends none.

        They are durable once `flush` returns. Raises Unavailable if earlier ones turn out to have failed.
        """
        checked = schema.parse(events, self.settings.actions)
        with self._lock:
            self._confirm(MAX_UNCONFIRMED_BYTES)
            self._next_time = schema.stamp(checked, max(time.time_ns() // 1000 * 1000, self._next_time))
            for delivery in self._dispatch(checked):
                self._unconfirmed.append(delivery)
                self._unconfirmed_bytes += delivery.size
        return len(checked)

    def flush(self) -> None:
        """Wait until all that was sent is durable. Raises Unavailable if any of it isn't."""
        with self._lock:
            self._confirm(0)

    def publish(self, events: list[Event]) -> None:
        """Return once these checked and stamped events are durable, or raise Unavailable within seconds."""
        self._sender.confirm(list(self._dispatch(events)), PATIENCE)

    def close(self) -> None:
        """Flush, and disconnect."""
        try:
            self.flush()
        finally:
            self._sender.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _dispatch(self, events: list[Event]) -> Iterator[Delivery]:
        encoded, partitions, shares = _encoded(events), self._sender.partitions(), defaultdict(list)
        for event, body in zip(events, encoded, strict=True):
            shares[key_of(event.user or event.item) % partitions].append(body)
        for partition, bodies in shares.items():
            for record in _packed(bodies):
                yield self._sender.send(record, partition)

    def _confirm(self, allowed_bytes: int) -> None:
        """Check what has finished, and wait for more until at most `allowed_bytes` are left."""
        due = []
        while self._unconfirmed and (self._unconfirmed_bytes > allowed_bytes or self._unconfirmed[0].future.is_done):
            due.append(self._unconfirmed.popleft())
            self._unconfirmed_bytes -= due[-1].size
        self._sender.confirm(due)


def _encoded(events: list[Event]) -> list[bytes]:
    pack, bodies = msgpack.Packer().pack, []
    for position, event in enumerate(events):
        bodies.append(body := pack(schema.to_exact_wire(event)))
        if len(body) > MAX_RECORD_BYTES:
            raise BadInput(f"event {position}: is over Kafka's limit of {MAX_RECORD_BYTES} bytes a record")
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
