"""The two-tower channel through the engine: training options, online learning and new items."""

import subprocess
import sys
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
import torch

from fyke_core.errors import BadInput
from fyke_core.ids import keys_of
from fyke_core.towers.saved import read_weights
from fyke_serving.channels.two_tower import TwoTower
from fyke_stream.learning import Clicks
from fyke_stream.online import TowerLearner
from tests.neural import shop
from tests.neural.shop import NOW, click, item, open_engine, part_of, share_of, trained


def recalled(engine, user=None, k=10, **request):
    return shop.recalled(engine, "two_tower", user, k, **request)


def id_table(engine, names):
    part = part_of(engine, "two_tower")
    return read_weights(part, "item_ids.")["weight"][part.table.rows(keys_of(names))]


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    with trained(tmp_path_factory.mktemp("two_tower"), "two_tower") as engine:
        yield engine


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "pointwise"},
        {"loss": "hinge", "negatives": "in_batch"},
        {"loss": "logistic", "negatives": "catalogue", "positive_power": 0.5},
        {"negatives": "in_batch", "log_p": False},
    ],
    ids=str,
)
def test_each_objective_learns_the_genres_from_clicks_alone(tmp_path, options):
    with trained(tmp_path, "two_tower", shop.clicks(), **options) as engine:
        assert np.mean([share_of(genre, recalled(engine, f"u{genre}")) for genre in range(shop.GENRES)]) > 0.8


def test_self_supervision_trains_items_that_nobody_clicked(tmp_path):
    events = [*shop.catalogue(), *shop.clicks(), {"type": "item", "item": "unclicked", "features": {"genre": "g1"}}]
    for weight in (0, 0.3):
        with trained(tmp_path / str(weight), "two_tower", events, self_supervision=weight) as engine:
            assert id_table(engine, ["unclicked"]).any() == bool(weight)
            assert share_of(2, recalled(engine, "u2")) >= 0.8


@pytest.mark.parametrize("loss", ["listwise", "hinge"])
def test_hard_negatives_sink(tmp_path, loss):
    """Genre 0's users reject half of it, so among the items they never clicked, those come last."""
    refused = [item(0, number) for number in range(10)]
    users = [f"u{user}" for user in range(0, shop.USERS, shop.GENRES)]
    events = shop.catalogue() + shop.clicks()
    events += [{"type": "ranked", "user": user, "items": ["x"], "rejected": refused, "ts": NOW} for user in users]
    shares = []
    for hard_share in (0, 0.5):
        with trained(tmp_path / str(hard_share), "two_tower", events, loss=loss, hard_share=hard_share) as engine:
            shares.append(np.mean([name in refused for user in users for name in recalled(engine, user, 5)]))
    assert shares[1] < shares[0] / 2


def test_a_user_with_no_history_is_placed_by_their_features(tmp_path):
    users = range(shop.USERS)
    cities = [{"type": "user", "user": f"u{n}", "city": f"c{n % 6}", "ts": NOW} for n in users if n % 6 < 3]
    clubs = [
        {"type": "user", "user": f"u{n}", "features": {"club": f"k{n % 6}"}, "ts": NOW} for n in users if n % 6 > 2
    ]
    with trained(tmp_path, "two_tower", shop.catalogue() + shop.clicks() + cities + clubs, epochs=8) as engine:
        engine.ingest({"type": "user", "user": "new", "features": {"club": "k4"}})
        assert share_of(4, recalled(engine, "new")) >= 0.8
        assert share_of(1, recalled(engine, city="c1")) >= 0.8


@pytest.mark.parametrize("freeze", [True, False])
def test_pretrained_vectors_from_a_file_move_only_if_not_frozen(tmp_path, freeze):
    names = [item(genre, 0) for genre in range(4)]
    pl.DataFrame({"item": names, "vector": np.eye(4).tolist()}).write_parquet(tmp_path / "vectors.parquet")
    options = {"pretrained": str(tmp_path / "vectors.parquet"), "freeze_pretrained": freeze, "epochs": 1}
    with trained(tmp_path, "two_tower", **options) as engine:
        table = id_table(engine, names)
    assert table.argmax(axis=1).tolist() == [0, 1, 2, 3]
    assert np.array_equal(table, 2 * np.eye(4, 16)) == freeze


def test_pretrained_vectors_from_another_channel(tmp_path):
    with trained(tmp_path, "two_tower", shop.clicks(), pretrained="item2vec", freeze_pretrained=True) as engine:
        assert share_of(2, recalled(engine, "u2")) >= 0.8


@pytest.mark.parametrize("source", ["itemcf", "two_tower", "no/such.parquet"])
def test_a_bad_source_of_pretrained_vectors_is_explained(tmp_path, source):
    with open_engine(tmp_path, "two_tower", pretrained=source) as engine:
        engine.ingest(shop.clicks())
        with pytest.raises(BadInput, match="`pretrained`"):
            engine.train(["two_tower"])


def test_an_update_carries_on_until_most_data_is_new(tmp_path):
    with trained(tmp_path, "two_tower") as engine:
        engine.ingest([{"type": "item", "item": name, "author": "debutant", "ts": NOW} for name in ("new", "new2")])
        engine.ingest([click(f"u{user}", "new") for user in range(3, shop.USERS, shop.GENRES)])
        tokens = len(part_of(engine, "two_tower").array("item_tokens"))
        engine.train(["two_tower"])
        part = part_of(engine, "two_tower")
        assert (part.meta["epochs"], part.meta["updated"]) == (1, 20)
        assert len(part.array("item_tokens")) == tokens + 2  # the author, and authors' unknown slot
        assert "new" in recalled(engine, history=[item(3, 0), item(3, 1)], k=20)
        assert share_of(1, recalled(engine, "u1")) >= 0.8

        engine.ingest([event | {"user": f"{event['user']}b", "ts": NOW + 1} for event in shop.clicks()])
        engine.train(["two_tower"])
        assert part_of(engine, "two_tower").meta["epochs"] == 4


def test_embeddings_of_an_old_size_are_not_used(tmp_path):
    with trained(tmp_path, "two_tower") as engine:
        engine.ingest([click("u0", item(5, number), NOW + number) for number in range(3)])
    with open_engine(tmp_path, "two_tower", dimensions=32) as engine:
        engine.train(["two_tower"])
        assert part_of(engine, "two_tower").array("vectors").shape[1] == 32
        history = [event["item"] for event in shop.clicks()[: shop.CLICKS]] + [item(5, number) for number in range(3)]
        assert recalled(engine, "u0") == recalled(engine, history=history)
        engine.ingest(click("u0", item(5, 9), NOW + 9))
        assert len(recalled(engine, "u0")) == 10


def test_online_updates_raise_a_drifting_users_recall(tmp_path):
    """Users turn to the next genre. Both engines see their clicks, and only one takes gradient steps."""
    trained(tmp_path / "live", "two_tower", history=32).close()
    trained(tmp_path / "frozen", "two_tower", history=32, online_learning_rate=0).close()
    recalls = {}
    for name, options in (("live", {}), ("frozen", {"online_learning_rate": 0})):
        with open_engine(tmp_path / name, "two_tower", history=32, **options) as engine:
            found = []
            for user in range(12):
                genre = (user + 1) % shop.GENRES
                for step in range(4):
                    engine.ingest(click(f"u{user}", item(genre, step), NOW + step))
                    found.append(share_of(genre, recalled(engine, f"u{user}")))
            recalls[name] = np.mean(found)
    assert recalls["live"] > recalls["frozen"] + 0.1


def test_a_step_follows_the_towers_gradient_and_leaves_dense_weights_alone(engine):
    part = part_of(engine, "two_tower")
    learner, keys = TowerLearner(part, engine.settings), keys_of([item(0, 0), item(0, 1), item(1, 0)])
    stored, none = np.full((1, 16), 0.01, np.float32), np.zeros(1, np.int64)
    likes, new = np.ones(3, np.float32), np.array([False, False, True])
    learned = learner.step(Clicks(none, none, stored, np.array([0, 3]), keys, likes, keys, new, lambda user: {}))

    vectors, ids = torch.tensor(part.array("vectors")[part.table.rows(keys)]), torch.tensor(stored, requires_grad=True)
    user = learner.tower(vectors[None, :2], torch.ones(1, 1, 2), torch.tensor([[1, 0]]), torch.zeros(1, 1, 16), ids)[
        0, 0
    ]
    rivals = (learner.negatives @ user - learner.log_p).logsumexp(dim=0)
    (rivals - vectors[2] @ user / part.meta["temperature"]).backward()
    options = engine.settings.channels.two_tower
    expected = stored * (1 - options.online_decay) - options.online_learning_rate * ids.grad.numpy()
    assert learned.embeddings == pytest.approx(expected, abs=1e-5)
    for name, saved in read_weights(part, "user_tower.").items():
        assert np.array_equal(learner.tower.state_dict()[name], saved)


def test_a_new_item_is_recalled_by_its_features_and_follows_their_edits(engine):
    assert "debut" not in recalled(engine, "u2", 20)
    engine.ingest({"type": "item", "item": "debut", "features": {"genre": "g2"}, "ts": NOW})
    assert "debut" in recalled(engine, "u2", 20)
    assert "debut" not in recalled(engine, "u3", 12)
    assert share_of(2, [found.id for found in engine.similar("debut", channels=["two_tower"]).items]) >= 0.8
    engine.ingest({"type": "item", "item": "debut", "features": {"genre": "g3"}, "ts": NOW + 1})
    assert "debut" in recalled(engine, "u3", 20)
    assert recalled(engine, "u3", filter={"genre": "g3"}, k=50).count("debut") == 1
    assert "debut" not in recalled(engine, "u3", filter={"genre": "g2"}, k=50)


def test_a_new_item_with_no_features_is_recalled_for_users_like_its_clickers(engine):
    engine.ingest([click("u4", "bare"), click("u10", "bare")])
    assert "bare" in recalled(engine, "u16", 15)
    assert "bare" not in recalled(engine, "u5", 12)


def test_only_the_newest_new_items_are_kept(tmp_path):
    with trained(tmp_path, "two_tower", new_items=3, epochs=1) as engine:
        for number in range(5):
            engine.ingest({"type": "item", "item": f"new{number}", "features": {"genre": "g0"}})
            found = {name for name in recalled(engine, "u0", 200) if name.startswith("new")}
            assert found == {f"new{kept}" for kept in range(max(number - 2, 0), number + 1)}


def test_a_batch_of_mixed_requests_gives_what_each_gives_alone(tmp_path):
    clubs = [{"type": "user", "user": f"u{n}", "city": f"c{n % 6}", "features": {"club": n % 3}} for n in range(60)]
    with trained(tmp_path, "two_tower", shop.catalogue() + shop.clicks() + clubs, user_id_items=8) as engine:
        engine.ingest([{"type": "item", "item": "debut", "features": {"genre": "g2"}}, click("u4", "bare")])
        engine.ingest([click("u1", item(5, 0)), click("u2", "debut"), click("one", item(3, 3))])
        assert [engine.user(user).has_embedding for user in ("u0", "u1")] == [False, True]
        requests = [
            *({"user": user} for user in ("u0", "u1", "u2", "u4", "u70", "one", "stranger")),
            *({"history": seeds} for seeds in (["debut"], ["bare"], ["unknown"], ["unknown", "debut", item(0, 0)])),
            {"user": "u3", "history": [item(1, number) for number in range(12)]},
            {"user": "u1", "city": "c4", "filter": {"genre": ["g2", "g5"]}},
            {"city": "c1"},
            {},
        ]
        requests = [{"k": 10, "channels": ["two_tower"], **request} for request in requests]
        alone = [engine.recall(**request).items for request in requests]
        assert [request for request, items in zip(requests, alone, strict=True) if not items] == [requests[9]]
        with patch.object(TwoTower, "vector", side_effect=AssertionError("not batched")):
            together = engine.recall_batch(requests * 2)  # more than one run of the tower takes
        for expected, result in zip(alone * 2, together, strict=True):
            assert {found.id: found.score for found in result.items} == pytest.approx(
                {found.id: found.score for found in expected}, abs=1e-4
            )


def test_recall_needs_no_torch(engine):
    script = (
        f"import sys, fyke; engine = fyke.Engine({engine.settings.data!r});"
        "assert engine.recall('u1', channels=['two_tower']).items; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
