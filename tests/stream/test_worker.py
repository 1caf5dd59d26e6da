"""One running worker, fed by all kinds of producers."""

import asyncio
import json
import random

import httpx
import msgpack
import pytest
from aiokafka import AIOKafkaProducer
from prometheus_client.parser import text_string_to_metric_families

import fyke
from fyke_core.ids import user_digest
from fyke_core.log import Log
from fyke_stream import monitor
from tests.cluster import Cluster, eventually
from tests.scene import click
from tests.services import free_port
from tests.stream.feeds import mixed_feed, states

TOPICS = """
[stream.topics.NAME-shop]
fields = { type = "action", user = "visitor.id", item = "sku" }
types = { view = "click" }

[stream.topics.NAME-old]
start = "latest"
"""


@pytest.fixture(scope="module")
def live(tmp_path_factory, kafka_address, redis_url):
    with Cluster(tmp_path_factory.mktemp("live"), kafka_address, redis_url, TOPICS) as cluster:
        cluster.plain = cluster.plain_producer()
        cluster.plain.send(f"{cluster.name}-old", encoded(click("late", "before the start"))).get()
        cluster.metrics_port = free_port()
        cluster.start_worker("--metrics-port", str(cluster.metrics_port))
        yield cluster


def encoded(value):
    return json.dumps(value).encode()


def logged(cluster, user):
    return Log(cluster.settings.data).scan().filter(user=user).sort("ts").collect()


def settle(cluster):
    cluster.plain.flush()
    cluster.drain()


def test_unkeyed_mis_keyed_shuffled_and_repeated_events_leave_the_state_of_a_clean_feed(live, tmp_path):
    events, chance = mixed_feed(2000, users=20), random.Random(1)
    messy = chance.sample(events * 2, 2 * len(events))
    for event in messy[:2000]:
        live.plain.send(live.topic, encoded(event), key=chance.choice([None, chance.randbytes(2)]))
    for start in range(2000, 4000, 100):
        live.plain.send(live.topic, msgpack.packb(messy[start : start + 100]), key=b"someone else")
    settle(live)
    with fyke.Engine(tmp_path) as embedded:
        embedded.ingest(events)
        assert states(live.engine, events) == states(embedded, events)
    assert len(logged(live, "u0")) == sum(event["user"] == "u0" for event in events)


def test_events_without_times_keep_their_order_and_get_the_same_times_in_the_log(live):
    for item in range(150):
        live.plain.send(live.topic, encoded(click("hasty", item)), key=b"hasty")
    settle(live)
    history, rows = live.engine.user("hasty").history, logged(live, "hasty")
    assert [entry.item for entry in history] == rows["item"].to_list() == [str(item) for item in range(150)]
    assert [entry.ts for entry in history] == [time / 10**9 for time in rows["ts"]]


def test_bad_events_become_dead_letters_and_block_nothing(live):
    before, _ = monitor.dead_letters(live.settings, 1)
    packed = [click("patient", "a"), {"type": "click", "user": "patient"}, click("patient", "b")]
    values = [b"\xff not an event", encoded(packed), None, encoded(click("patient", "c"))]
    origins = [live.plain.send(live.topic, value, key=b"patient").get() for value in values]
    settle(live)
    assert live.history("patient") == logged(live, "patient")["item"].to_list() == ["a", "b", "c"]
    total, (second, first) = monitor.dead_letters(live.settings, 2)
    assert total == before + 2  # the tombstone is no error
    assert (first.topic, first.partition, first.offset) == (live.topic, origins[0].partition, origins[0].offset)
    assert first.body() == values[0]
    assert (second.position, json.loads(second.value)) == (1, packed[1])
    assert second.reason == "field `item`: a click event needs it"


def test_aborted_transactions_are_not_read_and_leave_no_lag(live):
    producer = live.plain_producer(transactional_id=live.name)
    producer.init_transactions()
    for item in ("aborted", "committed", "aborted too"):
        producer.begin_transaction()
        producer.send(live.topic, encoded(click("careful", item)), key=b"careful").get()
        (producer.commit_transaction if item == "committed" else producer.abort_transaction)()
    eventually(lambda: live.history("careful"))
    live.drain()
    assert live.history("careful") == logged(live, "careful")["item"].to_list() == ["committed"]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_records_are_read(live, codec):
    async def send():
        async with AIOKafkaProducer(bootstrap_servers=live.settings.kafka, compression_type=codec) as producer:
            await producer.send_and_wait(live.topic, encoded([click(codec, "a" * 99)] * 9))

    asyncio.run(send())
    assert eventually(lambda: live.history(codec)) == ["a" * 99]


def test_the_change_feed_is_compacted(live):
    before = live.engine.store.snapshot()
    live.send([{"type": "item", "item": f"long{number}", "vector": [0.5] * 4096} for number in range(250)])  # 9 MB
    eventually(lambda: live.engine.store.snapshot() != before)


def test_a_topic_can_start_from_its_end(live):
    live.plain.send(f"{live.name}-old", encoded(click("late", "after the start")))
    settle(live)
    assert live.history("late") == logged(live, "late")["item"].to_list() == ["after the start"]


def test_a_foreign_topic_is_mapped_and_its_dead_letters_can_be_replayed(live):
    for action, sku in (("view", "a"), ("buy", "b"), ("view", "c"), ("sneeze", "d")):
        live.plain.send(f"{live.name}-shop", encoded({"action": action, "visitor": {"id": 7}, "sku": sku}), key=b"7")
    settle(live)
    assert live.history("7") == ["a", "c"]
    assert "'buy' is not one of" in live.run("dead-letters", "list")[1]

    live.configure(TOPICS.replace('view = "click"', 'view = "click", buy = "purchase"'))
    assert "Replayed: 1." in live.run("dead-letters", "replay")[1]
    live.drain()
    assert live.history("7") == logged(live, "7")["item"].to_list() == ["a", "b", "c"]
    left = [json.loads(line)["value"] for line in live.run("dead-letters", "list", "--json")[1].splitlines()]
    assert [json.loads(value)["sku"] for value in left if "sku" in value] == ["d"]


def test_a_co_click_changes_another_users_recall(live):
    def recalled():
        return [item.id for item in live.engine.recall("follower", channels=["covisit"]).items]

    live.send(click("follower", "tent"))
    eventually(lambda: live.history("follower"))
    assert recalled() == []
    live.send([click("leader", "tent"), click("leader", "stove")])
    assert eventually(recalled) == ["stove"]


def test_a_new_item_is_recalled_until_it_is_hidden(live):
    def is_recalled():
        return "debut" in [item.id for item in live.engine.recall("reader", k=5, filter={"author": "new"}).items]

    assert not is_recalled()
    live.send({"type": "item", "item": "debut", "author": "new"})
    eventually(is_recalled)
    live.send({"type": "item", "item": "debut", "hidden": True})
    eventually(lambda: not is_recalled())


def test_metrics_count_what_was_done(live):
    url = f"http://127.0.0.1:{live.metrics_port}/metrics"

    def counts():
        families = text_string_to_metric_families(httpx.get(url, trust_env=False).text)
        values = {sample.name: sample.value for family in families for sample in family.samples}
        return [values[f"fyke_stream_{name}_total"] for name in ("events", "archived_events", "dead_letters")]

    settle(live)
    before = counts()
    live.plain.send(live.topic, encoded([click("counted", 1), click("counted", 2), {}]))
    settle(live)
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [2, 2, 1]


def test_a_damaged_record_blocks_no_other_user_and_a_rebuild_mends_it(live):
    live.send(click("damaged", "a"))
    live.drain()
    live.engine.store.call("APPEND", f"{live.name}:u:".encode() + user_digest("damaged"), "junk")
    live.plain.send(live.topic, encoded([click(user, "b") for user in ("left", "damaged", "right")]))
    settle(live)
    assert live.history("left") == live.history("right") == ["b"]
    assert "fyke rebuild" in monitor.dead_letters(live.settings, 1)[1][0].reason
    assert live.run("rebuild")[0] == 0
    assert (live.history("damaged"), live.history("left")) == (["a", "b"], ["b"])
