"""What all four torch channels must do, and what is particular to `mf` and `youtube_dnn`."""

import numpy as np
import pytest

import fyke
from fyke_core.errors import BadInput
from fyke_core.ids import keys_of
from tests.neural import shop
from tests.neural.shop import NOW, click, item, recalled, share_of, trained

MODELS = ["two_tower", "mf", "youtube_dnn", "deep_retrieval"]


@pytest.mark.parametrize("channel", MODELS)
def test_it_follows_known_users_and_guests(tmp_path, channel):
    with trained(tmp_path, channel, epochs=8) as engine:
        genres = range(shop.GENRES)
        assert np.mean([share_of(genre, recalled(engine, channel, f"u{genre}")) for genre in genres]) > 0.8
        histories = [[item(genre, 0), item(genre, 1), "unknown"] for genre in genres]
        assert np.mean([share_of(n, recalled(engine, channel, history=seen)) for n, seen in enumerate(histories)]) > 0.8
        assert len(recalled(engine, channel, "u0", 500)) == shop.GENRES * shop.PER_GENRE - shop.CLICKS


@pytest.mark.parametrize("channel", MODELS)
def test_tiny_logs(tmp_path, channel):
    with shop.open_engine(tmp_path, channel) as engine:
        assert engine.train([channel]).version is None
        engine.ingest(click("u", "a"))
        assert "at least two items" in engine.train([channel]).skipped[channel]
        engine.ingest([click("u", "b"), click("v", "c")])
        assert engine.train([channel]).version
        assert recalled(engine, channel, "u", 100) == ["c"]
        assert set(recalled(engine, channel, "stranger", 100)) <= {"a", "b", "c"}


def test_an_unknown_device_is_explained(tmp_path):
    with fyke.Engine(tmp_path, train={"device": "abacus", "learn_blend": False}) as engine:
        engine.ingest(shop.clicks())
        with pytest.raises(BadInput, match="device `abacus`"):
            engine.train(["mf"])


def test_mf_scores_approach_the_interest_and_zero_for_what_was_only_shown(tmp_path):
    events = [click(f"u{user}", name) for user in range(40) for name in ("liked", "clicked")]
    events += [{"type": "like", "user": f"u{user}", "item": "liked", "ts": NOW} for user in range(40)]
    events += [{"type": "exposure", "user": f"u{user}", "item": "shown", "ts": NOW} for user in range(40)]
    with trained(
        tmp_path, "mf", [*events, {"type": "item", "item": "shown", "title": "x"}], history=2, epochs=20
    ) as engine:
        part = shop.part_of(engine, "mf")
        liked, clicked, shown = part.array("vectors")[part.table.rows(keys_of(["liked", "clicked", "shown"]))]
    assert liked @ clicked / (clicked @ clicked) == pytest.approx(2, abs=0.15)
    assert abs(shown @ clicked) < 0.05 * clicked @ clicked


def test_youtube_dnn_answers_a_search(tmp_path):
    searches = [
        {"type": "search", "user": f"u{user}", "query": f"Best topic{user % shop.GENRES}", "ts": NOW - 8000}
        for user in range(shop.USERS)
    ]
    with trained(tmp_path, "youtube_dnn", shop.clicks() + searches, epochs=8) as engine:
        engine.ingest({"type": "search", "user": "new", "query": "topic3"})
        assert share_of(3, recalled(engine, "youtube_dnn", "new")) >= 0.8


def test_youtube_dnn_favours_what_was_popular_at_the_end(tmp_path):
    events = [click(f"u{user}", "old" if user < 300 else "new", NOW - 400 + user) for user in range(400)]
    with trained(tmp_path, "youtube_dnn", events, epochs=8) as engine:
        assert recalled(engine, "youtube_dnn", "stranger") == ["new", "old"]
