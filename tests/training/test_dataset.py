"""What training holds of the log."""

import tracemalloc

import numpy as np

from fyke.demo.world import World
from fyke_core.events import WireEvent
from fyke_core.log import to_frame
from fyke_core.settings import load_settings
from fyke_offline import fields
from fyke_offline.dataset import load_dataset, with_guests_merged
from fyke_offline.neural.tables import Bags


def test_the_latest_fields_win_across_pieces_and_a_users_latest_city_replaces_theirs(monkeypatch):
    monkeypatch.setattr(fields, "ROWS_AT_ONCE", 2)
    events = [
        *(WireEvent("item", item=item, title="new", features={"size": 2}, ts=20) for item in "abc"),
        *(WireEvent("item", item=item, title="old", author=item, ts=10) for item in "ab"),
        WireEvent("user", user="moved", city="Oslo", features={"age": 30}, ts=10),
        *(WireEvent("click", user=user, item="bare", city="Rome", ts=30) for user in ("moved", "guest", "twin")),
    ]
    data, new = load_dataset(to_frame(events).lazy(), load_settings()), {"title": "new", "features": {"size": 2}}
    items, users = (
        dict(zip(ids, held, strict=True))
        for ids, held in ((data.item_ids, data.item_fields), (data.user_ids, data.user_fields))
    )
    assert items == {"a": new | {"author": "a"}, "b": new | {"author": "b"}, "c": new, "bare": {}}
    assert users == {
        "moved": {"city": "Rome", "features": {"age": 30}},
        "guest": {"city": "Rome"},
        "twin": {"city": "Rome"},
    }
    assert sorted(data.user_fields.counts) == [1, 2]


def test_a_guests_events_follow_each_later_merge_as_in_the_state():
    merges = [("b", "old", 5), ("guest", "guest", 15), ("guest", "a", 20), ("a", "b", 30), ("guest", "a", 40)]
    events = [WireEvent("merge_user", user=account, source=guest, ts=ts) for guest, account, ts in merges]
    events += [WireEvent("click", user="guest", item="i", ts=ts) for ts in (1, 10, 35, 50)]
    clicks = with_guests_merged(to_frame(events).lazy()).filter(type="click").sort("ts").collect()
    assert clicks["user"].to_list() == ["b", "b", "a", "guest"]


def test_the_catalogue_is_never_whole_as_python_objects(monkeypatch):
    log, settings = World(items=3000, users=100).rows(500).lazy(), load_settings()
    whole = load_dataset(log, settings)
    vocabulary = whole.item_fields.vocabulary()
    expected = Bags.of(whole.item_fields, vocabulary)
    monkeypatch.setattr(fields, "ROWS_AT_ONCE", 50)
    tracemalloc.start()
    try:
        data = load_dataset(log, settings)
        held, _ = tracemalloc.get_traced_memory()
        bags = Bags.of(data.item_fields, vocabulary)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    np.testing.assert_equal(tuple(bags), tuple(expected))
    # An item's fields take about 800 bytes as objects, and its tokens 2,500.
    assert held < 150 * data.item_count and peak < 1000 * data.item_count, (held, peak)
