"""Recall options, scenarios and actions."""

import random
import tracemalloc
from collections import Counter

import numpy as np
import pytest

import fyke
from fyke_core.api import RecallRequest
from fyke_core.live.postings import Postings
from fyke_serving.channels import CHANNELS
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
    taste_clicks,
    taste_items,
    unseen,
)

FILMS = [
    item(
        "a",
        author=7,
        title="The War",
        published=NOW - 60,
        features={"genres": ["Drama", "War"], "price": 5, "year": "1995"},
    ),
    item("b", author="x", published=NOW - 2 * DAY, features={"genres": ["Comedy"], "price": 9.5, "year": 2001}),
    item(
        "c",
        author="x",
        published=NOW - 9 * DAY,
        features={"genres": "Drama", "price": 20, "seller": 2**60 + 1, "code": "007"},
    ),
    item("d", published=NOW - 20 * DAY, features={"seller": 2**60}),
]


@pytest.fixture
def engine(tmp_path):
    with engine_at(tmp_path) as engine:
        yield engine


@pytest.fixture
def trained(engine):
    engine.ingest(taste_items() + taste_clicks())
    engine.train()
    return engine


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ({"genres": ["Drama", "Comedy"]}, "abc"),
        ({"genres": "Drama", "author": "x"}, "c"),
        ({"author": 7}, "a"),
        ({"genres": {"not": ["War", "Comedy"]}}, "cd"),
        ({"genres": {"in": "Drama", "not": "War"}}, "c"),
        ({"price": {"gt": 5, "lte": 20}}, "bc"),
        ({"price": {"gte": 5, "lt": 20}}, "ab"),
        ({"price": [9.5, 5]}, "ab"),
        ({"year": {"gte": 1990}}, "ab"),
        ({"year": [1995, "2001"]}, "ab"),
        ({"seller": 2**60 + 1}, "c"),
        ({"code": 7}, ""),
        ({"code": "007"}, "c"),
        ({"title": "WAR"}, "a"),
        ({"age": {"lte": 3 * DAY}}, "ab"),
        ({"age": {"gt": DAY, "lt": 10 * DAY}}, "bc"),
        ({"genres": []}, ""),
        ({"colour": "red"}, ""),
    ],
)
def test_filters(engine, condition, expected):
    engine.ingest([*FILMS, click("v", "d")])
    assert sorted(ids(engine.recall("u", filter=condition))) == list(expected)


def test_a_filter_takes_an_integer_id_of_any_size(engine):
    """JSON can carry one that MessagePack, and so `Engine.recall`, can't."""
    engine.ingest([*FILMS, item("e", author=str(2**100))])
    assert ids(engine.recaller.answer([RecallRequest(filter={"author": 2**100})])[0]) == ["e"]


def test_a_filter_on_many_numbers_does_not_walk_the_catalogue_for_each(engine, monkeypatch):
    engine.ingest([item(name, features={"shop": i}) for i, name in enumerate(names(50))])
    engine.ingest(item("i2", features={"shop": 3}))
    walks, find = [], Postings.find
    monkeypatch.setattr(Postings, "find", lambda *given: walks.append(given) or find(*given))
    assert unseen(engine, "u", filter={"shop": list(range(0, 2000, 2))}) == set(names(50)[::2]) - {"i2"}
    assert len(walks) == 2  # as text, and as numbers


def test_edits_replace_only_the_given_fields_and_reach_filters_at_once(engine):
    engine.ingest(FILMS)
    assert unseen(engine, "u", filter={"genres": "War"}) == {"a"}
    engine.ingest([item("a", features={"genres": None}), item("b", features={"genres": ["War"]})])
    engine.ingest(item("b", author="too late", ts=NOW - 5))
    (found,) = engine.recall("u", filter={"genres": "War"}, fields=["author", "price", "missing"]).items
    assert (found.id, found.fields) == ("b", {"author": "x", "price": 9.5})


@pytest.mark.parametrize("seed", range(3))
def test_remembered_filters_follow_edits_without_a_walk_of_the_index(engine, monkeypatch, seed):
    draws, held = random.Random(seed), {}

    def edit(name):
        if draws.random() < 0.1:
            held.pop(name, None)
            return event("delete_item", item=name)
        held[name] = {"tags": draws.sample("abcd", draws.randrange(3)), "price": draws.choice([None, 1, 2, 3])}
        return item(name, features=held[name])

    rules = [
        ({"tags": "a"}, lambda it: "a" in it["tags"]),
        ({"tags": {"not": ["a", "b"]}, "age": {"gte": 0}}, lambda it: not {"a", "b"} & {*it["tags"]}),
        ({"price": {"gte": 2}, "tags": ["b", "c"]}, lambda it: it["price"] in (2, 3) and {"b", "c"} & {*it["tags"]}),
        ({"price": [1, 3]}, lambda it: it["price"] in (1, 3)),
    ]
    engine.ingest([edit(name) for name in names(700)])
    for _ in range(30):
        for condition, passes in rules:
            found = engine.recall(k=1000, filter=condition, channels=["trending"])
            assert set(ids(found)) == {name for name, features in held.items() if passes(features)}
        monkeypatch.setattr(Postings, "find", None)
        engine.ingest([edit(f"i{draws.randrange(900)}") for _ in range(draws.randrange(1, 5))])


def test_content_reaches_the_few_similar_items_that_a_broad_filter_allows(engine):
    old = [item(name, title="rare", features={"kind": "film"}) for name in names(5, "old")]
    others = [item(name, features={"kind": "film"}) for name in names(2000, "unlike")]
    engine.ingest([*old, *others, *(item(name, title="rare") for name in names(15_000))])
    found = engine.recall(history=["i0"], channels=["content"], filter={"kind": "film"})
    assert sorted(ids(found)) == names(5, "old")


def test_a_filter_on_a_thousandth_of_the_catalogue_fills_the_list(engine):
    engine.ingest([item(name, features={"shelf": str(i % 1000)}) for i, name in enumerate(names(20_000))])
    engine.ingest([click(f"u{i % 100}", name) for i, name in enumerate(names(3000))])
    engine.train()
    assert sorted(ids(engine.recall("u1", 20, filter={"shelf": "7"}))) == sorted(names(20_000)[7::1000])


@pytest.mark.parametrize("channels", [None, ["trending"], ["itemcf", "trending"]])
def test_caps_hold_and_the_list_is_as_full_as_they_allow(trained, channels):
    result = trained.recall("u0", 50, channels=channels, caps={"author": 2, "genre": 3}, fields=["author", "genre"])
    assert max(Counter(found.fields["author"] for found in result.items).values()) == 2
    assert Counter(found.fields["genre"] for found in result.items) == {f"genre{group}": 3 for group in range(6)}


def test_caps_hold_for_numbers_which_count_with_their_spellings(engine):
    shops = [17, 17.0, "17", 17, 0, 0, 0, 2.5, "x", "x", "x", None, None, None]
    engine.ingest([item(f"{shop}/{i}", features={"shop": shop, "price": 1}) for i, shop in enumerate(shops)])
    found = Counter(name.split("/")[0].removesuffix(".0") for name in ids(engine.recall("u", caps={"shop": 2})))
    assert found == {"17": 2, "0": 2, "2.5": 1, "x": 2, "None": 3}


def test_history_stands_in_for_clicks_and_is_not_recalled(trained):
    guest = ids(trained.recall(None, 10, history=["g2-1", "g2-2"], channels=["itemcf"]))
    trained.ingest([click("member", "g2-1"), click("member", "g2-2")])
    assert guest == ids(trained.recall("member", 10, channels=["itemcf"]))
    assert len(guest) == 10
    assert not {"g2-1", "g2-2"} & set(ids(trained.recall(None, 200, history=["g2-1", "g2-2"])))


def test_an_explanation_shares_out_the_score(trained):
    best = trained.recall("u0", 5, explain=True).items[0]
    assert {reason.channel for reason in best.explain} == set(best.channels) >= {"itemcf", "content"}
    assert sum(reason.share for reason in best.explain) == pytest.approx(1)
    assert next(reason.because for reason in best.explain if reason.channel == "itemcf") in history(trained, "u0")


def test_similar_items_leave_out_the_item_and_what_the_user_has_seen(trained):
    assert set(ids(trained.similar("g3-0", 19))) == set(names(20, "g3-")[1:])
    trained.ingest([exposure("u0", ["g3-1"])])
    assert set(ids(trained.similar("g3-0", 18, user="u0"))) == set(names(20, "g3-")[2:])


def test_a_disliked_item_has_similar_items_too(trained):
    trained.ingest(event("dislike", user="w", item="g3-0"))
    assert trained.similar("g3-0", user="w").items == trained.similar("g3-0").items


def test_a_new_item_does_not_cost_a_trained_channel_a_copy_of_the_catalogue(trained):
    channel, catch_up = trained.models.refresh().channels["itemcf"], trained.recaller.replica.catch_up
    trained.ingest([item(name) for name in names(10_000)])
    before = channel.own_rows(catch_up()).copy()
    trained.ingest(item("debut"))
    live = catch_up()
    tracemalloc.start()
    try:
        after, (_, peak) = channel.own_rows(live), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert after.tolist() == [*before, -1]
    assert peak < before.nbytes / 4


def test_a_batch_equals_its_requests(trained):
    requests = [{"user": "u1", "k": 5}, {"history": ["g1-1"], "k": 7, "channels": ["itemcf"]}, {"user": "u2"}]
    assert [r.items for r in trained.recall_batch(requests)] == [trained.recall(**r).items for r in requests]


def test_the_cache_and_followed_authors_keep_their_share(trained):
    trained.ingest([ranked("u0", names(20, "g4-")), event("follow", user="u0", author="a5-0")])
    result = trained.recall("u0", 10)
    assert Counter(name[:2] for name in ids(result)) == {"g0": 8, "g4": 1, "g5": 1}
    assert {"cache", "followed_authors"} <= {channel for found in result.items for channel in found.channels}


def test_a_dislike_stops_being_a_seed(trained):
    trained.ingest([click("w", "g1-1"), click("w", "g2-1"), event("dislike", user="w", item="g2-1")])
    assert {name[:2] for name in ids(trained.recall("w", channels=["itemcf"], history=["g2-1"]))} == {"g1"}


def test_own_posts_are_never_recalled(engine):
    engine.ingest(FILMS)
    assert (unseen(engine, "x"), unseen(engine, 7)) == ({"a", "d"}, {"b", "c", "d"})


def test_actions_have_weights_and_may_leave_an_item_recallable(tmp_path):
    engine = engine_at(tmp_path, actions={"purchase": {"weight": 9}, "view": {"weight": 0.5, "consumes": False}})
    engine.ingest(taste_clicks())
    engine.train()
    engine.ingest([event("purchase", user="w", item="g1-1"), event("view", user="w", item="g2-1")])
    assert {name[:2] for name in ids(engine.recall("w", 10, channels=["itemcf"]))} == {"g1"}
    assert {"g1-1", "g2-1"} & unseen(engine, "w") == {"g2-1"}


def test_a_guests_activity_moves_to_the_account_even_if_it_comes_late(engine):
    engine.ingest([click("u", "a", NOW - 9), click("guest", "b", NOW - 8), exposure("guest", "c", NOW - 8), item("f")])
    engine.ingest({"type": "merge_user", "user": "u", "from": "guest", "ts": NOW - 5})
    engine.ingest([click("guest", "d", NOW - 6), click("guest", "e", NOW - 1), click("guest", "b", NOW - 8)])
    assert (history(engine, "u"), history(engine, "guest"), unseen(engine, "u")) == (["a", "b", "d"], ["e"], {"e", "f"})
    assert engine.recaller.replica.catch_up().trends.totals[-1] == 4
    engine.train()
    assert set(ids(engine.similar("a", channels=["itemcf"]))) == {"b", "d"}


def test_a_scenario_has_its_own_filter_window_and_rule_on_repeats(tmp_path):
    shop = {"channels": ["swing", "trending"], "filter": {"price": {"lt": 10}}, "exposure_days": 1, "repeats": True}
    engine = engine_at(tmp_path, scenarios={"shop": shop})
    engine.ingest([*FILMS, click("u", "a"), exposure("u", "b", NOW - 2 * DAY)])
    result = engine.recall("u", scenario="shop")
    assert (ids(result), result.variant, unseen(engine, "u")) == (["a", "b"], "shop", {"c", "d"})
    assert ids(engine.recall("u", scenario="shop", filter={"author": "x"})) == ["b"]


def test_a_split_is_stable_and_clicks_count_for_their_variant(tmp_path):
    scenarios = {"home": {"split": {"old": 3, "new": 1}}, "old": {}, "new": {"channels": ["trending"]}}
    engine, requests = engine_at(tmp_path, scenarios=scenarios), [{"user": u, "scenario": "home"} for u in names(800)]
    engine.ingest(FILMS)
    results = engine.recall_batch(requests)
    variants = [result.variant for result in results]
    assert variants == [result.variant for result in engine_at(tmp_path, scenarios=scenarios).recall_batch(requests)]
    assert 160 < variants.count("new") < 240
    user = variants.index("new")
    engine.ingest([click(f"i{user}", "a", request_id=results[user].request_id)] * 2)
    engine.recaller.replica.catch_up()
    assert engine.recaller.tally.clicks == {("new", "all"): 1, ("new", "trending"): 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"channels": ["itemfc"]}, "no channel `itemfc`; the channels are itemcf, swing"),
        ({"channels": ["swing"]}, "fyke train --channels swing"),
        ({"scenario": "home"}, "no scenario `home`"),
        ({"k": 0}, r"\$.k"),
        ({"k": 10**6}, r"\$.k"),
        ({"limit": 5}, "limit"),
        ({"lat": 5}, "`lon`"),
        ({"mark_exposed": True}, "`user`"),
        ({"filter": {"price": {"above": 5}}}, "above"),
        ({"filter": {"age": 5}}, "range of seconds"),
    ],
)
def test_a_bad_request_names_the_cause(engine, options, message):
    with pytest.raises(fyke.BadInput, match=message):
        engine.recall(**options)


def test_a_channel_from_outside_is_trained_filtered_and_isolated(tmp_path, monkeypatch):
    from fyke_offline.builders import BUILDERS
    from fyke_serving.channels.base import TrainedChannel, by_position

    class Rarest(TrainedChannel):
        def retrieve(self, query, count):
            if query.request.city == "broken":
                raise RuntimeError("broken")
            return by_position(self.catalogue_rows(query.live)[self.part.array("order")[:count]])

    def build(job):
        job.out.save(order=np.argsort(job.data.popularity))
        return {}

    for registry in (CHANNELS, BUILDERS):
        monkeypatch.setitem(registry, "rarest", None)  # so that it is removed afterwards
    fyke.register_channel("rarest", Rarest, build)
    engine = engine_at(tmp_path)
    engine.ingest([click(user, name) for fans, name in enumerate("abcd", 1) for user in names(fans)])
    engine.train("rarest")
    assert ids(engine.recall("u", channels=["rarest"], exclude=["b"])) == ["a", "c", "d"]
    assert ids(engine.recall("u", city="broken")) == ["d", "c", "b", "a"]
    assert engine.recaller.tally.channels["rarest"].errors == 1
