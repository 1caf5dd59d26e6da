"""The design's promises and the cases that broke other engines, in embedded mode.

Promise 4 is in tests/core/test_state.py. What needs servers is in tests/stream and tests/serving.
"""

import pytest

from fyke import BadInput
from fyke_core.log import Log
from fyke_core.shelf import Shelf
from fyke_offline.dataset import load_dataset
from tests.scene import (
    DAY,
    NOW,
    Clock,
    click,
    engine_at,
    event,
    exposure,
    history,
    ids,
    item,
    names,
    ranked,
    taste_clicks,
    unseen,
)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def engine(tmp_path, clock):
    with engine_at(tmp_path, clock) as engine:
        yield engine


def trend_counts(engine):
    live = engine.recaller.replica.catch_up()
    return {name: count for name, count in zip(live.catalogue.ids, live.trends.counts[:, -1], strict=False) if count}


def dataset(engine):
    engine.intake.tidy()
    return load_dataset(Log(engine.settings.data).scan(), engine.settings)


def test_an_exposure_filters_for_thirty_days_and_consumption_for_good(engine, clock):
    engine.ingest([*map(item, "abcd"), exposure("u", "a"), click("u", "b"), event("dislike", user="u", item="c")])
    clock.now = NOW + 30 * DAY - 1
    assert unseen(engine, "u") == {"d"}
    clock.now = NOW + 30 * DAY + 2
    assert unseen(engine, "u") == {"a", "d"}


def test_nothing_consumed_comes_back_however_long_the_history(engine):
    engine.ingest(list(map(item, names(2000, "new"))))
    for start in range(0, 5000, 1000):
        engine.ingest([click("u", name) for name in names(5000)[start : start + 1000]])
    assert history(engine, "u") == names(5000)[-200:]
    assert set(ids(engine.recall("u", 3000))) == set(names(2000, "new"))


def test_a_user_with_100_000_exposures_still_gets_the_rest(engine):
    engine.ingest([exposure("u", names(100_000)[start : start + 10_000]) for start in range(0, 100_000, 10_000)])
    engine.ingest(list(map(item, names(3000, "new"))))
    got = set(ids(engine.recall("u", 5000)))
    assert got <= set(names(3000, "new"))
    assert len(got) >= 0.99 * 3000


def test_marked_pages_are_disjoint_until_the_items_run_out(engine):
    engine.ingest(list(map(item, names(50))))
    pages = [ids(engine.recall("u", 10, mark_exposed=True)) for _ in range(4)]
    pages += map(ids, engine.recall_batch([{"user": "u", "k": 10, "mark_exposed": True}] * 2))
    assert list(map(len, pages)) == [10] * 5 + [0]
    assert sorted(name for page in pages for name in page) == sorted(names(50))


def test_the_fallback_filters_the_most_popular_item(engine):
    engine.ingest([click(user, "top") for user in names(9, "u")] + [click("u0", "other"), exposure("new", ["top"])])
    assert (ids(engine.recall("anyone")), ids(engine.recall("new"))) == (["top", "other"], ["other"])


def test_the_list_is_full_for_anyone_before_and_after_training(engine):
    engine.ingest(taste_clicks())
    for _ in range(2):
        for user, most in (("u0", 112), ("stranger", 120), (None, 120)):
            assert [len(set(ids(engine.recall(user, k)))) for k in (1, 100, 500)] == [1, 100, most]
        engine.train()


def test_a_bad_event_stops_its_whole_batch(engine):
    with pytest.raises(BadInput, match="event 1: field `item`"):
        engine.ingest([click("u", "a"), event("click", user="u")])
    assert (history(engine, "u"), len(dataset(engine).items)) == ([], 0)


def test_accepted_events_outlive_an_engine_that_was_never_closed(tmp_path):
    engine_at(tmp_path).ingest([click("u", "a"), exposure("u", "b"), ranked("u", "cb")])
    again = engine_at(tmp_path)
    assert (history(again, "u"), again.user("u").cache, unseen(again, "u")) == (["a"], ["c"], {"c"})
    assert dataset(again).item_ids.to_list() == ["a"]


def test_a_damaged_bundle_is_refused_and_the_old_one_serves(engine, tmp_path):
    engine.ingest(taste_clicks())
    good = engine.train().version
    assert engine.recall("u0").model == good
    for name in ("itemcf/scores.npy", "manifest.json"):
        path = Shelf(tmp_path).folder / engine.train().version / name
        body = bytearray(path.read_bytes())
        body[-9] ^= 1
        path.write_bytes(body)
        assert engine.recall("u0", channels=["itemcf"]).model == good
    assert engine_at(tmp_path).recall("u0").model == good


def test_a_log_from_1998_gives_what_it_would_today(tmp_path):
    results = []
    for name, start in (("old", 883_612_800), ("new", NOW - DAY)):
        engine = engine_at(tmp_path / name)
        engine.ingest(taste_clicks(start=start))
        engine.train()
        results.append([set(ids(engine.recall("u0", 10, channels=[c]))) for c in ("itemcf", "covisit", "trending")])
    assert results[0] == results[1]
    assert all(name.startswith("g0-") for name in results[0][0] | results[0][1])


def test_one_click_today_does_not_wipe_out_an_old_log(engine):
    engine.ingest([click(user, "classic", 883_612_800) for user in names(50, "u")] + [click("v", "new")])
    assert ids(engine.recall("w", channels=["trending"])) == ["classic", "new"]


def test_an_event_counts_once_however_often_it_comes(engine):
    for _ in range(2):
        engine.ingest([click("u", "a", NOW), click("u", "a", NOW)])
    assert (history(engine, "u"), trend_counts(engine), dataset(engine).likes.tolist()) == (["a"], {"a": 1}, [1])


def test_one_users_repeats_make_no_trend(engine):
    engine.ingest([click(user, "liked") for user in "ab"])
    for _ in range(20):
        engine.ingest([click("fan", "pushed")] * 10)
    assert trend_counts(engine) == {"liked": 2, "pushed": 1}


def test_odd_ids_stay_distinct_and_unchanged(engine):
    odd = ["a:1", "a-1", "a.1", "a/1", "{a}", "007", "7", "é", "e\u0301", "x" * 200]
    engine.ingest([click(name, name) for name in odd] + [click("all", name) for name in odd] + [click(7, 7)])
    engine.train()
    for name in odd:
        assert history(engine, name) == [name]
        assert set(ids(engine.recall(name, channels=["itemcf"]))) == set(odd) - {name}


def test_history_is_in_event_order(engine):
    engine.ingest(click("u", "later", 100))
    engine.ingest(click("u", "earlier", 90))
    assert history(engine, "u") == ["earlier", "later"]


def test_a_click_counts_with_or_without_its_exposure(engine):
    for one in (click("u", "a"), exposure("u", "ab", NOW - 5), click("u", "b"), click("u", "c")):
        engine.ingest(one)
    assert (history(engine, "u"), trend_counts(engine)) == (["a", "b", "c"], {"a": 1, "b": 1, "c": 1})


def test_three_items_give_at_most_three(tmp_path):
    engine = engine_at(tmp_path, train={})
    engine.ingest([click("u", "a"), click("u", "b"), click("v", "b"), click("v", "c")])
    engine.train()
    assert (ids(engine.recall("u")), sorted(ids(engine.recall("stranger")))) == (["c"], ["a", "b", "c"])


def test_training_and_serving_with_no_events_and_with_one(tmp_path):
    engine = engine_at(tmp_path, train={})
    assert "nothing to train on" in engine.train().message
    assert ids(engine.recall("u")) == []
    engine.ingest(click("u", "a"))
    assert engine.train().message
    assert (ids(engine.recall("u")), ids(engine.recall("v"))) == ([], ["a"])


def test_a_clock_that_says_2099_harms_nothing(engine, clock):
    engine.ingest([click(user, "popular") for user in "abc"] + [exposure("u", "x"), item("y", expires=NOW + 10)])
    engine.ingest(
        [click("u", "odd", "2099-01-01"), exposure("u", "z", "2099-01-01"), item("y", ts="2099-01-01", title="T")]
    )
    assert ids(engine.recall("u")) == ["popular", "y"]
    assert ids(engine.recall("v", channels=["trending"]))[:2] == ["popular", "odd"]
    engine.ingest(item("y", hidden=True))
    assert unseen(engine, "u") == {"popular"}
    clock.now += 31 * DAY
    assert unseen(engine, "u") == {"popular", "x", "z"}


def test_a_bot_and_an_item_that_all_click_barely_change_results(tmp_path):
    events = taste_clicks(users=900)
    bot = names(99_880, "junk") + sorted({event["item"] for event in events})
    noise = [click("bot", name, NOW - 100 + i / 1000) for i, name in enumerate(bot)]
    noise += [click(user, "everyones", NOW - DAY - 1) for user in names(900, "u")]
    results = []
    for name, log in (("calm", events), ("noisy", events + noise)):
        engine = engine_at(tmp_path / name)
        engine.ingest(log)
        engine.train()
        results.append([set(ids(engine.recall(user, 10))) for user in names(60, "u")])
    assert len(dataset(engine).items) == len(events) + 900 + 1000  # so training time barely changes
    assert sum(len(calm & noisy) for calm, noisy in zip(*results, strict=True)) >= 0.85 * 600
    assert not any(name.startswith("junk") for found in results[1] for name in found)


def test_a_deleted_user_stays_deleted_under_replay(engine):
    before = [click("u", "a", NOW - 9), exposure("u", "b", NOW - 9), ranked("u", "c", NOW - 9)]
    before += [event("follow", user="u", author="x", ts=NOW - 9), event("user", user="u", city="Oslo", ts=NOW - 9)]
    for batch in (before, event("delete_user", user="u", ts=NOW - 5), before):
        engine.ingest(batch)
    view = engine.user("u")
    assert (view.history, view.cache, view.follows, view.fields, view.bytes) == ([], [], [], {}, 72)
    for batch in (click("u", "d", NOW), event("delete_user", user="u", ts=NOW - 5), before):
        engine.ingest(batch)
    assert (history(engine, "u"), unseen(engine, "u")) == (["d"], {"a", "b", "c"})
    assert dataset(engine).item_ids.to_list() == ["d"]


def test_a_deleted_item_stays_deleted_under_replay(engine):
    before = [item("a", title="Gone", ts=NOW - 9), click("u", "a", NOW - 9), click("u", "b", NOW - 8)]
    late = [click("v", "a", NOW - 7), exposure("w", "a", NOW - 1), ranked("x", "a", NOW - 1)]
    for batch in (before, event("delete_item", item="a", ts=NOW - 5), before + late):
        engine.ingest(batch)
    assert (ids(engine.recall("x")), trend_counts(engine)) == (["b"], {"b": 1})
    assert dataset(engine).item_ids.to_list() == ["b"]
    engine.ingest(item("a", author="new"))
    assert {found.id: found.fields for found in engine.recall("y", fields=["*"]).items} == {
        "a": {"author": "new"},
        "b": {},
    }
