import sqlite3
from contextlib import closing

import pytest

import fyke
from fyke_core.errors import Damaged
from fyke_core.events import WireEvent
from fyke_core.live.replica import compact_feed
from fyke_core.log import Log
from fyke_core.settings import load_settings
from fyke_stream.kafka.ledger import Ledger
from fyke_stream.rebuild import rebuild, restore_if_lost
from tests.cluster import Cluster
from tests.scene import click
from tests.stream.feeds import counted_clicks, mixed_feed, states


def test_it_mends_damaged_records_and_snapshots_in_embedded_mode(tmp_path):
    events = mixed_feed(1000, users=10)
    with fyke.Engine(tmp_path) as engine:
        engine.ingest([*events, click("gone", "a"), {"type": "delete_user", "user": "gone"}])
        expected = states(engine, events)
        compact_feed(engine.store, engine.settings, force=True)
    with closing(sqlite3.connect(tmp_path / "state.sqlite", isolation_level=None)) as database:
        database.executescript("UPDATE records SET record = x'0102'; UPDATE snapshot SET piece = x'03'")
    with fyke.Engine(tmp_path) as engine:
        with pytest.raises(Damaged, match="fyke rebuild"):
            engine.recall("u0")
        rebuild(engine.settings)
        assert states(engine, events) == expected
        assert engine.user("gone").history == []


def test_an_embedded_rebuild_is_invisible_until_it_ends_and_harmless_if_it_fails(tmp_path):
    events = mixed_feed(1000, users=10)
    with fyke.Engine(tmp_path) as engine, fyke.Engine(tmp_path) as reader:
        engine.ingest(events)
        expected = states(engine, events)

        def look_and_fail(_):
            assert states(reader, events) == expected
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            rebuild(engine.settings, look_and_fail)
        assert states(engine, events) == expected


def test_it_moves_an_embedded_site_to_a_cluster_and_spares_its_neighbours(cluster, tmp_path):
    events = mixed_feed(1000, users=10)
    with fyke.Engine(cluster.settings.data) as embedded:
        embedded.ingest(events)
        expected = states(embedded, events)
    with Cluster(tmp_path / "neighbour", cluster.settings.kafka, cluster.settings.redis) as neighbour:
        for installation in (cluster, neighbour):
            installation.engine.intake.applier.apply([WireEvent("click", "stray", "a", ts=1)])
        rebuild(cluster.settings)
        assert (cluster.history("stray"), neighbour.history("stray")) == ([], ["a"])
    assert states(cluster.engine, events) == expected


def test_nothing_is_committed_while_state_is_dropped_and_a_worker_finishes_the_job(cluster):
    events = mixed_feed(300, users=10)
    with fyke.Engine(cluster.settings.data) as embedded:
        embedded.ingest(events)
        expected = counted_clicks(embedded.store)
    rebuild(cluster.settings)
    ledger = Ledger(cluster.settings, timeout=30)

    def die():
        raise KeyboardInterrupt

    ledger.lose_everything()
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ledger.store, "_clear_records", die)
        ledger.store.clear()
    with pytest.raises(fyke.Unavailable, match="being dropped"):
        cluster.engine.intake.applier.apply([WireEvent("click", "u0", "early", ts=1)])
    assert restore_if_lost(cluster.settings, ledger)
    assert counted_clicks(ledger.store) == expected


def test_a_damaged_log_costs_redis_nothing(cluster):
    with fyke.Engine(cluster.settings.data) as embedded:
        embedded.ingest(click("u", "a"))
    rebuild(cluster.settings)
    Log(cluster.settings.data).storage.write("1-cut-1.parquet", b"PAR1")
    with pytest.raises(Damaged, match=r"1-cut-1\.parquet"):
        rebuild(cluster.settings)
    assert (cluster.history("u"), Ledger(cluster.settings, timeout=30).gaps()[0]) == (["a"], {})


def test_it_refuses_a_folder_without_a_log(tmp_path, redis_url):
    with pytest.raises(fyke.BadInput, match="no log"):
        rebuild(load_settings(data=str(tmp_path / "mistyped"), redis=redis_url))
