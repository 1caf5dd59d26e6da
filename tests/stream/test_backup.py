import shutil
import subprocess
import sys

import pytest

import fyke
from fyke_core.errors import Damaged
from fyke_core.log import Log
from fyke_stream.backup import back_up, restore
from fyke_stream.kafka.brokers import brokers_of
from tests.faults.outcome import differences, outcome_of
from tests.scene import click


def test_an_embedded_site_comes_back_from_its_backup(feed, clean, tmp_path):
    def run(*arguments):
        subprocess.run([sys.executable, "-m", "fyke", *arguments], cwd=tmp_path, check=True)

    with fyke.Engine(tmp_path / "data") as engine:
        engine.ingest(feed.events[:2000])
        engine.compact()
        engine.ingest(feed.events[2000:])  # these are only in the journal
        run("backup", "saved")
    shutil.rmtree(tmp_path / "data")
    run("restore", "saved")
    with fyke.Engine(tmp_path / "data") as engine:
        assert differences(outcome_of(engine, feed), clean) == []
        engine.ingest(feed.events)  # what was deleted stays so
        engine.intake.tidy()
        assert differences(outcome_of(engine, feed), clean) == []


def test_a_cluster_comes_back_from_its_backup_and_what_kafka_got_since(cluster, feed, clean, tmp_path):
    saved, worker = str(tmp_path / "saved"), cluster.start_worker()
    cluster.send(feed.events[:2000])
    cluster.drain()
    back_up(cluster.settings, saved)
    with brokers_of(cluster.settings) as brokers:  # as its retention would
        brokers._admin.delete_records(brokers.extent([cluster.topic])[1])
    cluster.send(feed.events[2000:])
    cluster.drain()
    with pytest.raises(fyke.BadInput, match="stop all stream workers"):
        restore(cluster.settings, saved)
    worker.terminate()
    worker.wait()
    shutil.rmtree(cluster.settings.data)
    store = cluster.engine.store
    store.call("UNLINK", *store.call("KEYS", f"{cluster.name}:*"))

    restore(cluster.settings, saved)
    assert [line.partition(":")[0] for line in differences(outcome_of(cluster.engine, feed), clean)] == ["log"]
    worker = cluster.start_worker()
    cluster.drain()
    assert differences(outcome_of(cluster.engine, feed), clean) == []
    assert "restoring" not in worker.output()


def test_a_copy_is_whole_though_a_compaction_replaces_its_files_meanwhile(tmp_path):
    with fyke.Engine(tmp_path / "data") as engine:
        for number in range(3):
            engine.ingest(click("u", number))
            engine.intake.tidy()
    log, copy = Log(tmp_path / "data"), Log(tmp_path / "copy")
    put = copy.storage.put
    copy.storage.put = lambda *arguments: (put(*arguments), log.compact())
    log.copy_to(copy)
    assert sorted(copy.scan().collect()["item"]) == ["0", "1", "2"]


def test_mistakes_are_refused(tmp_path):
    saved = str(tmp_path / "saved")
    with fyke.Engine(tmp_path / "data") as engine:
        with pytest.raises(fyke.BadInput, match="no log"):
            back_up(engine.settings, saved)
        with pytest.raises(fyke.BadInput, match="not a finished backup"):
            restore(engine.settings, saved)
        engine.ingest(click("u", "a"))
        assert back_up(engine.settings, saved) == 1
        for taken in (saved, engine.settings.data):
            with pytest.raises(fyke.BadInput, match="already"):
                back_up(engine.settings, taken)
        copy = next((tmp_path / "saved").rglob("*.parquet"))
        copy.write_bytes(b"PAR1")
        with pytest.raises(Damaged, match=f"{copy} is damaged"):
            restore(engine.settings, saved)
        copy.unlink()
        with pytest.raises(Damaged, match="lost or gained files"):
            restore(engine.settings, saved)
