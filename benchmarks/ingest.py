"""Kafka ingest beside plain Faust agents: `python -m benchmarks.ingest`.

Each side clears a backlog, and is charged the processor time of its own process and of Redis. Fyke's clock stops
when the events are in Redis and in the log, with a gradient step taken for each click, and both groups have committed.
"""

import asyncio
import random
import re
from collections import defaultdict

from aiokafka import AIOKafkaProducer
from rich.console import Console
from rich.table import Table

from benchmarks.kafka_rig import Events, Records, Rig, records_of, rig, send
from fyke_core.ids import key_of, user_digest
from fyke_core.live.replica import MIN_BACKLOG_BYTES
from fyke_core.log import Log
from fyke_core.state import bloom
from fyke_core.state.record import Record, words_of
from fyke_stream.kafka.brokers import brokers_of
from tests.cluster import PATIENCE, eventually

CHECKED_USERS = 300


async def _backlog(rig: Rig, topic: str, records: Records, worker=None) -> float:
    """Send in one transaction, which Fyke sees all at once. Returns the worker's processor time until then."""
    kafka = rig.cluster.settings.kafka
    producer = AIOKafkaProducer(bootstrap_servers=kafka, transactional_id=topic, max_batch_size=1 << 18)
    async with producer, producer.transaction():
        await send(producer, topic, records)
        await producer.flush()
        return rig.cpu_seconds(worker) if worker else 0


def peer_rate(rig: Rig, kind: str, events: Events) -> float:
    cluster, topic = rig.cluster, f"peer-{len(rig.cluster.processes)}"
    with brokers_of(cluster.settings) as brokers:
        brokers.create_missing([topic])
    asyncio.run(_backlog(rig, topic, records_of(events, packed=False)))
    peer = cluster.start(
        "-m", "benchmarks.faust_peers", kind, cluster.settings.kafka, rig.redis.url, topic, str(len(events))
    )
    peer.wait(PATIENCE)
    if kind == "textbook":
        clicked = cluster.engine.store.call("LINDEX", f"last:{events[-1]['user']}", 0)
        assert clicked == events[-1]["item"].encode(), "the textbook agent lost a click"
    return len(events) / float(re.search(r"seconds: (\S+)", peer.output())[1])


def fyke_rate(rig: Rig, worker, events: Events, packed: bool) -> float:
    cluster = rig.cluster
    log = Log(cluster.settings.data)
    rows = log.rows()
    start = asyncio.run(_backlog(rig, cluster.topic, records_of(events, packed), worker))
    files = len(log.files())
    eventually(lambda: len(log.files()) > files)
    cluster.drain()
    store = cluster.engine.store
    eventually(lambda: store.backlog()[0] <= max(MIN_BACKLOG_BYTES, store.backlog()[1]))  # no compaction is owed
    seconds = rig.cpu_seconds(worker) - start
    assert log.rows() == rows + len(events), "the log lacks events"
    _check(rig, events)
    return len(events) / seconds


def _check(rig: Rig, events: Events) -> None:
    by_user, engine = defaultdict(list), rig.cluster.engine
    for event in events:
        by_user[event["user"]].append(event)
    for user in random.sample(sorted(by_user), CHECKED_USERS):
        record = Record(words_of(engine.store.read([user_digest(user)]).records[0]))
        assert record.keys[-1] == key_of(by_user[user][-1]["item"]), "a click is missing"
        shown = [key_of(event["item"]) for event in by_user[user] if event["type"] == "exposure"]
        assert all(bloom.contains(record.exposures, key, 0) for key in shown), "an exposure is missing"
    assert sum(engine.user(user).has_embedding for user in list(by_user)[:100]) > 50, "nothing was learned"


def main() -> None:
    table = Table("Traffic", "Records", "Fyke", "Peer", "Its rate", "Ratio", "Target", title="Events a CPU second")
    with rig() as bench:
        no_op = peer_rate(bench, "no-op", bench.pages(50_000))
        traffics = {"95% exposures": (bench.pages, 100_000, 500_000), "clicks only": (bench.clicks, 50_000, 100_000)}
        textbook = {name: peer_rate(bench, "textbook", make(12_000)) for name, (make, *_) in traffics.items()}
        worker = bench.cluster.start_worker()
        for name, (make, singles, packed) in traffics.items():
            single_rate = fyke_rate(bench, worker, make(singles), packed=False)
            packed_rate = fyke_rate(bench, worker, make(packed), packed=True)
            for records, rate, peer, peers_rate, target in (
                ("1 event", single_rate, "no-op agent", no_op, 0.7),
                ("1 event", single_rate, "textbook agent", textbook[name], 2),
                ("100 events", packed_rate, "textbook agent", textbook[name], 30 if make == bench.pages else 15),
            ):
                figures = (f"{rate:,.0f}", peer, f"{peers_rate:,.0f}", f"{rate / peers_rate:.1f}x", f"{target}x")
                table.add_row(name, records, *figures)
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
