"""What the Kafka benchmarks share: real servers, a trained installation, and traffic to send it."""

import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgpack
from aiokafka import AIOKafkaProducer

from fyke.demo.world import World
from fyke_core.ids import key_of
from fyke_stream.kafka.brokers import brokers_of
from tests.cluster import Cluster
from tests.processes import cpu_seconds
from tests.services import Kafka, Redis

PARTITIONS, PAGE, PACK = 4, 19, 100
ITEMS, USERS, HISTORY = 20_000, 10_000, 200_000
QUICK_TRAINING = "[train]\nlearn_blend = false\n[channels.two_tower]\nepochs = 1\n"  # same shapes, so the same costs

Events = list[dict[str, Any]]
Records = list[tuple[int, bytes]]  # partition and value


class Rig(NamedTuple):
    cluster: Cluster
    redis: Redis
    world: World

    def clicks(self, count: int) -> Events:
        return _stamped(self.world.traffic(count, exposures=0, debuts=0))

    def pages(self, count: int) -> Events:
        """19 exposures of a user, each an event of its own, then a click."""
        items, events = self.world.item_ids.to_list(), []
        for click in self.world.traffic(count // (PAGE + 1), exposures=0, debuts=0):
            shown = [click["item"], *random.choices(items, k=PAGE - 1)]
            events += [*({"type": "exposure", "user": click["user"], "item": item} for item in shown), click]
        return _stamped(events)

    def cpu_seconds(self, process: Any) -> float:
        """Of a worker, its compactor and Redis together."""
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        return sum(map(cpu_seconds, (process.pid, *children, self.redis.process.pid)))


@contextmanager
def rig() -> Iterator[Rig]:
    """History in Redis and a bundle with ItemCF and the two-tower model, so that each click takes a gradient step."""
    random.seed(0)
    with (
        tempfile.TemporaryDirectory() as folder,
        Kafka() as kafka,
        Redis() as redis,
        Cluster(Path(folder), kafka.address, redis.url, QUICK_TRAINING, PARTITIONS) as cluster,
    ):
        world = World(ITEMS, USERS, end=time.time() - 3600)
        cluster.engine.load(world.rows(HISTORY))
        cluster.engine.train("itemcf,two_tower")
        with brokers_of(cluster.settings) as brokers:
            brokers.prepare()
        yield Rig(cluster, redis, world)


def _stamped(events: Events) -> Events:
    start = time.time_ns() - 1000 * len(events)
    for number, event in enumerate(events):
        event["ts"] = start + 1000 * number
    return events


def records_of(events: Events, packed: bool) -> Records:
    """One event a record, or 100."""
    records, packs = [], [[] for _ in range(PARTITIONS)]
    for event in events:
        partition = key_of(event["user"]) % PARTITIONS
        packs[partition].append(event)
        if not packed or len(packs[partition]) == PACK:
            records.append((partition, msgpack.packb(packs[partition] if packed else event)))
            packs[partition].clear()
    return records + [(partition, msgpack.packb(pack)) for partition, pack in enumerate(packs) if pack]


async def send(producer: AIOKafkaProducer, topic: str, records: Records) -> None:
    """Through aiokafka's batches, which cost so little that the sender leaves the cores to what is measured."""
    batches = {}
    for partition, value in records:
        while partition not in batches or not batches[partition].append(timestamp=None, key=None, value=value):
            if partition in batches:
                await producer.send_batch(batches[partition], topic, partition=partition)
            batches[partition] = producer.create_batch()
    for partition, batch in batches.items():
        await producer.send_batch(batch, topic, partition=partition)
