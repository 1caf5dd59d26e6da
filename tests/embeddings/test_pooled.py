"""The four embedding channels through the engine."""

from collections import Counter

import numpy as np
import pytest

from fyke_serving.channels.pooled import pool
from tests.histories import clicks, engine_with, random_histories

CHANNELS = ["item2vec", "deepwalk", "node2vec", "eges"]
TASTES = ("jazz", "folk", "punk", "soul")
HISTORIES = {
    f"{taste}-{user}": [f"{taste}-{item}" for item in items]
    for taste in TASTES
    for user, items in random_histories(users=100, items=30, longest=10).items()
}
CATALOGUE = [
    {
        "type": "item",
        "item": f"{taste}-{name}",
        "features": {"genres": [taste, "music"], "year": year, "odd": str(n % 2)},
    }
    for year, taste in enumerate(TASTES, 1950)
    for n, name in enumerate(["cold", *(f"i{number}" for number in range(30))])
]


def trained(folder, channels, **options):
    engine = engine_with(folder, CATALOGUE + clicks(HISTORIES), channels=dict.fromkeys(channels, options))
    engine.train(channels)
    return engine


def tastes_in(result):
    return Counter(item.id[:4] for item in result.items)


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    with trained(tmp_path_factory.mktemp("data"), CHANNELS) as engine:
        yield engine


@pytest.mark.parametrize("channel", CHANNELS)
def test_recalls_and_similar_items_keep_to_a_taste(engine, channel):
    for taste in TASTES:
        assert tastes_in(engine.recall(f"{taste}-u1", k=15, channels=[channel])) == {taste: 15}
        assert tastes_in(engine.similar(f"{taste}-i1", k=15, channels=[channel])) == {taste: 15}


@pytest.mark.parametrize("channel", CHANNELS)
def test_unknown_users_and_items_get_nothing(engine, channel):
    assert engine.recall("stranger", channels=[channel]).items == []
    assert engine.recall(history=["unheard-of"], channels=[channel]).items == []


def test_only_eges_places_an_item_with_no_history_near_its_kind(engine):
    for taste in TASTES:
        assert tastes_in(engine.similar(f"{taste}-cold", k=15, channels=["eges"])) == {taste: 15}
        assert f"{taste}-cold" in [item.id for item in engine.similar(f"{taste}-i1", k=30, channels=["eges"]).items]
    assert not any("cold" in item.id for item in engine.similar("jazz-i1", k=500, channels=["deepwalk"]).items)


def test_the_newest_seed_leads_and_the_likest_is_the_reason(engine):
    result = engine.recall(history=["folk-i1", "jazz-i1"], k=50, channels=["item2vec"], explain=True)
    assert result.items[0].id.startswith("jazz")
    assert {(item.id[:4], item.explain[0].because) for item in result.items} == {
        ("jazz", "jazz-i1"),
        ("folk", "folk-i1"),
    }


def test_a_narrow_filter_is_searched_exactly(engine, monkeypatch):
    request = {"history": ["jazz-i1"], "channels": ["item2vec"]}
    expected = [item.id for item in engine.recall(k=500, **request).items if item.id.startswith("punk")]
    monkeypatch.delattr(type(engine.recaller.model.channels["item2vec"].index).__mro__[-2], "search")
    assert [item.id for item in engine.recall(k=5, filter={"genres": "punk"}, **request).items] == expected[:5]


def test_each_interest_is_served(tmp_path):
    with trained(tmp_path, ["item2vec"], interests=2) as engine:
        result = engine.recall(history=["folk-i1", *(f"jazz-i{n}" for n in range(20))], k=30, channels=["item2vec"])
        assert tastes_in(result).keys() == {"folk", "jazz"} and len({item.id for item in result.items}) == 30
        assert tastes_in(result)["folk"] >= 20


@pytest.mark.parametrize(
    ("channel", "options"),
    [
        ("item2vec", {"window": 2}),
        ("item2vec", {"cbow": True}),
        ("item2vec", {"index": {"kind": "ivf"}}),
        ("deepwalk", {"window": 0}),
    ],
    ids=str,
)
def test_options(tmp_path, channel, options):
    with trained(tmp_path, [channel], **options) as engine:
        assert tastes_in(engine.similar("jazz-i1", k=15, channels=[channel])) == {"jazz": 15}


def test_attribute_edges_join_items_that_no_user_joins(tmp_path):
    def nearest(folder, **options):
        events = clicks(HISTORIES) + [
            {"type": "item", "item": f"{taste}-i{n}", "features": {f"tag{tag}": f"{n}" for tag in range(40)}}
            for taste in ("jazz", "folk")
            for n in range(30)
        ]
        with engine_with(folder, events, channels={"eges": options}) as engine:
            engine.train(["eges"])
            return engine.similar("jazz-i1", k=1, channels=["eges"]).items[0]

    joined, apart = nearest(tmp_path / "joined", attribute_edges=True), nearest(tmp_path / "apart")
    assert joined.id == "folk-i1"
    assert apart.id != "folk-i1" or apart.score < joined.score


def test_the_user_vector_is_the_weighted_mean_of_unit_vectors():
    vectors = np.array([[3, 0], [0, 5], [0.1, 5]], np.float32)
    vectors.flags.writeable = False
    rows, weights = np.array([0, -1, 1], np.int32), np.array([3, 9, 4], np.float32)
    np.testing.assert_allclose(pool(vectors, rows, weights, 1), [[0.6, 0.8]], rtol=1e-5)
    clustered = pool(vectors, np.arange(3, dtype=np.int32), np.ones(3, np.float32), 2)
    np.testing.assert_allclose(clustered, [[0.01, 1], [1, 0]], atol=1e-3)


@pytest.mark.parametrize("histories", [{}, {"u": "a"}], ids=["no event", "one event"])
def test_too_few_events_skip_the_channels(tmp_path, histories):
    with engine_with(tmp_path, clicks(histories)) as engine:
        result = engine.train(CHANNELS)
        assert result.version is None
        assert not histories or result.skipped.keys() == set(CHANNELS)


def test_three_events_are_enough_but_eges_needs_features(tmp_path):
    with engine_with(tmp_path, clicks({"u": "ab", "v": "a"})) as engine:
        assert engine.train(CHANNELS).skipped == {"eges": "no two items share a feature"}
        for channel in CHANNELS[:3]:
            assert [item.id for item in engine.recall("v", channels=[channel]).items] == ["b"]
