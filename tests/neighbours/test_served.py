"""The neighbour channels through the engine."""

import math

import numpy as np
import pytest

from fyke_core.accumulator import add_to, drain, new_accumulator
from fyke_core.ids import feature_key
from fyke_core.recency import recency_curve, seed_weights
from tests.histories import START, clicks, engine_with, random_histories, scores_of

COSINE = {
    **dict.fromkeys(("user_damping", "shrinkage", "distance_damping", "activity", "recency", "reads"), 0),
    "normalise": False,
    "target_damping": 0.5,
    "backward": 1,
    "power": 1,
}
CHANNELS = ["itemcf", "swing", "usercf"]


def test_the_score_is_the_sum_of_like_times_similarity(tmp_path):
    with engine_with(tmp_path, clicks({"u": "ac", "v": "bc", "w": "bd"}), channels={"itemcf": COSINE}) as engine:
        engine.train(["itemcf"])
        engine.ingest([*clicks({"new": "ab"}), {"type": "like", "user": "new", "item": "b", "ts": START}])
        result = engine.recall("new", channels=["itemcf"])
        assert scores_of(result) == pytest.approx({"c": 1 / math.sqrt(2) + 2 / 2, "d": 2 / math.sqrt(2)})
        assert scores_of(engine.similar("a", channels=["itemcf"])) == pytest.approx({"c": 1 / math.sqrt(2)})


@pytest.mark.parametrize("channel", ["itemcf", "swing"])
def test_the_newest_seed_counts_most_and_is_named_as_the_reason(tmp_path, channel):
    with engine_with(tmp_path, clicks({"u": "ax", "v": "by"})) as engine:
        engine.train([channel])
        for history, expected in (("ab", [("y", "b"), ("x", "a")]), ("ba", [("x", "a"), ("y", "b")])):
            result = engine.recall(history=list(history), channels=[channel], explain=True)
            assert [(item.id, item.explain[0].because) for item in result.items] == expected


def test_a_small_budget_of_reads_still_finds_every_neighbour(tmp_path):
    seeds = [f"s{n}" for n in range(60)]
    events = clicks({"u": ["old", *(f"i{n}" for n in range(40))]} | {seed: [seed, "common"] for seed in seeds})
    with engine_with(tmp_path, events, channels={"itemcf": {"reads": 1, "recency": 2}}) as engine:
        engine.train(["itemcf"])
        assert len(engine.recall(history=["old", *seeds], k=50, channels=["itemcf"]).items) == 41


def test_usercf_reads_its_neighbours_live(tmp_path):
    options = {"usercf": {"damp_popular": False}}
    with engine_with(
        tmp_path, clicks({"me": "ab", "near": "abc", "far": "ad", "none": "e"}), channels=options
    ) as engine:
        engine.train(["usercf"])
        engine.ingest([{"type": action, "user": "far", "item": "brand-new"} for action in ("click", "like")])
        result = engine.recall("me", channels=["usercf"], explain=True)
        assert scores_of(result) == pytest.approx({"brand-new": 2 / 2, "c": 2 / math.sqrt(6), "d": 1 / 2})
        assert [item.explain[0].because for item in result.items] == ["a", "b", "a"]
        assert engine.recall("stranger", channels=["usercf"]).items == []


def test_authors_are_alike_by_the_cosine_of_their_audiences(tmp_path):
    authors = {"a1": "ann", "a2": "ann", "b": "bo", "c": "cy"}
    events = [{"type": "item", "item": item, "author": author} for item, author in authors.items()]
    events += clicks({"u": ["a1", "a2", "b", "anonymous"], "v": ["a1"], "w": ["c"]})
    with engine_with(tmp_path, events) as engine:
        engine.train(["similar_authors"])
        part = engine.models.refresh().parts["similar_authors"]
        names = {feature_key("author", name): name for name in authors.values()}
        listed = np.array([names[key] for key in part.array("author_keys").tolist()])
        sources = listed.repeat(np.diff(part.array("author_indptr")))
        assert sorted(zip(sources, listed[part.array("author_neighbours")], strict=True)) == [
            ("ann", "bo"),
            ("bo", "ann"),
        ]
        assert part.array("author_scores") == pytest.approx([1 / math.sqrt(2)] * 2)


@pytest.mark.parametrize("histories", [{}, {"u": "a"}], ids=["no event", "one event"])
def test_too_few_events_skip_the_channels_with_a_reason(tmp_path, histories):
    with engine_with(tmp_path, clicks(histories)) as engine:
        trained = engine.train([*CHANNELS, "similar_authors"])
        assert trained.version is None
        assert not histories or trained.skipped.keys() == {*CHANNELS, "similar_authors"}


def test_three_events_are_enough(tmp_path):
    with engine_with(tmp_path, clicks({"u": "ab", "v": "a"})) as engine:
        engine.train(CHANNELS)
        for channel in CHANNELS:
            assert [item.id for item in engine.recall("v", channels=[channel]).items] == ["b"]


@pytest.mark.parametrize("channel", CHANNELS)
def test_a_bot_and_an_item_that_everyone_clicked_leave_tastes_apart(tmp_path, channel):
    histories = {
        f"{taste}-{user}": ["hit", *(f"{taste}-{item}" for item in items)]
        for taste in ("jazz", "folk")
        for user, items in random_histories(users=40, items=20, longest=8).items()
    }
    histories["bot"] = sorted({item for items in histories.values() for item in items}, key=lambda item: item[::-1])
    histories["me"] = ["hit", "jazz-i1", "jazz-i2"]
    with engine_with(tmp_path, clicks(histories)) as engine:
        engine.train([channel])
        assert [item.id[:4] for item in engine.recall("me", k=10, channels=[channel]).items] == ["jazz"] * 10


def test_seeds_with_equal_times_share_their_places():
    weights = seed_weights(np.array([1, 1, 2, 1], np.float32), np.array([1, 5, 5, 9]), recency_curve(1))
    assert weights == pytest.approx([1 / 4, 5 / 12, 2 * 5 / 12, 1])


@pytest.mark.parametrize("count", [1, 20, 300, 9000])
@pytest.mark.parametrize("period", [1, 8])  # with 8, all that the sample sees is unusually high
def test_the_accumulator_keeps_the_best_sums_and_ends_empty(count, period):
    weights = np.random.default_rng(count).random(5000, np.float32) + (np.arange(5000) % period == 0)
    weights[7] = 0
    sums, listed = new_accumulator(len(weights))
    size = 0
    for row, weight in [*enumerate(weights)] * 2:
        size = add_to(sums, listed, size, np.int32(row), weight)
    rows, scores = drain(sums, listed, size, count)
    assert scores.tolist() == np.sort(2 * weights[weights > 0])[::-1][:count].tolist() == (2 * weights[rows]).tolist()
    assert not sums.any()
