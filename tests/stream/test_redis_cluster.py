"""A whole installation on Redis Cluster, whose nodes fail."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import fyke
from fyke_core.stores import open_redis
from tests.cluster import Cluster, eventually
from tests.conftest import running
from tests.scene import click
from tests.services import RedisCluster
from tests.stream.feeds import counted_clicks, mixed_feed


def assert_each_click_is_held_and_counted_once(cluster, events):
    clicked = {event["user"]: set() for event in events}
    for event in events:
        if event["type"] == "click":
            clicked[event["user"]].add(event["item"])
    assert {user: set(cluster.history(user)) for user in clicked} == clicked
    assert counted_clicks(cluster.engine.store) == sum(map(len, clicked.values()))


def test_a_failover_under_traffic_loses_and_doubles_nothing(tmp_path, kafka_address):
    events, sent, is_over = mixed_feed(12_000, users=300), [], threading.Event()
    with (
        running(RedisCluster(replicas=1, failover_seconds=2)) as servers,
        Cluster(tmp_path, kafka_address, servers.url) as cluster,
        ThreadPoolExecutor(2) as pool,
    ):
        worker, client = cluster.start_worker(), cluster.start_server().client()
        cluster.send([click("reader", f"i{item}") for item in range(0, 5000, 30)])
        seen = set(eventually(lambda: cluster.history("reader")))
        events.extend(click("reader", item) for item in seen)
        answers = []

        def feed():
            for start in range(0, 12_000, 10):
                cluster.send(events[start : start + 10])
                sent.append(start)
                is_over.wait(0.02)

        def recall():
            while not is_over.wait(0.02):
                with suppress(fyke.Unavailable):
                    answers.append({item.id for item in client.recall("reader", 200).items})

        traffic = [pool.submit(feed), pool.submit(recall)]
        try:
            eventually(lambda: len(sent) > 100)
            feeds_home = cluster.engine.store.homes[0]
            primary = servers.primary_of(feeds_home)  # it holds a third of the users too
            primary.kill()
            eventually(lambda: servers.primary_of(feeds_home) is not primary)
            mark = len(answers)
            eventually(lambda: len(answers) > mark + 10)
        finally:
            is_over.set()
        assert [part.result() for part in traffic] == [None, None]
        cluster.drain()
        with suppress(fyke.Unavailable):  # it still knows the dead node as a primary
            cluster.engine.store.read([])
        assert_each_click_is_held_and_counted_once(cluster, events)
        assert answers[-1] and not seen & set().union(*answers)
        assert "trying again" in worker.output() and "has lost" not in worker.output()

        # A write that a replica hasn't confirmed is not acknowledged.
        store = open_redis(servers.url, "unconfirmed", timeout=1)
        replica = next(n for n in servers.nodes if n is not primary and servers.call(n, "ROLE")[0] == b"slave")
        with replica.paused(), pytest.raises(fyke.Unavailable, match="didn't confirm"):
            store.commit([bytes([shard]) * 16 for shard in range(64)], [b"\1" + bytes(7)] * 64, b"change")
        assert store.changes(b"0:", 1) == []


def test_what_one_node_loses_is_restored_and_the_commands_work(tmp_path, kafka_address):
    events = mixed_feed(3000, users=100)
    with running(RedisCluster()) as servers, Cluster(tmp_path, kafka_address, servers.url) as cluster:
        (tmp_path / "old.csv").write_text("user,item,ts\n" + "".join(f"old{n},i{n},1600000000\n" for n in range(50)))
        assert cluster.run("import", "old.csv")[0] == 0
        worker = cluster.start_worker()
        cluster.send(events)
        cluster.drain()
        events += [click(f"old{n}", f"i{n}") for n in range(50)]
        assert_each_click_is_held_and_counted_once(cluster, events)

        homes = cluster.engine.store.homes
        for count, home in enumerate([homes[-1], homes[0]], 1):  # users alone, then users and the feed
            servers.call(servers.primary_of(home), "FLUSHALL")
            eventually(lambda count=count: worker.output().count("restored what Redis had lost") >= count)
            assert_each_click_is_held_and_counted_once(cluster, events)

        worker.kill()
        assert cluster.run("rebuild")[0] == 0
        assert_each_click_is_held_and_counted_once(cluster, events)
        assert "Redis, at change" in cluster.run("status")[1]
