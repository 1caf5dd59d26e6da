"""Settings of Kafka and the stream worker."""

from typing import Annotated, Literal

from msgspec import Meta, field

from fyke_core.events import WireEvent
from fyke_core.options.base import Count, Options
from fyke_core.options.serve import Port

Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,200}$")]


class Topic(Options, frozen=True):
    """How to read a topic whose producers don't know Fyke."""

    start: Literal["earliest", "latest"] = "earliest"  # where to begin, the first time that it is read
    decoder: str | None = None  # "module:function", from a record's bytes to one dict or a list of them
    fields: dict[str, str] = field(default_factory=dict)  # an event's field to its dotted path in the record
    type: str | None = None  # of every event, whatever the record says
    types: dict[str, str] = field(default_factory=dict)  # the topic's names for types, to Fyke's
    ignore: tuple[str, ...] = ()  # the topic's names of types that aren't for Fyke

    def __post_init__(self) -> None:
        known = WireEvent.__struct_encode_fields__
        for name in self.fields:
            if name not in known and not name.startswith("features."):
                raise ValueError(f"`{name}` is not a field of events; they are {', '.join(known)}")


class Security(Options, frozen=True):
    tls: bool = False
    ca_file: str | None = None  # instead of the system's authorities
    cert_file: str | None = None  # for brokers that ask for a client certificate
    key_file: str | None = None
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    username: str | None = None  # turns SASL on
    password: str | None = None

    def __post_init__(self) -> None:
        if (self.username is None) != (self.password is None):
            raise ValueError("`username` and `password` come together")
        if (self.ca_file or self.cert_file or self.key_file) and not self.tls:
            raise ValueError("certificate files need `tls = true`")

    def __repr__(self) -> str:
        return f"Security(tls={self.tls}, username={self.username!r})"  # without the password


class StreamOptions(Options, frozen=True):
    topic_prefix: Name = "fyke"
    group: Name | None = None  # the start of the consumer groups' IDs; the topic prefix unless set
    partitions: Count = 8  # of an events topic that Fyke creates; the most workers that can share it
    replicas: Count | None = None  # likewise; the brokers' default unless set
    topics: dict[Name, Topic] = field(default_factory=dict)  # read beside the events topic
    security: Security = Security()
    metrics_port: Port | None = None

    def __post_init__(self) -> None:
        for name in self.topics.keys() & {self.events_topic, self.dead_letter_topic}:
            raise ValueError(f"`{name}` is Fyke's own topic and takes no settings")

    @property
    def events_topic(self) -> str:
        return f"{self.topic_prefix}.events"

    @property
    def dead_letter_topic(self) -> str:
        return f"{self.topic_prefix}.dead-letters"

    @property
    def sources(self) -> list[str]:
        """Every topic that holds events."""
        return [self.events_topic, *self.topics]

    def group_id(self, role: Literal["state", "archive", "replay"]) -> str:
        return f"{self.group or self.topic_prefix}.{role}"
