"""Workers and servers fail mid-feed, and the outcome is that of a clean run."""

import threading
import time
from pathlib import Path

import pytest

import fyke
from fyke_core.log import Log
from fyke_stream import monitor
from fyke_stream.kafka.brokers import brokers_of
from tests.cluster import PATIENCE, Cluster, eventually
from tests.conftest import running
from tests.services import Kafka, Redis
from tests.stream.feeds import click, counted_clicks, mixed_feed, states


def assert_clean(cluster, events):
    with fyke.Engine(cluster.folder / "clean") as clean:
        clean.ingest(events)
        assert states(cluster.engine, events) == states(clean, events)
        assert counted_clicks(cluster.engine.store) == counted_clicks(clean.store)
    assert Log(cluster.settings.data).scan().collect().height == len(events)


def test_killing_a_worker_mid_feed_loses_and_doubles_nothing(cluster):
    events, sent, done = mixed_feed(12_000, users=100), [], threading.Event()

    def feed():
        for start in range(0, len(events), 10):
            cluster.send(events[start : start + 10])
            sent.append(start)
            done.wait(0.05)

    feeder = threading.Thread(target=feed)
    doomed = cluster.start_worker()
    feeder.start()
    try:
        cluster.start_worker()  # joins under load, and inherits the other's partitions
        mark = len(sent)
        eventually(lambda: len(sent) > mark + 30 or not feeder.is_alive())
        doomed.kill()
    finally:
        done.set()
        feeder.join()
    cluster.drain()
    assert_clean(cluster, events)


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


def test_what_redis_loses_is_restored(tmp_path, kafka_address):
    events = mixed_feed(3000, users=30)
    with running(Redis()) as redis, Cluster(tmp_path, kafka_address, redis.url) as cluster:
        worker = cluster.start_worker()

        def expect_restores(count):
            eventually(lambda: worker.output().count("restored what Redis had lost") == count)
            cluster.drain()
            cluster.engine.store.close()  # its connections were to the Redis before

        cluster.send(events[:1000])
        cluster.drain()
        cluster.engine.store.call("SAVE")
        cluster.send(events[1000:2000])
        cluster.drain()
        redis.kill()
        cluster.send(events[2000:])
        eventually(lambda: "trying again" in worker.output())
        assert monitor.consumer_lag(cluster.settings)[f"{cluster.name}.state"] > 0  # nothing is committed meanwhile
        redis.start()  # from the save
        expect_restores(1)
        assert_clean(cluster, events)

        # Empty, with the records gone from Kafka too.
        with brokers_of(cluster.settings) as brokers:
            brokers._admin.delete_records(brokers.extent([cluster.topic])[1])
        cluster.engine.store.call("FLUSHALL")
        expect_restores(2)
        assert_clean(cluster, events)


def test_kafka_can_stall_and_restart_and_the_log_can_be_unwritable(tmp_path, redis_url):
    events = mixed_feed(900, users=10)
    with running(Kafka()) as kafka, Cluster(tmp_path, kafka.address, redis_url) as cluster:
        obstacle = Path(cluster.settings.data, "log")
        obstacle.parent.mkdir()
        obstacle.touch()
        worker = cluster.start_worker()
        cluster.engine.ingest(events[:300])
        eventually(lambda: "can't be written" in worker.output() and cluster.history("u0"))
        assert monitor.consumer_lag(cluster.settings)[f"{cluster.name}.archive"] > 0
        obstacle.unlink()

        with kafka.paused(), pytest.raises(fyke.Unavailable, match="Kafka at"):
            cluster.engine.ingest(events[300:600])
        cluster.engine.ingest(events[300:600])
        kafka.restart()
        cluster.send(events[600:])
        eventually(lambda: Log(cluster.settings.data).scan().collect().height == 900 or time.sleep(0.5))
        cluster.drain()
        assert worker.poll() is None
        assert_clean(cluster, events)


def test_a_topic_can_be_deleted_and_made_again_with_more_partitions(cluster):
    cluster.start_worker()
    for item in range(5):
        cluster.send([click(user, f"old{item}") for user in range(20)])
    cluster.drain()
    with brokers_of(cluster.settings) as brokers:
        brokers._admin.delete_topics([cluster.topic])
        eventually(lambda: cluster.topic not in brokers._admin.list_topics())
    with fyke.Producer(cluster.settings.kafka, stream={"topic_prefix": cluster.name, "partitions": 6}) as producer:
        producer.send([click(user, "new") for user in range(20)])
    eventually(lambda: all(cluster.history(user)[5:] == ["new"] for user in range(20)))
    cluster.drain()
    assert Log(cluster.settings.data).scan().collect().height == 120
