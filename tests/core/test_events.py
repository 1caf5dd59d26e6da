import json
from datetime import UTC, datetime

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fyke_core import events
from fyke_core.errors import BadInput
from fyke_core.log import to_events, to_frame
from fyke_core.settings import STANDARD_ACTIONS as ACTIONS
from tests.scene import click

SECOND = 10**9


@pytest.mark.parametrize(
    "ts",
    [
        1700000000.25,
        1700000000250,
        1700000000250000,
        "1700000000.25",
        "2023-11-14T22:13:20.250Z",
        "2023-11-14 22:13:20.25",
        "2023-11-14T23:13:20.250+01:00",
        datetime(2023, 11, 14, 22, 13, 20, 250000, UTC),
        np.float64(1700000000.25),
    ],
)
def test_spellings_of_a_time_are_equal(ts):
    assert events.parse(click("u", "i", ts), ACTIONS)[0].ts == 1700000000_250_000_000


@pytest.mark.parametrize("encode", [lambda value: json.dumps(value).encode(), msgpack.packb])
def test_one_event_or_many_in_either_encoding(encode):
    assert [(e.user, e.item) for e in events.decode(encode(click(7, -1)), ACTIONS)] == [("7", "-1")]
    many = [click("007", "a"), {"type": "exposure", "user": "u", "items": [1, "b"], "session": "ignored"}]
    assert [(e.user, e.items) for e in events.decode(encode(many), ACTIONS)] == [("007", None), ("u", ["1", "b"])]
    assert [events.decode(part, ACTIONS)[0].user for part in events.split(encode(many))] == ["007", "u"]


@pytest.mark.parametrize(
    ("bad", "field"),
    [
        ({"type": "clik", "user": "u", "item": "i"}, "`type`"),
        ({"user": "u", "item": "i"}, "`type`"),
        ({"type": "click", "user": "u"}, "`item`"),
        (click("", "i"), "`user`"),
        (click(True, "i"), "`user`"),
        (click("u", 1.5), "`item`"),
        (click("u", "x" * 257), "`item`"),
        (click("u", "i", "yesterday"), "`ts`"),
        (click("u", "i", float("nan")), "`ts`"),
        (click("u", "i", -5), "`ts`"),
        ({"type": "exposure", "user": "u"}, "`items`"),
        ({"type": "exposure", "user": "u", "items": ["a"] * 10_001}, "`items`"),
        ({"type": "merge_user", "user": "u"}, "`from`"),
        ({"type": "item", "item": "i", "lat": 91, "lon": 0}, "`lat`"),
        ({"type": "item", "item": "i", "lat": 9}, "`lon`"),
        ({"type": "item", "item": "i", "vector": [float("inf")]}, "`vector`"),
        ({"type": "item", "item": "i", "features": {"a": {"b": 1}}}, "`features"),
        ({"type": "item", "item": "i", "features": {"a": float("nan")}}, "`features.a`"),
    ],
)
def test_an_error_names_the_position_and_field(bad, field):
    with pytest.raises(BadInput, match="event 1") as error:
        events.parse([click("u", "i"), bad], ACTIONS)
    assert field in str(error.value)


@pytest.mark.parametrize("field", ["published", "expires"])
@pytest.mark.parametrize("time", ["0001-01-01", "1970-01-02", "2262-04-12", "9999-12-31T23:59:59", 2**63 - 1])
def test_an_items_dates_keep_their_meaning_when_sent_on(field, time):
    """As they are to Kafka, where the seconds of the year 9999 would pass for milliseconds of 1978."""
    (sent,) = events.parse({"type": "item", "item": "i", field: time, "ts": 5}, ACTIONS)
    assert events.parse(events.to_exact_wire(sent), ACTIONS) == [sent]


def test_stamping_keeps_order_and_pulls_the_future_back():
    parsed = events.parse(
        [click("u", "a"), click("u", "b", "2099-01-01"), click("u", "c", 5), click("u", "d")], ACTIONS
    )
    events.stamp(parsed, 100 * SECOND)
    assert [event.ts for event in parsed] == [100 * SECOND, 100 * SECOND + 1000, 5 * SECOND, 100 * SECOND + 2000]


@pytest.mark.parametrize("body", [b"", b"[" * 100_000, b"\x91" * 100_000, b'{"type":"click","x":' + b"[" * 100_000])
def test_empty_and_deeply_nested_bodies_are_refused(body):
    with pytest.raises(BadInput):
        events.decode(body, ACTIONS)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)
FIELDS = st.sampled_from(events.WireEvent.__struct_encode_fields__[1:])
VALID = {"user": "u", "item": "i", "items": None, "query": "q", "author": "a", "from": "g", "ts": 5}


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.sampled_from(["click", *events.REQUIRED]), st.dictionaries(FIELDS, VALUES, max_size=2), st.binary(max_size=8))
def test_any_body_is_refused_or_survives_the_wire_and_the_log(kind, fields, noise):
    body = msgpack.packb({"type": kind, **VALID, **fields})
    for candidate in (body, body[: len(noise)] + noise + body[2 * len(noise) :]):
        try:
            decoded = events.decode(candidate, ACTIONS)
        except BadInput:
            continue
        events.stamp(decoded, 2_000_000_000 * SECOND)
        logged = list(to_events(to_frame(decoded)))
        assert [(e.ts, e.user, e.item, e.items) for e in logged] == [(e.ts, e.user, e.item, e.items) for e in decoded]
        assert logged == decoded or kind in ("click", "exposure")  # whose stray fields aren't kept
        for event, again in zip(decoded, events.parse(map(events.to_wire, decoded), ACTIONS), strict=True):
            assert abs(event.ts - again.ts) <= 1000
            assert (event.user, event.item, event.items, event.features) == (
                again.user,
                again.item,
                again.items,
                again.features,
            )
