import json
import time

import msgpack
import msgspec
import pytest
from aiokafka import ConsumerRecord

from fyke_core.errors import BadInput
from fyke_core.events import to_wire
from fyke_core.settings import load_settings
from fyke_stream.kafka.brokers import MAX_RECORD_BYTES
from fyke_stream.kafka.decoding import Decoder
from tests.scene import click

NOON = 1_700_000_000_000  # milliseconds


def record(value, offset=0, timestamp=NOON, topic="theirs"):
    body = value if isinstance(value, bytes) else json.dumps(value).encode()
    return ConsumerRecord(topic, 0, offset, timestamp, 1, None, body, None, 0, len(body), ())


def decoder(**topic):
    return Decoder(load_settings(stream={"topics": {"theirs": topic}}))


def fields(events):
    return [{name: value for name, value in to_wire(event).items() if name != "ts"} for event in events]


def test_records_of_one_millisecond_keep_their_order_however_they_are_fetched():
    records = [record([click("u", f"{offset}-{n}") for n in range(50)], offset) for offset in range(700, 1300)]
    times = [event.ts for event in decoder().decode(records)[0]]
    assert times == sorted(set(times))
    assert {time // 1_000_000 for time in times} == {NOON}
    assert [event.ts for event in decoder().decode(records[300:])[0]] == times[300 * 50 :]


def test_future_times_count_as_arrival_and_past_ones_stay():
    events, _ = decoder().decode([record([click("u", "a", ts="2099-01-01"), click("u", "b", ts=900_000_000)])])
    assert [event.ts // 1_000_000 for event in events] == [NOON, 900_000_000_000]
    (event,), _ = decoder().decode([record(click("u", "a"), timestamp=4_000_000_000_000)])
    assert event.ts <= time.time_ns()


@pytest.mark.parametrize("encode", [msgpack.packb, lambda value: json.dumps(value).encode()])
def test_a_letter_is_retried_with_the_time_that_it_would_have_had(encode):
    packed = record(encode([click("u", "a"), {"type": "view", "user": "u", "item": "b"}, click("u", "c")]), offset=7)
    events, (letter,) = decoder().decode([packed])
    assert ([event.item for event in events], letter.position, letter.offset) == (["a", "c"], 1, 7)
    assert decoder().retry(letter) == ([], letter.reason)
    mended = decoder(types={"view": "click"})
    assert mended.retry(letter) == ([mended.decode([packed])[0][1]], None)
    assert events[0].ts < mended.retry(letter)[0][0].ts < events[1].ts


@pytest.mark.parametrize(
    "value", [b"", b"{", b"\xff\xfe", b"7", b"null", b"[" * 100_000, b"\x91" * 100_000, b"\0" * 999_999], ids=len
)
@pytest.mark.parametrize("topic", [{}, {"type": "click"}])
def test_any_bytes_give_a_letter_that_kafka_can_hold(value, topic):
    events, (letter,) = decoder(**topic).decode([record(value)])
    assert not events
    assert len(msgspec.json.encode(letter)) <= MAX_RECORD_BYTES
    assert letter.truncated or letter.body() == value


def test_fields_and_types_are_mapped():
    mapping = decoder(
        fields={"type": "kind", "user": "who.id", "item": "sku", "items": "page.sku", "features.brand": "brand"},
        types={"view": "click", "3": "exposure", "product": "item"},
        ignore=["ping"],
    )
    theirs = [
        {"kind": "view", "who": {"id": 7}, "sku": "a", "title": ["not", "Fyke's"]},
        {"kind": "ping"},
        {"kind": 3, "who": {"id": 7}, "page": [{"sku": "b"}, {"sku": "c"}]},
        {"kind": "product", "sku": "d", "brand": "Acme"},
        {"kind": "view", "who": 7, "sku": "a"},
    ]
    events, (letter,) = mapping.decode([record(theirs)])
    assert fields(events) == [
        click("7", "a"),
        {"type": "exposure", "user": "7", "items": ["b", "c"]},
        {"type": "item", "item": "d", "features": {"brand": "Acme"}},
    ]
    assert "field `user`" in letter.reason


def comma_separated(value):
    user, *items = value.decode().split(",")
    return [{"user": user, "item": item} for item in items]


def test_a_hook_decodes_other_formats():
    hooked = decoder(decoder="tests.stream.test_decoding:comma_separated", type="like")
    events, letters = hooked.decode([record(b"u,a,,b"), record(b"\xff")])
    assert fields(events) == [{"type": "like", "user": "u", "item": item} for item in "ab"]
    assert ["field `item`" in letters[0].reason, "UnicodeDecodeError" in letters[1].reason] == [True, True]


@pytest.mark.parametrize(
    ("topic", "message"),
    [
        ({"decoder": "no_such_module:decode"}, "can't load the decoder"),
        ({"decoder": "json"}, "is not a function"),
        ({"fields": {"usr": "id"}}, "`usr` is not a field"),
        ({"start": "middle"}, "start"),
    ],
)
def test_wrong_settings_are_explained(topic, message):
    with pytest.raises(BadInput, match=message):
        decoder(**topic)


def test_a_record_of_many_bad_events_makes_one_letter_and_keeps_its_good_ones():
    events, (letter,) = decoder().decode([record([click("u", "a"), *[7] * 1001, click("u", "b")])])
    assert [event.item for event in events] == ["a", "b"]
    assert letter.reason.startswith("1001 of its events are bad")
