"""Faults of a server in embedded mode."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

import fyke
from fyke_core.live.replica import compact_feed
from fyke_core.log import Log
from fyke_core.log.rows import write_parquet
from tests.faults.disk import Disk
from tests.scene import click, history, item, ranked
from tests.serving.server import Server, eventually, ids

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="NOT TESTED: filling a disk needs Linux")


def test_a_full_disk_refuses_events_and_a_kill_loses_none_that_were_accepted(tmp_path):
    accepted = []

    def send_until_refused(client):
        for number in itertools.count(len(accepted)):
            try:
                client.ingest([click(f"u{number}", f"i{n}", ts=1_700_000_000 + n) for n in range(10)])
            except fyke.Unavailable:
                return
            accepted.append(f"u{number}")

    with Disk(tmp_path / "data") as disk:
        with Server(disk.folder) as server, server.client() as client, ThreadPoolExecutor(1) as pool:
            client.ingest(ranked("visitor", ["unseen"]))  # so that a recall has a retrieval to count
            with disk.full() as affect:
                affect(server.process)
                send_until_refused(client)
                assert "unseen" in ids(client.recall("visitor"))
            sending, before = pool.submit(send_until_refused, client), len(accepted)
            eventually(lambda: len(accepted) > before + 20)
            server.process.kill()
            sending.result()
        with fyke.Engine(disk.folder) as engine:
            engine.intake.tidy()
            assert all(len(history(engine, user)) == 10 for user in accepted)
            logged = Log(disk.folder).scan().filter(type="click").collect().height
            assert engine.recaller.replica.catch_up().trends.totals[-1] == logged
            assert logged in (10 * len(accepted), 10 * len(accepted) + 10)  # the last may have gone unanswered


@pytest.mark.parametrize("rows", [1, 100, 100_000])
def test_a_log_file_on_a_full_disk_raises_the_systems_error(rows):
    with pytest.raises(OSError, match="No space left"):
        write_parquet(pl.select(ts=pl.int_range(rows)), Path("/dev/full"))


def test_a_request_outwaits_a_gap_in_the_feed(tmp_path):
    with Server(tmp_path, env={"FYKE_SERVE__STORE_SECONDS": "60"}) as server, fyke.Engine(tmp_path) as engine:
        with engine.store.transaction():  # so that the server sees none of it before the feed is trimmed
            for name in "abc":
                engine.ingest(item(name))
                compact_feed(engine.store, engine.settings, force=True)
        assert sorted(ids(server.client().recall("u"))) == ["a", "b", "c"]
        assert "being loaded again" in server.log()
