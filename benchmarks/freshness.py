"""From publishing an event to a changed recall over HTTP: `python -m benchmarks.freshness`.

Background traffic runs at half of the worker's peak rate, which is measured first. Probes are published on a fixed
schedule and timed from when they were due, until the answer that first shows them has arrived.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import uvloop
from aiokafka import AIOKafkaProducer
from rich.console import Console
from rich.table import Table

import fyke
from benchmarks.ingest import fyke_rate
from benchmarks.kafka_rig import Events, Records, Rig, records_of, rig, send

SECONDS = 16  # long enough for the worker to write a file of the log meanwhile
PROBES, TICK, POLL = 600, 0.01, 0.005
TARGETS = {"own click": 100, "another user's co-click": 1000, "new item": 1000}  # milliseconds at p99


class Probe(NamedTuple):
    kind: str
    events: Events
    request: dict[str, Any]
    has_changed: Callable[[list[str]], bool]


def probes_for(rig: Rig, client: fyke.Client, label: str) -> list[Probe]:
    """Two thirds are own clicks. None shares a user with the background traffic."""
    trending = [item.id for item in client.recall(k=100, channels=["trending"]).items]
    seeds = cycle([item for item in trending if len(client.recall(history=[item], channels=["itemcf"]).items) > 1])
    users = [f"{label}-{number}" for number in range(PROBES)]
    rig.cluster.send([{"type": "click", "user": user, "item": next(seeds)} for user in users])
    rig.cluster.drain()
    probes = []
    for number, user in enumerate(users):
        if number % 6 == 0:
            events = [{"type": "click", "user": user, "item": f"{user}-{step}"} for step in ("first", "then")]
            request = {"history": [f"{user}-first"], "channels": ["covisit"], "k": 10}
            probes.append(Probe("another user's co-click", events, request, lambda ids, u=user: f"{u}-then" in ids))
        elif number % 6 == 3:
            events = [{"type": "item", "item": user, "author": user}]
            probes.append(Probe("new item", events, {"filter": {"author": user}, "k": 10}, bool))
        else:
            request = {"user": user, "channels": ["itemcf"], "k": 10}
            top = client.recall(**request).items[0].id
            events = [{"type": "click", "user": user, "item": top}]
            probes.append(Probe("own click", events, request, lambda ids, top=top: bool(ids) and top not in ids))
    for probe in probes:
        assert not probe.has_changed([item.id for item in client.recall(**probe.request).items])
    return probes


async def measure(rig: Rig, url: str, records: Records, probes: list[Probe]) -> dict[str, list[float]]:
    cluster, waiting, delays = rig.cluster, [], defaultdict(list)

    async def background() -> None:
        sent = 0
        while sent < len(records):
            await asyncio.sleep(TICK)
            due = int(len(records) * (time.monotonic() - start) / SECONDS)
            await send(producer, cluster.topic, records[sent:due])
            sent = due
        assert time.monotonic() - start < 1.05 * SECONDS, "the traffic fell behind its schedule"

    async def publish() -> None:
        for number, probe in enumerate(probes):
            due = start + SECONDS * number / len(probes)
            await asyncio.sleep(due - time.monotonic())
            cluster.producer.send(probe.events)
            waiting.append((due, probe))

    async def poll() -> None:
        while sum(map(len, delays.values())) < len(probes):
            assert time.monotonic() - start < SECONDS + 60, "a probe never showed"
            await asyncio.sleep(POLL)
            if asked := waiting[:100]:
                results = await client.recall_batch([probe.request for _, probe in asked])
                for (due, probe), result in zip(asked, results, strict=True):
                    if probe.has_changed([item.id for item in result.items]):
                        delays[probe.kind].append(1000 * (time.monotonic() - due))
                        waiting.remove((due, probe))

    producer = AIOKafkaProducer(bootstrap_servers=cluster.settings.kafka, max_batch_size=1 << 18)
    async with producer, fyke.AsyncClient(url, timeout=30) as client:
        await producer.partitions_for(cluster.topic)
        start = time.monotonic()
        await asyncio.gather(background(), publish(), poll())
    return delays


def main() -> None:
    table = Table("Records", "Events/s", "Probe", "Count", "p50", "p99", "Target", title="Milliseconds to recall")
    with rig() as bench:
        worker = bench.cluster.start_worker()
        sizes = {"1 event": 80_000, "100 events": 300_000}
        peaks = {name: fyke_rate(bench, worker, bench.pages(size), name != "1 event") for name, size in sizes.items()}
        server = bench.cluster.start_server()
        with server.client() as client:
            for number, (name, peak) in enumerate(peaks.items()):
                records = records_of(bench.pages(int(SECONDS * peak / 2)), name != "1 event")
                probes = probes_for(bench, client, f"probe{number}")
                delays = uvloop.run(measure(bench, server.url, records, probes))
                for kind, target in TARGETS.items():
                    figures = (f"{value:.0f}" for value in np.percentile(delays[kind], (50, 99)))
                    table.add_row(name, f"{peak / 2:,.0f}", kind, str(len(delays[kind])), *figures, str(target))
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
