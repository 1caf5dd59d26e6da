"""Connections to Kafka, its topics and their offsets."""

import logging
import ssl
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from kafka import KafkaAdminClient, OffsetAndMetadata, TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import KafkaError, NoError, TopicAlreadyExistsError

from fyke_core.errors import BadInput, Unavailable
from fyke_core.settings import Settings

PATIENCE = 4  # seconds that the brokers get to answer
MAX_RECORD_BYTES = 1_000_000  # with its framing, within the brokers' default limit

Offsets = dict[tuple[str, int], int]
"""By topic and partition, which is what every client's `TopicPartition` is."""

Identities = dict[str, str]
"""Each topic's name with its ID. One that is deleted and made again gets a new ID, which voids all its old offsets."""


def connection(settings: Settings) -> dict[str, Any]:
    """The keywords that reach the brokers, which kafka-python and aiokafka spell alike."""
    if not settings.kafka:
        raise BadInput("this needs Kafka: give --kafka HOST:PORT")
    servers, security = [server.strip() for server in settings.kafka.split(",")], settings.stream.security
    for server in servers:
        host, _, port = server.rpartition(":")
        if not (host and port.isdigit() and int(port) < 65536) or "/" in host or "@" in host:
            raise BadInput("the Kafka address is not HOST:PORT, or several with commas between them")
    keywords: dict[str, Any] = {"bootstrap_servers": servers, "client_id": "fyke"}
    protocol = "SSL" if security.tls else "PLAINTEXT"
    if security.tls:
        try:
            keywords["ssl_context"] = context = ssl.create_default_context(cafile=security.ca_file)
            if security.cert_file:
                context.load_cert_chain(security.cert_file, security.key_file)
        except OSError as error:
            raise BadInput(f"can't read the certificate files in `stream.security`: {error}") from None
    if security.username:
        protocol = f"SASL_{protocol}"
        keywords["sasl_mechanism"] = security.mechanism
        keywords["sasl_plain_username"], keywords["sasl_plain_password"] = security.username, security.password
    return keywords | {"security_protocol": protocol}


def unavailable(settings: Settings, error: object) -> Unavailable:
    return Unavailable(f"Kafka at {settings.kafka} can't be used: {str(error).removeprefix('KafkaError: ')}")


@contextmanager
def explained(settings: Settings) -> Iterator[None]:
    try:
        yield
    except KafkaError as error:
        raise unavailable(settings, error) from None


class _Admin(KafkaAdminClient):
    """Says why it can't connect. kafka-python only logs that, and raises a bare time-out even for a wrong password."""

    def __init__(self, **keywords: Any) -> None:
        causes: list[Exception] = []

        def note_cause(record: logging.LogRecord) -> bool:
            causes.extend(value for value in record.args or () if isinstance(value, Exception))
            return True

        logger = logging.getLogger("kafka.net.manager")
        logger.addFilter(note_cause)
        try:
            super().__init__(bootstrap_timeout_ms=PATIENCE * 1000, request_timeout_ms=PATIENCE * 1000, **keywords)
        except KafkaError as error:
            self._closed = False  # or else `close` leaves the client's thread running
            self.close()
            cause = str(causes[0] if causes else error)
            if "disconnected" in cause:
                cause += "; a broker hangs up when `stream.security` is wrong, such as its password or `tls`"
            raise KafkaError(cause) from None
        finally:
            logger.removeFilter(note_cause)


class Brokers:
    """What Fyke asks of the cluster itself. Get one from `brokers_of`."""

    def __init__(self, admin: KafkaAdminClient, settings: Settings) -> None:
        self._admin, self._settings = admin, settings

    def create_missing(self, topics: Iterable[str]) -> None:
        options = self._settings.stream
        for topic in set(topics) - set(self._admin.list_topics()):
            shape = {
                "num_partitions": 1 if topic == options.dead_letter_topic else options.partitions,
                "replication_factor": options.replicas or -1,
                "configs": {"message.timestamp.type": "LogAppendTime"},  # so that no producer's clock counts
            }
            try:
                self._admin.create_topics({topic: shape}, wait_for_metadata=True)
            except TopicAlreadyExistsError:
                self._admin.wait_for_topics([topic])

    def _described(self, topics: Iterable[str]) -> list[dict[str, Any]]:
        names = list(set(topics))
        return [topic for topic in self._admin.describe_topics(names) if topic["partitions"]] if names else []

    def identities(self, topics: Iterable[str]) -> Identities:
        return {topic["name"]: f"{topic['name']}/{topic.get('topic_id')}" for topic in self._described(topics)}

    def extent(self, topics: Iterable[str]) -> tuple[Offsets, Offsets]:
        """Where each partition begins, and where its committed records end. Missing topics have no partitions."""
        described = self._described(topics)
        partitions = [TopicPartition(t["name"], p["partition_index"]) for t in described for p in t["partitions"]]
        return self._offsets(partitions, OffsetSpec.EARLIEST), self._offsets(partitions, OffsetSpec.LATEST)

    def _offsets(self, partitions: list[TopicPartition], which: OffsetSpec) -> Offsets:
        found = self._admin.list_partition_offsets(dict.fromkeys(partitions, which), "read_committed")
        return {partition: entry.offset for partition, entry in found.items()}

    def committed(self, group: str) -> Offsets:
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                found = self._admin.list_group_offsets(group)[group]
                return valid_offsets(found, self.identities(topic for topic, _ in found))
            except KafkaError as error:  # a new cluster elects its coordinators when first asked for one
                if not error.retriable or time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def unread(self, group: str, topics: Iterable[str]) -> tuple[Offsets, Offsets]:
        """Where the records that the group has yet to commit begin and end."""
        committed = self.committed(group)
        firsts, ends = self.extent(topics)
        return within(committed, firsts, ends), ends

    def commit(self, group: str, offsets: Offsets) -> bool:
        """Move a group's offsets. False if the brokers refuse, as they do while the group has members."""
        entries = {TopicPartition(*partition): OffsetAndMetadata(offset) for partition, offset in offsets.items()}
        return all(error is NoError for error in self._admin.alter_group_offsets(group, entries).values())

    def prepare(self) -> Offsets:
        """Create the missing topics, and place both groups at the end of new ones with `start = "latest"`.

        Returns the offsets that were set.
        """
        options = self._settings.stream
        self.create_missing([*options.sources, options.dead_letter_topic])
        _, ends = self.extent(name for name, topic in options.topics.items() if topic.start == "latest")
        for group in (options.group_id("archive"), options.group_id("state")):
            begun = {topic for topic, _ in self.committed(group)}
            new = {partition: end for partition, end in ends.items() if partition[0] not in begun}
            if not self.commit(group, new):
                raise BadInput('stop all stream workers before adding a topic with `start = "latest"`')
        return new


def valid_offsets(commits: Mapping[Any, Any], identities: Identities) -> Offsets:
    """A worker's commit names the topic's identity. Other tools' commits name none, and are taken at their word."""
    return {
        partition: entry.offset
        for partition, entry in commits.items()
        if entry.offset >= 0 and (not entry.metadata or entry.metadata == identities.get(partition[0]))
    }


def by_identity(offsets: Offsets, identities: Identities) -> Offsets:
    """As the ledger keeps them."""
    return {(identities[topic], number): offset for (topic, number), offset in offsets.items() if topic in identities}


def within(offsets: Mapping[tuple[str, int], int], firsts: Offsets, ends: Offsets) -> Offsets:
    """Where a consumer with these offsets would begin: at the first record, if its offset is missing or gone."""
    return {
        partition: offsets[partition] if first <= offsets.get(partition, -1) <= ends[partition] else first
        for partition, first in firsts.items()
    }


def records_between(starts: Offsets, ends: Offsets) -> int:
    return sum(ends[partition] - start for partition, start in starts.items())


@contextmanager
def brokers_of(settings: Settings) -> Iterator[Brokers]:
    """Raises Unavailable within seconds, there or in the block, if the brokers can't be used."""
    with explained(settings), closing(_Admin(**connection(settings))) as admin:
        yield Brokers(admin, settings)
