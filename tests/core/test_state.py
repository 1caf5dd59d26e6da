"""Random feeds, in any order and with repeats, against a plain model of what they should leave."""

import random

import numpy as np
import pytest

from fyke_core.errors import Damaged
from fyke_core.ids import user_digest
from fyke_core.live.replica import Replica, compact_feed
from fyke_core.log import Log
from tests.scene import (
    DAY,
    NOW,
    click,
    engine_at,
    event,
    exposure,
    history,
    ids,
    item,
    names,
    ranked,
    redis_engine,
    unseen,
)

ITEMS, USERS, LAST_N, CAPACITY = names(60), names(4, "u"), 6, 8
SETTINGS = {"last_n": LAST_N, "channels": {"cache": {"capacity": CAPACITY, "top": 3}}}


@pytest.fixture(params=["sqlite", "redis", "redis_cluster"])
def make(request, tmp_path):
    def make(name, **settings):
        if request.param != "sqlite":
            return redis_engine(tmp_path / name, request.getfixturevalue(f"{request.param}_url"), **settings)
        return engine_at(tmp_path / name, **settings)

    return make


def feed(seed, distinct_times):
    draw = random.Random(seed)
    times = draw.sample(range(1000), 120) if distinct_times else draw.choices(range(8), k=120)
    events = []
    for ts in sorted(NOW - time for time in times):
        user, kind = (
            draw.choice(USERS),
            draw.choice(["click"] * 4 + ["like", "dislike", "exposure", "ranked", "ranked"]),
        )
        target = {"items": draw.sample(ITEMS, 4)} if kind in ("exposure", "ranked") else {"item": draw.choice(ITEMS)}
        events.append(event(kind, user=user, ts=ts, **target))
        events.append(event(draw.choice(["follow", "unfollow"]), user=user, ts=ts, author=draw.choice("abc")))
        events.append(event("user", user=user, ts=ts, features={draw.choice("xy"): draw.randrange(9)}))
    return events


def messy(events, seed):
    """Batches in which each event comes at least once, at any point."""
    draw = random.Random(seed)
    events = draw.sample(events + draw.choices(events, k=len(events) // 2), len(events) * 3 // 2)
    while events:
        size = draw.choice([1, 5, 40])
        yield events[:size]
        events = events[size:]


def state(engine, user):
    view = engine.user(user)
    return view.history, view.cache, sorted(view.follows), view.fields, unseen(engine, user)


def loaded(engine, batches):
    engine.ingest([item(name, ts=NOW - 2000) for name in ITEMS])
    for batch in batches:
        engine.ingest(batch)
    return engine


@pytest.mark.parametrize("seed", range(3))
def test_a_feed_leaves_what_a_plain_model_says(make, seed):
    events = feed(seed, distinct_times=True)
    engine = loaded(make("engine", **SETTINGS), messy(events, seed))
    for user in USERS:
        theirs = [event for event in events if event["user"] == user]
        actions = {(e["item"], e["type"]): e["ts"] for e in theirs if e["type"] in ("click", "like")}
        shown = {name for e in theirs if e["type"] == "exposure" for name in e["items"]}
        newest_first = dict.fromkeys(name for e in theirs[::-1] if e["type"] == "ranked" for name in e["items"][:3])
        view = engine.user(user)
        assert [(entry.item, entry.action) for entry in view.history] == sorted(actions, key=actions.get)[-LAST_N:]
        assert view.cache == [name for name in list(newest_first)[:CAPACITY] if name not in shown]
        assert unseen(engine, user) == set(ITEMS) - shown - {e["item"] for e in theirs if "item" in e}


@pytest.mark.parametrize("seed", range(3))
def test_order_and_repeats_do_not_matter_even_at_equal_times(make, seed):
    events = feed(seed, distinct_times=False)
    clean, other = loaded(make("clean", **SETTINGS), [events]), loaded(make("messy", **SETTINGS), messy(events, seed))
    assert [state(clean, user) for user in USERS] == [state(other, user) for user in USERS]


@pytest.mark.parametrize("seed", range(3))
def test_order_and_repeats_do_not_matter_with_merges_and_deletions(make, seed):
    # A late merge can't cut a Bloom filter in two, nor recover what the guest has overwritten since.
    events = [event for event in feed(seed, distinct_times=True) if event["type"] != "exposure"]
    events = [event for event in events if event["user"] != "u1" or event["ts"] <= NOW - 500]
    events += [
        click("u1", "afterwards", NOW - 400),
        {"type": "merge_user", "user": "u0", "from": "u1", "ts": NOW - 500},
        {"type": "delete_user", "user": "u2", "ts": NOW - 300},
    ]
    clean = loaded(make("clean"), ([event] for event in sorted(events, key=lambda event: event["ts"])))
    other = loaded(make("messy"), messy(events, seed))
    assert [state(clean, user) for user in USERS] == [state(other, user) for user in USERS]
    assert history(other, "u1") == ["afterwards"]


def test_bulk_loading_equals_ingesting(tmp_path):
    clean = loaded(engine_at(tmp_path / "clean", **SETTINGS), [feed(0, distinct_times=False)])
    clean.intake.tidy()
    bulk = engine_at(tmp_path / "bulk", **SETTINGS)
    bulk.load(Log(tmp_path / "clean").scan().collect())
    assert [state(clean, user) for user in USERS] == [state(bulk, user) for user in USERS]


def test_equal_times_are_not_ordered_by_id(make):
    engine = make("engine")
    engine.ingest([click(user, f"{i:02}", NOW) for user in ("a", "b") for i in range(30)])
    assert sorted(history(engine, "a")) != history(engine, "a") != history(engine, "b")


def test_a_retry_with_the_same_id_keeps_the_first_time(make):
    engine = make("engine")
    for name, event_id, ts in (("a", "e1", NOW - 3), ("b", "e2", NOW - 2), ("a", "e1", NOW - 1)):
        engine.ingest(click("u", name, ts, id=event_id))
    assert history(engine, "u") == ["a", "b"]
    engine.ingest(click("u", "a", NOW, id="e3"))
    assert history(engine, "u") == ["b", "a"]


def test_a_lost_race_is_retried_and_counts_once(make):
    engine, rivals = make("engine"), [click("u1", "rival", NOW)]
    commit = engine.store.commit

    def commit_after_a_rival(*arguments):
        if rivals:
            engine.ingest(rivals.pop())
        return commit(*arguments)

    engine.store.commit = commit_after_a_rival
    engine.ingest([click(user, "a", NOW - 1) for user in USERS])
    assert [history(engine, user) for user in USERS] == [["a"], ["a", "rival"], ["a"], ["a"]]
    assert engine.recaller.replica.catch_up().trends.totals[-1] == 5


def has_record(engine, user):
    return engine.store.read([user_digest(user)]).records != [None]


def test_any_kind_of_event_keeps_a_user_from_expiring(make):
    kinds = {
        "click": {"item": "a", "city": "x"},
        "dislike": {"item": "a"},
        "exposure": {"items": ["a"]},
        "ranked": {"items": ["a"]},
        "search": {"query": "a"},
        "unfollow": {"author": "a"},
        "user": {"features": {"a": 1}},
    }
    engine, lasting = make("engine", idle_user_days=40), make("lasting")
    for each in (engine, lasting):
        each.ingest([event(kind, user=f"idle-{kind}", **fields) for kind, fields in kinds.items()])
        each.ingest([click(kind, "old") for kind in kinds])
        each.clock.now += 20 * DAY
        each.ingest([event(kind, user=kind, **fields) for kind, fields in kinds.items()])
        each.clock.now += 19 * DAY
        assert each.expire_idle_users() == 0
        each.clock.now += 2 * DAY
    assert (engine.expire_idle_users(), lasting.expire_idle_users()) == (len(kinds), 0)
    assert not any(has_record(engine, f"idle-{kind}") for kind in kinds)
    assert all("old" in history(engine, kind) for kind in kinds)
    assert "a" in unseen(engine, "idle-click") - unseen(lasting, "idle-click")


def test_expiry_keeps_deletions_and_drops_merged_guests(make):
    engine, before = make("engine", idle_user_days=1), [click(user, "a", NOW - 9) for user in ("back", "gone", "both")]
    engine.ingest([*before, click("guest", "a", NOW - 9)])
    engine.ingest([event("delete_user", user=user, ts=NOW - 5) for user in ("back", "gone", "both")])
    engine.ingest([click("back", "b"), *[event("merge_user", user="u", **{"from": u}) for u in ("guest", "both")]])
    assert engine.expire_idle_users() == 0
    engine.clock.now += 2 * DAY
    assert (engine.expire_idle_users(), engine.expire_idle_users()) == (3, 0)  # "back", "guest" and "u"
    assert not has_record(engine, "guest")
    engine.ingest([*before, click("back", "c")])
    assert [history(engine, user) for user in ("back", "gone", "both", "u")] == [["c"], [], [], []]


def test_a_write_from_before_an_expiry_does_not_replace_the_new_record(make):
    engine = make("engine", idle_user_days=1)
    engine.ingest(click("u", "old", NOW - 2 * DAY))
    commit = engine.store.commit

    def commit_after_a_rebirth(*arguments):
        engine.store.commit = commit
        assert engine.expire_idle_users() == 1
        engine.ingest(click("u", "rival", NOW - 1))
        return commit(*arguments)

    engine.store.commit = commit_after_a_rebirth
    engine.ingest(click("u", "new"))
    assert history(engine, "u") == ["rival", "new"]


def test_a_worker_that_fell_behind_a_trimmed_feed_catches_up(make):
    engine = make("engine")
    engine.ingest([item("a", title="Red shoe", ts=NOW), click("u", "a", NOW - 9, city="x"), click("u", "b", NOW - 8)])
    behind, following = Replica(engine.store, engine.settings), engine.recaller.replica
    behind.catch_up()
    for round_ in range(3):
        engine.ingest([click("v", f"c{round_}", NOW - 5 + round_), exposure("v", "de"), ranked("v", "fg")])
        following.catch_up()
        compact_feed(engine.store, engine.settings, force=True)
    engine.ingest(item("h", title="Red hat"))
    expected = [
        ids(engine.recall("w", history=["a", "c0"], channels=[name])) for name in ("covisit", "content", "trending")
    ]
    engine.recaller.replica = behind
    assert [
        ids(engine.recall("w", history=["a", "c0"], channels=[name])) for name in ("covisit", "content", "trending")
    ] == expected
    assert all(expected)
    assert np.array_equal(behind.live.tastes.vectors[:1030], following.live.tastes.vectors[:1030])


def test_a_worker_notices_a_feed_that_was_lost_and_regrew(make):
    engine = make("engine")
    engine.ingest(item("old"))
    assert unseen(engine, "u") == {"old"}
    engine.store.clear()
    for name in "ab":
        engine.ingest(item(name))
    assert unseen(engine, "u") == {"a", "b"}


def test_a_damaged_record_is_refused_or_read_within_its_bounds(tmp_path):
    engine, draw, refused = loaded(engine_at(tmp_path), [feed(0, True)]), random.Random(0), 0
    (good,) = engine.store.read([user_digest("u0")]).records
    first = int.from_bytes(good[:8], "little")
    for version in range(first + 1, first + 399):
        bad = bytearray(good[: draw.choice([len(good), len(good), draw.randrange(9, len(good))])])
        bad[draw.randrange(8, min(len(bad), draw.choice([40, 2000])))] ^= 1 << draw.randrange(8)
        assert engine.store.commit([user_digest("u0")], [version.to_bytes(8, "little") + bad[8:]], None)
        try:
            assert set(ids(engine.recall("u0"))) <= set(ITEMS)
        except Damaged:
            refused += 1
    assert 100 < refused < 398
