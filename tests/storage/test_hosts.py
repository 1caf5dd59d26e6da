"""A whole installation whose servers and commands share Kafka, Redis and a bucket, but no folder."""

import json
from contextlib import contextmanager

import httpx
import polars as pl
from typer.testing import CliRunner

from fyke.cli import app
from fyke_core.log import Log
from fyke_core.shelf import Shelf
from fyke_stream.kafka.brokers import brokers_of
from tests.cluster import Cluster, eventually
from tests.scene import click, ids

TRAINING = '[train]\nchannels = ["itemcf"]\nlearn_blend = false\nkeep = 2\n[serve]\nreload_seconds = 0.2\n'


@contextmanager
def down(service):
    service.kill()
    try:
        yield
    finally:
        service.start()


def test_every_command_works_without_a_shared_folder(bucket, seaweed, kafka_address, redis_url, tmp_path, monkeypatch):
    def on(host):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / host))
        return cluster

    def run(*arguments):
        on(arguments[0])
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def similar():
        result = client.recall(history=["i0"], channels=["itemcf"])
        return result.model, "streamed" in ids(result)

    lines = [f"u{user},i{(user + step) % 20},{1_700_000_000 + step}" for user in range(40) for step in range(4)]
    (tmp_path / "clicks.csv").write_text("\n".join(["user,item,timestamp", *lines]))
    monkeypatch.setenv("FYKE_DATA", bucket)
    monkeypatch.chdir(tmp_path)
    with Cluster(tmp_path, kafka_address, redis_url, TRAINING) as cluster:
        worker, server = on("stream").start_worker(), on("serve").start_server()
        client = cluster.enter_context(server.client())
        run("import", "clicks.csv")
        run("train")
        first = eventually(lambda: client.recall().model)
        assert similar() == (first, False)

        client.ingest([click(user, item) for user in ("ann", "bob", "erased") for item in ("i0", "streamed")])
        cluster.drain()
        second, third = (on("engine").engine.train().version for _ in range(2))
        assert (cluster.engine.recall().model, Shelf(bucket).versions()) == (third, [second, third])
        eventually(lambda: similar() == (third, True))
        run("models", "--rollback")
        eventually(lambda: similar() == (second, True))

        with down(seaweed):
            client.ingest([click("ann", "i7"), {"type": "delete_user", "user": "erased"}])
            eventually(lambda: "can't use s3://" in server.log() and "trying again" in worker.output())
            eventually(lambda: "i7" in cluster.history("ann"))
            assert similar() == (second, True)
            assert httpx.get(f"{server.url}/console/overview").json()["unready"] is None
            assert on("serve").start_server().client().recall().model == second
        cluster.drain()

        run("compact")
        log = Log(bucket)
        users = pl.concat(pl.read_parquet(log.storage.read(name)) for name in log.files())["user"]
        assert (len(users), "erased" in users) == (165, False)
        run("export", "user", "ann.jsonl", "--user", "ann")
        assert pl.read_ndjson(tmp_path / "ann.jsonl")["item"].to_list() == ["i0", "streamed", "i7"]
        findings = json.loads(run("status", "--json", "--url", server.url))
        assert [finding["level"] for finding in findings if second in finding["found"]] == ["ok", "ok"]

        before = {user: cluster.history(user) for user in ("u3", "ann", "erased")}
        with brokers_of(cluster.settings) as brokers:
            brokers._admin.delete_records(brokers.extent([cluster.topic])[1])
        assert "Rebuilt the state" in run("rebuild")
        assert {user: cluster.history(user) for user in before} == before
        assert list(map(len, before.values())) == [4, 3, 0]
        assert seaweed.secret not in server.log() + "".join(process.output() for process in cluster.processes)
    assert not (tmp_path / "data").exists() and not (tmp_path / "s3:").exists()
