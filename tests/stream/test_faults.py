"""Failures that need a setting or a start of their own. The harness in `tests/faults` has the rest."""

import json
import sys

import msgpack
import pytest

import fyke
from fyke_core.events import MAX_BODY_BYTES
from fyke_stream import monitor
from fyke_stream.kafka.brokers import brokers_of
from tests.cluster import PATIENCE, Cluster, eventually
from tests.conftest import running
from tests.processes import cap_memory
from tests.scene import click
from tests.services import Redis
from tests.serving.server import ids


def test_an_unforeseen_error_ends_the_worker_and_commits_nothing(cluster):
    # A decoder hook is the user's way into the process. This one breaks the applier when it is called.
    (cluster.folder / "saboteur.py").write_text(
        "from fyke_stream.apply import Applier\ndef decode(value):\n    Applier.apply = None\n"
    )
    cluster.configure('[stream.topics.NAME-theirs]\ndecoder = "saboteur:decode"')
    worker = cluster.start_worker()
    cluster.plain_producer().send(f"{cluster.name}-theirs", b"anything").get()
    assert worker.wait(PATIENCE) == 1
    assert "TypeError" in worker.output()
    assert monitor.consumer_lag(cluster.settings)[f"{cluster.name}.state"] == 1


def test_a_server_that_starts_after_a_loss_waits_for_a_restore_from_the_log(tmp_path, kafka_address):
    with running(Redis()) as redis, Cluster(tmp_path, kafka_address, redis.url) as cluster:
        worker = cluster.start_worker()
        cluster.send([click("u", "seen"), click("v", "new")])
        cluster.drain()
        worker.terminate()
        worker.wait()
        with brokers_of(cluster.settings) as brokers:
            brokers._admin.delete_records(brokers.extent([cluster.topic])[1])
        cluster.engine.store.call("FLUSHALL")
        server = cluster.start_server()
        with pytest.raises(fyke.Unavailable, match="Redis lacks events"):
            server.client().recall("u")
        cluster.start_worker()
        eventually(lambda: "available again" in server.log())
        assert ids(server.client().recall("u")) == ["new"]


def test_a_redis_that_evicts_is_refused(tmp_path, kafka_address):
    evicting = Redis("--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru")
    with running(evicting), Cluster(tmp_path, kafka_address, evicting.url) as cluster:
        status, output = cluster.run("stream")
    assert (status, output.count("\n")) == (1, 1)
    assert "noeviction" in output


@pytest.mark.skipif(sys.platform != "linux", reason="NOT TESTED: capping memory needs Linux")
def test_records_past_the_limits_are_set_aside_under_a_memory_cap(cluster):
    worker = cluster.start_worker()
    cluster.send(click("u", "first"))
    cluster.drain()
    cap_memory(worker.pid, 1 << 30)
    exposure = {"type": "exposure", "user": "v", "items": [1] * 10_000}
    records = {
        "over the limit": b"[" + b"7," * MAX_BODY_BYTES + b"7]",
        "nested too deeply": b'{"x":' + b"[" * (MAX_BODY_BYTES - 9),
        "Expected `object`": msgpack.packb([7] * 10_000_000),
        "100000 of its events": msgpack.packb([7] * 100_000),
        "IDs in all": msgpack.packb([exposure] * 1600),
        "length <= 10000": msgpack.packb(exposure | {"items": [1] * 10_001}),
    }
    producer = cluster.plain_producer(compression_type="gzip", max_request_size=64 << 20)
    for record in [*records.values(), json.dumps(click("u", "last")).encode()]:
        producer.send(cluster.topic, record, partition=0).get()
    eventually(lambda: worker.poll() is not None or cluster.history("u") == ["first", "last"])
    assert worker.poll() is None
    cluster.drain()
    count, letters = monitor.dead_letters(cluster.settings, 10)
    assert count == len(records)
    for cause, letter in zip(records, reversed(letters), strict=True):
        assert cause in letter.reason
