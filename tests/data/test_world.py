"""The generated world, and the demo's care for real data."""

import numpy as np
import polars as pl
import pytest

from fyke import Engine
from fyke.demo import stage
from fyke.demo.world import World
from fyke_core import events
from fyke_core.errors import BadInput
from fyke_core.log import to_events
from fyke_core.settings import STANDARD_ACTIONS


def test_the_same_arguments_give_the_same_world():
    first, again, other = (World(seed=seed, end=1e9).rows(2000) for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)


@pytest.mark.parametrize(("items", "users"), [(1, 1), (45, 3), (500, 100)])
def test_rows_and_traffic_are_valid_events_at_any_size(items, users):
    world = World(items, users)
    history = pl.concat(world.history(500))
    assert len(history) == 500 and history["ts"].is_sorted() and history["ts"].max() <= world.end * 10**9
    events.parse(map(events.to_wire, to_events(pl.concat([world.catalogue(), history]))), STANDARD_ACTIONS)
    assert len(events.parse(world.traffic(300, debuts=0.05), STANDARD_ACTIONS)) == 300


def test_clicks_follow_tastes_series_and_publication():
    world = World()
    clicks = pl.concat(world.history(20_000, exposures=0)).sort("user", "ts")
    items = clicks["item"].cast(pl.Enum(world.item_ids)).to_physical().to_numpy().astype(int)
    users = clicks["user"].cast(pl.Enum(world.user_ids)).to_physical().to_numpy()
    assert (world.user_niches[users] == world.item_niches[items, None]).any(axis=1).mean() > 0.5
    assert (np.diff(items) == 1).mean() > 0.2
    assert (world.published[items] * 10**9 <= clicks["ts"].to_numpy()).all()


def test_the_demo_reuses_its_folder_until_real_data_is_added(tmp_path, monkeypatch):
    monkeypatch.setattr(stage, "EVENTS", 100)
    monkeypatch.setattr(stage, "USERS", 10)
    with stage.demo_folder(str(tmp_path)) as folder, Engine(folder) as engine:
        assert stage.generate(engine).end == stage.generate(engine).end
        engine.ingest({"type": "click", "user": "u1", "item": "real-sku"})
        with pytest.raises(BadInput, match="didn't generate"):
            stage.generate(engine)
