"""What each channel that needs no training returns."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.scene import DAY, NOW, Clock, click, engine_at, event, exposure, ids, item, names, ranked


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def engine(tmp_path, clock):
    with engine_at(tmp_path, clock) as engine:
        yield engine


def only(engine, channel, user="u", k=300, **options):
    return ids(engine.recall(user, k, channels=[channel], **options))


def test_the_cache_holds_the_top_fifty_until_they_are_shown(engine):
    engine.ingest([ranked("u", names(80)), exposure("u", names(10))])
    assert only(engine, "cache") == names(50)[10:]


def test_a_full_cache_drops_its_oldest_and_a_replay_does_not_revive_them(engine):
    pages = [ranked("u", names(50, f"p{page}-"), NOW - 10 + page) for page in range(5)]
    for page in (*pages, pages[0]):
        engine.ingest(page)
    assert only(engine, "cache") == [name for page in pages[:0:-1] for name in page["items"]]


def test_a_cache_entry_is_retrieved_ten_times_even_by_racing_workers(engine, tmp_path):
    engine.ingest(ranked("u", "a", NOW - 1))
    workers = [engine_at(tmp_path) for _ in range(3)]
    only(engine, "trending")  # doesn't use the cache
    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(lambda i: len(only(workers[i % 3], "cache")), range(24))) == 10
    engine.ingest(ranked("u", "a", NOW - 1))
    assert only(engine, "cache") == []
    engine.ingest(ranked("u", "a", NOW))
    assert only(engine, "cache") == ["a"]


def test_a_cache_entry_lasts_three_days(engine, clock):
    engine.ingest([ranked("u", "a", NOW - 3 * DAY + 5), ranked("u", "b")])
    assert only(engine, "cache") == ["b", "a"]
    clock.now += 10
    assert only(engine, "cache") == ["b"]


def test_trends_favour_the_recent_and_the_users_city(engine):
    engine.ingest([click(user, "morning", NOW - 5 * 3600) for user in names(60, "a")])
    engine.ingest([click(user, "now", city="Oslo") for user in names(30, "b")])
    engine.ingest(
        [click(user, "local", city="Lima") for user in names(20, "c")] + [event("user", user="u", city="Lima")]
    )
    assert only(engine, "trending", "stranger") == only(engine, "trending", city="Oslo") == ["now", "local", "morning"]
    assert only(engine, "trending")[0] == "local"


def test_a_newcomer_enters_the_trends_of_a_large_catalogue_at_once(engine):
    engine.ingest([click(f"u{i}", name) for i, name in enumerate(names(3000))])
    assert len(only(engine, "trending", k=5)) == 5
    engine.ingest([click(user, "newcomer") for user in "abc"])
    assert only(engine, "trending", k=1) == ["newcomer"]


def test_a_co_click_reaches_other_users_at_once_and_newer_ones_win(engine):
    engine.ingest(click("u", "a"))
    for user in names(3, "old"):
        engine.ingest([click(user, "a", NOW - DAY), click(user, "stale", NOW - DAY + 1)])
    assert only(engine, "covisit") == ["stale"]
    for user in names(3, "new"):
        engine.ingest([click(user, "a"), click(user, "b")])
    assert only(engine, "covisit") == ["b", "stale"]
    assert only(engine, "covisit", None, history=["b"]) == []


def test_content_prefers_rare_shared_features_and_close_vectors(engine):
    engine.ingest([item(name, features={"kind": "book"}) for name in names(20)])
    engine.ingest(
        [item(name, title=title, features={"kind": "book"}) for name, title in (("a", "Otters"), ("b", "OTTERS!"))]
    )
    engine.ingest(
        [item("x", vector=[1, 2, 3, 4]), item("near", vector=[1, 2, 3, 4.1]), item("far", vector=[-1, -2, -3, -4])]
    )
    assert only(engine, "content", history=["a"])[0] == "b"
    assert only(engine, "content", history=["x"]) == ["near"]


def test_fresh_items_leave_once_they_have_an_audience_or_age(engine):
    engine.ingest([click(f"v{h}", "old", NOW - h * 3600) for h in range(30)])
    engine.ingest([item("new"), item("newer", published=NOW - 3600), item("dated", published=NOW - 2 * DAY)])
    assert only(engine, "fresh") == ["new", "newer"]
    engine.ingest([exposure(user, ["new"]) for user in names(200, "w")])
    assert only(engine, "fresh") == ["newer"]


@pytest.mark.parametrize(
    ("here", "near", "far"),
    [
        ((48.0, 11.0), (48.03, 11.03), (48.2, 11.0)),
        ((0.0, 179.99), (0.0, -179.99), (0.0, 179.7)),
        ((0.0, 180.0), (0.0, -180.0), (0.0, 0.0)),
        ((89.99, 10.0), (89.99, -170.0), (-89.99, 10.0)),
        ((-90.0, 0.0), (-89.99, 180.0), (-89.0, 0.0)),
    ],
)
def test_geohash_reaches_neighbouring_cells_across_the_date_line_and_the_poles(engine, here, near, far):
    engine.ingest([item("near", lat=near[0], lon=near[1]), item("far", lat=far[0], lon=far[1])])
    assert only(engine, "geohash", lat=here[0], lon=here[1]) == ["near"]
    engine.ingest([event("user", user="u", lat=here[0], lon=here[1]), item("near", lat=far[0], lon=far[1])])
    assert only(engine, "geohash") == []
    engine.ingest(item("far", lat=near[0], lon=near[1]))
    assert only(engine, "geohash") == ["far"]


def test_a_city_gives_its_better_half_and_those_too_new_to_judge_newest_first(engine):
    days = {"ancient": 90, "good": 5, "poor": 4, "best": 3, "worst": 2, "new": 0.1}
    engine.ingest([item(name, city="Oslo", published=NOW - age * DAY) for name, age in days.items()])
    engine.ingest(
        [
            click(user, name)
            for name, fans in (("ancient", 9), ("good", 5), ("best", 7), ("poor", 1))
            for user in names(fans)
        ]
    )
    engine.ingest([item("elsewhere", city="Lima"), event("user", user="u", city="Oslo")])
    assert (only(engine, "city"), only(engine, "city", city="Lima")) == (["new", "best", "good"], ["elsewhere"])


def test_a_crowded_city_shows_a_new_post_and_loses_one_that_moves_at_once(engine):
    engine.ingest([item(name, city="Oslo", published=NOW - 10 - age) for age, name in enumerate(names(1500))])
    assert only(engine, "city", city="Oslo", k=2) == names(2)
    engine.ingest(item("new", city="Oslo", published=NOW))
    assert only(engine, "city", city="Oslo", k=2) == ["new", "i0"]
    engine.ingest(item("i0", city="Lima"))
    assert only(engine, "city", city="Oslo", k=2) == ["new", "i1"]


def test_author_channels_show_a_new_post_at_once(engine):
    engine.ingest([item(f"{author}1", author=author, published=NOW - 9) for author in "abcd"])
    engine.ingest([click(user, name) for user in names(5, "fan") for name in ("c1", "d1")])
    engine.train("similar_authors")
    engine.ingest([event("follow", user="u", author="a"), click("u", "b1")])
    engine.ingest([item(f"{author}2", author=author) for author in "abcd"])
    assert (only(engine, "followed_authors"), only(engine, "interacted_authors")) == (["a2", "a1"], ["b2"])
    engine.ingest([event("like", user="u", item="c1"), event("unfollow", user="u", author="a")])
    assert (only(engine, "followed_authors"), only(engine, "interacted_authors")) == ([], ["c2"])
    assert only(engine, "similar_authors") == ["d2", "d1"]
