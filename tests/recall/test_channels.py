"""The contract that every channel keeps. A new channel joins by being in `CHANNELS`."""

import shutil

import pytest

from fyke_serving.channels import CHANNELS
from tests.scene import DAY, NOW, Clock, click, engine_at, event, exposure, ids, item, ranked, taste_clicks, taste_items

IMPERSONAL = ("trending", "fresh")
USER = "u0"  # likes group 0


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("channels")
    with engine_at(folder) as engine:
        engine.ingest(taste_items(ts=NOW - DAY / 2) + taste_clicks(users=600, start=NOW - DAY / 2, span=DAY / 2))
        liked = next(entry.item for entry in engine.user(USER).history if int(entry.item[3:]) % 2 == 0)
        engine.ingest([event("follow", user=USER, author="a0-0"), event("like", user=USER, item=liked)])
        engine.ingest(ranked(USER, [f"g0-{n}" for n in range(20)]))
        assert engine.train("all").skipped == {}
    return folder


@pytest.fixture(scope="module")
def engine(trained, tmp_path_factory):
    folder = shutil.copytree(trained, tmp_path_factory.mktemp("copy") / "data")
    with engine_at(folder, Clock(), channels={"cache": {"retrievals": 1000}}) as engine:
        yield engine


@pytest.fixture(params=CHANNELS)
def recall(request, engine):
    def recall(k=100, user=USER, **options):
        return engine.recall(user, k, channels=[request.param], **options)

    recall.channel = request.param
    yield recall
    assert engine.recaller.tally.channels[request.param].errors == 0


def test_results_are_distinct_unseen_ordered_and_named(recall, engine):
    result = recall()
    scores, seen = [found.score for found in result.items], {entry.item for entry in engine.user(USER).history}
    assert len(set(ids(result)) - seen) == len(result.items) >= 4
    assert scores == sorted(scores, reverse=True)
    assert {found.channels for found in result.items} == {(recall.channel,)}
    assert len(recall(2).items) == 2


def test_the_best_items_suit_the_user(recall):
    groups = {name[:2] for name in ids(recall(4))}
    assert groups == {"g0"} if recall.channel not in IMPERSONAL else groups != {"g0"}


def test_exclusions_and_filters_hold(recall):
    everything = ids(recall(200))
    assert not set(ids(recall(200, exclude=everything[:2]))) & set(everything[:2])
    wanted = int(everything[3][3:])
    narrow = ids(recall(200, filter={"n": wanted}))
    assert everything[3] in narrow
    assert {int(name[3:]) for name in narrow} == {wanted}


def test_strangers_and_unknown_items_break_nothing(recall):
    known = {found["item"] for found in taste_items()}
    for user, history in (("stranger", []), (None, ["unknown"]), (None, ["unknown", "g1-1"])):
        assert set(ids(recall(user=user, history=history))) <= known - set(history)


def test_an_explanation_names_a_past_item_if_any(recall, engine):
    seen = {entry.item for entry in engine.user(USER).history}
    reasons = [found.explain for found in recall(3, explain=True).items]
    assert [[(r.channel, r.rank, r.share) for r in some] for some in reasons] == [
        [(recall.channel, n, 1)] for n in (1, 2, 3)
    ]
    assert {some[0].because for some in reasons} <= {*seen, None}


@pytest.mark.parametrize("how", ["hidden", "expired", "deleted", "exposed", "disliked", "clicked"])
def test_what_is_withdrawn_or_seen_leaves_every_channel(trained, tmp_path, how):
    clock = Clock()
    engine = engine_at(shutil.copytree(trained, tmp_path / "data"), clock)
    gone = {ids(engine.recall(USER, 1, channels=[name]))[0] for name in CHANNELS}
    events = {
        "hidden": lambda name: item(name, hidden=True),
        "expired": lambda name: item(name, expires=NOW + 1),
        "deleted": lambda name: event("delete_item", item=name),
        "exposed": lambda name: exposure(USER, [name]),
        "disliked": lambda name: event("dislike", user=USER, item=name),
        "clicked": lambda name: click(USER, name),
    }
    clock.now += 1
    engine.ingest(list(map(events[how], gone)))
    for name in CHANNELS:
        assert not gone & set(ids(engine.recall(USER, 200, channels=[name]))), name
    assert len(set(ids(engine.recall(USER, 90))) - gone) == 90
