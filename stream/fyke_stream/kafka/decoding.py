"""From Kafka records to checked and stamped events. Every reader of a record gets the same events from it."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pkgutil import resolve_name
from typing import Any

import msgspec

from fyke_core import events as schema
from fyke_core.errors import BadInput
from fyke_core.events import Event
from fyke_core.options.stream import Topic
from fyke_core.settings import Settings
from fyke_stream.kafka.dead_letters import DeadLetter

# Kafka's times are whole milliseconds. The nanoseconds within one keep the order: of records by their offsets, and
# of a record's events by their positions.
MILLISECOND = 1_000_000
OFFSET_CYCLE = 10_000
CLOCK_TOLERANCE = 5000  # milliseconds that a record may be ahead of this machine and keep its time
MAX_LETTERS = 1000  # for one record. Past this, the record as a whole makes one


def arrival_of(milliseconds: int, offset: int, now: int) -> int:
    if not 0 <= milliseconds <= now + CLOCK_TOLERANCE:
        milliseconds = now
    return milliseconds * MILLISECOND + offset % OFFSET_CYCLE * (MILLISECOND // OFFSET_CYCLE)


class Decoder:
    def __init__(self, settings: Settings) -> None:
        self._actions = settings.actions
        topics = settings.stream.topics.items()
        self._foreign = {name: _Translator(topic) for name, topic in topics if topic != Topic(topic.start)}

    def decode(self, records: Iterable[Any]) -> tuple[list[Event], list[DeadLetter]]:
        """The good events, and a letter for each bad one. Tombstones hold neither."""
        events: list[Event] = []
        letters: list[DeadLetter] = []
        now = time.time_ns() // MILLISECOND
        for record in records:
            if record.value is None:
                continue
            arrival = arrival_of(record.timestamp, record.offset, now)
            if record.topic not in self._foreign:
                try:
                    found = schema.decode(record.value, self._actions)
                except BadInput:
                    pass
                else:
                    schema.stamp(found, arrival, step=1)
                    events += found
                    continue
            translator = self._foreign.get(record.topic)
            parts = [record.value] if translator and translator.hook else schema.split(record.value)
            found, refused = self._sift(record, parts, translator, arrival)
            events += found
            letters += refused
        return events, letters

    def _sift(
        self, record: Any, parts: list[bytes], translator: _Translator | None, arrival: int
    ) -> tuple[list[Event], list[DeadLetter]]:
        events, refusals, listed = [], [], 0
        for position, part in enumerate(parts):
            found, reason = self._salvage(part, translator, arrival + position)
            events += found
            listed += schema.listed_ids(found)
            if listed > schema.MAX_LISTED_IDS:
                return [], [DeadLetter.of(record, record.value, schema.TOO_MANY_IDS)]
            if reason:
                refusals.append((part, reason, position))
        if len(refusals) > MAX_LETTERS:
            refusals = [(record.value, f"{len(refusals)} of its events are bad; the first: {refusals[0][1]}", 0)]
        return events, [DeadLetter.of(record, *refusal) for refusal in refusals]

    def retry(self, letter: DeadLetter) -> tuple[list[Event], str | None]:
        """A letter's events under the present settings, with the time that they first had; and what is still wrong."""
        if letter.truncated:
            return [], letter.reason
        arrival = arrival_of(round(letter.ts * 1000), letter.offset, time.time_ns() // MILLISECOND)
        translator = None if letter.mapped else self._foreign.get(letter.topic)
        return self._salvage(letter.body(), translator, arrival + letter.position)

    def _salvage(self, part: bytes, translator: _Translator | None, arrival: int) -> tuple[list[Event], str | None]:
        """The good events in part of a record, and what is wrong with the first bad one."""
        events, reasons = [], []
        try:
            for position, body in enumerate(translator.bodies(part) if translator else [part]):
                try:
                    found = schema.decode(body, self._actions)
                except BadInput as error:
                    reasons.append(str(error).removeprefix("event 0: "))
                else:
                    schema.stamp(found, arrival + position, step=1)
                    events += found
        except BadInput as error:
            reasons.append(str(error))
        return events, reasons[0] if reasons else None


class _Translator:
    """Turns what another system's topic holds into Fyke's events."""

    def __init__(self, topic: Topic) -> None:
        self._topic = topic
        self._paths = {name: path.split(".") for name, path in topic.fields.items()}
        self.hook: Callable[[bytes], Any] | None = None
        if topic.decoder:
            try:
                self.hook = resolve_name(topic.decoder)
            except (ImportError, AttributeError, ValueError) as error:
                raise BadInput(f"can't load the decoder `{topic.decoder}`: {error}") from None
            if not callable(self.hook):
                raise BadInput(f"the decoder `{topic.decoder}` is not a function: write it as `module:function`")

    def bodies(self, part: bytes) -> Iterator[bytes]:
        """Each event as MessagePack. Raises BadInput if the part can't be read."""
        decode = self.hook or (msgspec.msgpack.decode if schema.is_msgpack(part) else msgspec.json.decode)
        try:
            found = decode(part)
            for source in found if isinstance(found, list) else [] if self.hook and found is None else [found]:
                event = self._mapped(source) if isinstance(source, Mapping) else source
                yield msgspec.msgpack.encode(msgspec.to_builtins(event, enc_hook=schema.plain))
        except Exception as error:  # a hook can raise anything
            raise BadInput(f"can't be decoded: {type(error).__name__}: {error}") from None

    def _mapped(self, source: Mapping[str, Any]) -> Any:
        """With `fields`, only those are taken: the topic's own `id` or `title` may mean something else."""
        event: dict[str, Any] = {"type": source.get("type")} if self._paths else dict(source)
        for name, path in self._paths.items():
            if name.startswith("features."):
                if (value := _at(source, path)) is not None:
                    event.setdefault("features", {})[name.removeprefix("features.")] = value
            else:
                event[name] = _at(source, path)
        kind = str(event.get("type"))
        if kind in self._topic.ignore:
            return []
        event["type"] = self._topic.type or self._topic.types.get(kind, event.get("type"))
        return event


def _at(value: Any, path: list[str]) -> Any:
    """What a path leads to, or None. Through a list, it leads to a value for each member."""
    if not path:
        return value
    if isinstance(value, list):
        return [_at(member, path) for member in value]
    return _at(value.get(path[0]), path[1:]) if isinstance(value, Mapping) else None
