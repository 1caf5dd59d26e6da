"""JSON files, and properties that hold for any file."""

import csv
import io
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fyke_core import events
from fyke_core.errors import BadInput
from fyke_core.settings import STANDARD_ACTIONS
from fyke_offline.importing import formats, jsonlines
from fyke_offline.importing.cells import NO_ID
from tests.data.reading import read

EVERY_TYPE = [
    {"type": "click", "user": 7, "item": "007", "city": 21, "request_id": "r", "id": "e1"},
    {"type": "purchase", "user": "NULL", "item": 2**63 + 1},
    {"type": "search", "user": "u", "query": "red shoes"},
    {"type": "dislike", "user": "u", "item": "a"},
    {"type": "exposure", "user": "u", "item": "a"},
    {"type": "exposure", "user": "u", "items": ["a|b", 3]},
    {"type": "ranked", "user": "u", "items": [], "rejected": ["c"]},
    {"type": "follow", "user": "u", "author": 4},
    {"type": "unfollow", "user": "u", "author": "4"},
    {"type": "item", "item": "a", "title": "A", "vector": [1, 0.5], "lat": 1, "lon": 2.5, "hidden": False},
    {"type": "item", "item": "a", "published": "2024-01-31", "expires": 1706695200.5, "features": {"x": None}},
    {"type": "user", "user": "u", "city": "Oslo", "features": {"age": 3, "code": "07", "likes": ["a"]}},
    {"type": "merge_user", "user": "u", "from": "guest"},
    {"type": "delete_user", "user": "u"},
    {"type": "delete_item", "item": "a"},
]
TIMED = [
    event | {"ts": (1706695200 + n, (1706695200 + n) * 1000, f"2024-01-31T10:00:{n:02}Z")[n % 3]}
    for n, event in enumerate(EVERY_TYPE)
]
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize("content", [lines(TIMED), lines([TIMED[:4], TIMED[4:]]), json.dumps(TIMED, indent=1)])
@pytest.mark.parametrize("chunk", [1, 1 << 20])
def test_events_of_every_type_load_as_they_are_ingested(tmp_path, monkeypatch, content, chunk):
    for module in (formats, jsonlines):
        monkeypatch.setattr(module, "CHUNK_CHARACTERS", chunk)
    result = read(tmp_path, content, "events.jsonl")
    assert (result.events, result.bad) == (events.parse(TIMED, STANDARD_ACTIONS), [])


def test_what_ingest_refuses_is_a_bad_row(tmp_path):
    refused = [
        {"type": "click", "user": True, "item": "a"},
        {"type": "click", "user": 1.5, "item": "a"},
        {"type": "click", "user": "", "item": "a"},
        {"type": "click", "user": ["u"], "item": "a"},
        {"type": "click", "user": "u", "item": "a", "ts": "soon"},
        {"type": "exposure", "user": "u", "item": "a", "items": ["b"]},
        {"type": "follow", "user": "u"},
        {"type": "item", "item": "a", "lat": 3},
        {"type": "item", "item": "a", "features": {"deep": {"er": 1}}},
        {"user": "u", "item": "a"},
        "text",
    ]
    for record in refused:
        with pytest.raises(BadInput):
            events.parse([record], STANDARD_ACTIONS)
    result = read(tmp_path, lines([TIMED[0], *refused]) + "{broken\n", "events.jsonl")
    assert (len(result.events), result.reports[0].bad) == (1, len(refused) + 1)


def test_other_programs_records(tmp_path):
    review = {"reviewer": {"id": "A1"}, "asin": "0001", "overall": 5.0, "unixReviewTime": 1406073600, "text": "Good"}
    result = read(tmp_path, lines([review]), "reviews.json", min_rating=4)
    assert result.fields("user", "item", "ts") == [("A1", "0001", 1406073600 * 10**9)]
    product = {"id": 3, "title": "Tea", "type": "drink", "year": "1995", "sizes": [1, 2], "sale": True}
    features = {"type": "drink", "year": "1995", "sizes": ["1", "2"], "sale": "true"}
    assert read(tmp_path, lines([product]), "shop.jsonl").fields("item", "features") == [("3", features)]


IDS = st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "Z"]) | st.sampled_from(',;\t"\n'), min_size=1)


@quick
@given(
    st.lists(st.tuples(IDS, IDS), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_ids_come_back_as_written(tmp_path_factory, pairs, separator, quoting):
    pairs = [tuple(f"x{cell}x" if cell != cell.strip() or cell in NO_ID else cell for cell in pair) for pair in pairs]
    writer = csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting)
    writer.writerows([("user", "item", "ts"), *((*pair, n) for n, pair in enumerate(pairs))])
    assert read(tmp_path_factory.mktemp("ids"), text.getvalue()).fields("user", "item") == pairs


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.sampled_from(["", "a", "7", "[1", "1/2/2024"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "a"]), inner, max_size=2),
    max_leaves=3,
)
KEYS = st.sampled_from(
    ["user", "item", "items", "ts", "title", "lat", "lon", "vector", "published", "features", "tags"]
)
TYPES = st.sampled_from([{}, {"type": "click"}, {"type": "item"}, {"type": "ranked"}, {"type": 3}])


@quick
@given(st.lists(st.builds(dict.__or__, st.dictionaries(KEYS, VALUES), TYPES), min_size=1, max_size=4), st.booleans())
def test_every_row_of_any_file_is_loaded_or_counted(tmp_path_factory, records, as_table):
    records = [{"item": "a"} | record for record in records]
    content = lines(records)
    if as_table:
        writer = csv.DictWriter(text := io.StringIO(), sorted({key for record in records for key in record}))
        writer.writeheader()
        writer.writerows(records)
        content, records = text.getvalue(), [row for row in records if set(map(str, row.values())) - {"", "None"}]
    with suppress(BadInput):
        result = read(tmp_path_factory.mktemp("any"), content)
        assert len(result.events) + result.reports[0].bad == len(records)
        events.parse(map(events.to_wire, result.events), STANDARD_ACTIONS)
