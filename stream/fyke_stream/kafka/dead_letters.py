"""Events that couldn't be applied, kept in a topic of their own with the reason and where they came from."""

import base64
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from fyke_core.settings import Settings
from fyke_stream.kafka.brokers import MAX_RECORD_BYTES, Offsets
from fyke_stream.kafka.reading import read_range
from fyke_stream.kafka.sender import Sender

TRUNCATED_BYTES = 4096
MAX_REASON_LENGTH = 1000


class DeadLetter(msgspec.Struct, omit_defaults=True):
    """The JSON value of a record in the dead-letter topic."""

    reason: str
    topic: str
    partition: int
    offset: int
    ts: float  # when the record reached Kafka, in epoch seconds
    value: str  # the event, or the whole record if that couldn't be divided
    position: int = 0  # of the event in its record
    base64: bool = False  # whether `value` is encoded, because it wasn't text
    mapped: bool = False  # whether it has Fyke's field names already
    truncated: bool = False

    @classmethod
    def of(cls, record: Any, body: bytes, reason: str, position: int = 0, mapped: bool = False) -> DeadLetter:
        try:
            value, is_binary = body.decode(), False
        except UnicodeDecodeError:
            value, is_binary = base64.b64encode(body).decode(), True
        origin = (record.topic, record.partition, record.offset, record.timestamp / 1000)
        letter = cls(reason[:MAX_REASON_LENGTH], *origin, value, position, is_binary, mapped)
        if len(msgspec.json.encode(letter)) > MAX_RECORD_BYTES:
            letter.value, letter.truncated = value[:TRUNCATED_BYTES], True
        return letter

    def body(self) -> bytes:
        return base64.b64decode(self.value) if self.base64 else self.value.encode()


class DeadLetterWriter(Sender):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, settings.stream.dead_letter_topic)

    def write(self, letters: Iterable[DeadLetter]) -> None:
        """Returns once they are durable."""
        self.confirm([self.send(msgspec.json.encode(letter)) for letter in letters])


def read_letters(settings: Settings, starts: Offsets, ends: Offsets) -> Iterator[list[DeadLetter]]:
    for records in read_range(settings, starts, ends):
        yield list(map(_letter_in, records))


def _letter_in(record: Any) -> DeadLetter:
    try:
        return msgspec.json.decode(record.value or b"", type=DeadLetter)
    except msgspec.DecodeError, UnicodeError:
        return DeadLetter.of(record, record.value or b"", "something other than Fyke wrote this record")
