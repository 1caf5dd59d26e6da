"""Sends a feed in all the ways that producers do, and works out from Kafka's own offsets how much is applied."""

import json
import random
import zlib
from collections import defaultdict, deque
from contextlib import ExitStack

import msgpack
from kafka import KafkaProducer, TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import KafkaError

import fyke
from fyke_stream.kafka.brokers import brokers_of, connection
from fyke_stream.kafka.sender import abandon
from tests.faults.looping import Loop

USUAL_WAYS = ("keyed",) * 6 + ("unkeyed", "http")
SINGLE_RECORDS = 10  # of a chunk that is sent unkeyed
POISON = [
    b"",
    b"{",
    b"\xff\xfe\x00",
    b"[" * 100_000,
    b"\xdd\xff\xff\xff\xff",  # an array of four billion
    b'{"type": "click", "user": "poisoner"}',
    b'{"type": "click", "user": "poisoner", "item": "i0", "ts": "never"}',
    json.dumps({"type": "click", "user": "poisoner", "item": "x" * 900_000}).encode(),
]


class Feeder(Loop):
    """Each step sends a share of what is left up to `limit`, so that events flow however long a fault lasts."""

    pause = 0.04

    def __init__(self, site, events, seed):
        self._settings, self._events, self._chance = site.settings, events, random.Random(seed)
        self._client, self._producer = fyke.Client(site.url, retries=0), None
        self.sent = self.limit = self.poisoned = 0
        self.ways, self.share = USUAL_WAYS, 0.005

    def __exit__(self, *_):
        super().__exit__()
        self.disconnect()
        self._client.close()

    def step(self):
        size = min(int((self.limit - self.sent) * self.share) + 1, self.limit - self.sent, 5000)
        if size:
            try:
                getattr(self, f"_send_{self._chance.choice(self.ways)}")(self._events[self.sent : self.sent + size])
                self.sent += size
            except KafkaError, fyke.Unavailable:  # the next step sends them again
                self.disconnect()

    def disconnect(self):
        producer, self._producer = self._producer, None
        if producer:
            abandon(producer)

    def _produce(self, records):
        patience = {"max_block_ms": 3000, "bootstrap_timeout_ms": 3000, "metadata_max_age_ms": 1000}
        self._producer = self._producer or KafkaProducer(**connection(self._settings), **patience)
        topic = self._settings.stream.events_topic
        for future in [self._producer.send(topic, value, key) for key, value in records]:
            future.get(3)

    def _send_http(self, events):
        self._client.ingest(events)

    def _send_keyed(self, events):
        shares = defaultdict(list)
        for event in events:
            shares[zlib.crc32((event.get("user") or event["item"]).encode()) % 16].append(event)
        self._produce((b"%d" % key, msgpack.packb(share)) for key, share in shares.items())

    def _send_unkeyed(self, events):
        """Shuffled too, and with repeats."""
        events = self._chance.sample(events, len(events)) + events[: len(events) // 4]
        rest = events[SINGLE_RECORDS:]
        self._produce((None, json.dumps(value).encode()) for value in [*events[:SINGLE_RECORDS], rest[::2], rest[1::2]])

    def _send_poisoned(self, events):
        mixed = [*events[: len(events) // 2], {"type": "nonsense"}, *events[len(events) // 2 :]]
        poison = POISON[self.poisoned // 2 % len(POISON)]
        self._produce([(None, poison), (b"tombstone", None), (None, json.dumps(mixed).encode())])
        self.poisoned += 2


class Progress(Loop):
    """`applied` counts the first events that are all in records which the state's group has committed."""

    pause = 0.1

    def __init__(self, site, feeder):
        self._settings, self._feeder = site.settings, feeder
        self._connection, self._brokers = ExitStack(), None
        self._marks = deque()  # so many events, and the offsets that they lie before
        self.applied = 0

    def __exit__(self, *_):
        super().__exit__()
        self._connection.close()

    def step(self):
        sent, options = self._feeder.sent, self._settings.stream
        try:
            self._brokers = self._brokers or self._connection.enter_context(brokers_of(self._settings))
            if sent > (self._marks[-1][0] if self._marks else self.applied):
                described = self._brokers._admin.describe_topics(options.sources)[0]["partitions"]
                partitions = [TopicPartition(options.events_topic, one["partition_index"]) for one in described]
                # Unlike Fyke's own view, these ends lie past any open transaction.
                ends = self._brokers._admin.list_partition_offsets(dict.fromkeys(partitions, OffsetSpec.LATEST))
                if ends:
                    self._marks.append((sent, {partition: end.offset for partition, end in ends.items()}))
            committed = self._brokers.committed(options.group_id("state"))
        except KafkaError, fyke.Unavailable:
            self._connection.close()
            self._brokers = None
            return
        while self._marks and all(committed.get(key, 0) >= end for key, end in self._marks[0][1].items()):
            self.applied = self._marks.popleft()[0]
