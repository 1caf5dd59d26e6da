"""A Faust consumer that hands its agent a whole fetch as one message.

Faust's own path costs about 70 µs a record, reads aborted transactions, and commits past a record whose agent raised.
This one keeps Faust's group membership, rebalancing and commit timer, and follows three rules:

1. One fetch is under way at a time.
2. Only the offsets that the agent reports as durable are committed.
3. After a rebalance, a fetch that the agent gave up, or a topic being made again, reading starts from the committed
   offsets. Those of a deleted topic don't count, though Kafka accepts them for its successor.
"""

import asyncio
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.errors import CommitFailedError, IllegalStateError
from faust.transport.drivers import aiokafka as faust_aiokafka
from faust.types import ConsumerMessage
from mode.utils.futures import notify

from fyke_core.errors import Unavailable
from fyke_stream.kafka.brokers import Identities, Offsets, connection, valid_offsets
from fyke_stream.kafka.sink import UNREAD, Fetch

SESSION_SECONDS = 8  # until a dead worker's partitions move
IDLE_MILLISECONDS = 400  # between empty fetches
TOP_UP_MILLISECONDS = 4


class _Thread(faust_aiokafka.AIOKafkaConsumerThread):
    """Owns the connection, so that heartbeats go on while the agent works."""

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        app: Any = self.app
        return AIOKafkaConsumer(
            **connection(app.settings),
            group_id=app.conf.id,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            session_timeout_ms=SESSION_SECONDS * 1000,
            heartbeat_interval_ms=500,
            rebalance_timeout_ms=30_000,
            metadata_max_age_ms=10_000,  # how soon new partitions are found
            fetch_min_bytes=app.sink.fetch_min_bytes,
            fetch_max_wait_ms=200,
            fetch_max_bytes=1 << 20,
        )

    async def rewind(self, identities: Identities) -> Offsets:
        """Go back to the committed offsets, and return them."""
        consumer = self._ensure_consumer()
        partitions = consumer.assignment()
        commits = await consumer._coordinator.fetch_committed_offsets(partitions)  # `committed` drops the metadata
        committed = valid_offsets(commits, identities)
        for partition in partitions:
            if partition in committed:
                consumer.seek(partition, committed[partition])
            else:
                await consumer.seek_to_beginning(partition)
        return {partition: committed.get(partition, UNREAD) for partition in partitions}

    async def commit_under(self, identities: Identities, offsets: Offsets) -> bool:
        consumer = self._ensure_consumer()
        held = consumer.assignment()
        entries = {key: (offsets[key], identities[key.topic]) for key in held if key in offsets}
        try:
            await consumer.commit(entries)
        except CommitFailedError, IllegalStateError:  # the partitions have moved, and will be read again
            return False
        return True

    async def fetch(self, starts: Offsets, identities: Identities) -> Fetch:
        consumer = self._ensure_consumer()
        # What aiokafka read ahead is as old as the last batch. Newer records would otherwise wait out this one too.
        ahead = await consumer.getmany(timeout_ms=0)
        newer = await consumer.getmany(timeout_ms=TOP_UP_MILLISECONDS if ahead else IDLE_MILLISECONDS)
        records = [record for some in (*ahead.values(), *newer.values()) for record in some]
        # Positions also move past aborted records and transaction markers.
        ends = {partition: await consumer.position(partition) for partition in starts}
        lag = sum(max((consumer.last_stable_offset(partition) or 0) - end, 0) for partition, end in ends.items())
        return Fetch(records, starts, ends, identities, lag)


class FetchConsumer(faust_aiokafka.Consumer):
    """For an app with `settings`, a `sink`, and `identities` that something else keeps current."""

    _thread: _Thread

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._durable: Offsets = {}
        self._identities: Identities = {}  # as of the last rewind
        self._acknowledged = asyncio.Event()

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def _drain_messages(self, fetcher: Any) -> None:
        while not fetcher.should_stop:
            await self.can_resume_flow.wait()
            with suppress(IllegalStateError, AssertionError):  # how aiokafka says that a partition was just revoked
                await self._deliver_until_interrupted()

    async def _deliver_until_interrupted(self) -> None:
        app: Any = self.app
        app.sink.forget_offsets()
        generation, self._durable, self._identities = app.consumer_generation_id, {}, dict(app.identities)
        starts = await self._thread.call_thread(self._thread.rewind, self._identities)
        while self._identities == app.identities:
            fetch = await self._thread.call_thread(self._thread.fetch, starts, self._identities)
            if not self.flow_active or generation != app.consumer_generation_id:
                return
            if starts:  # else there are more workers than partitions
                self._acknowledged.clear()
                await self.callback(_message_of(fetch, generation))
                await self._acknowledged.wait()
                if fetch.durable is None:
                    return
                starts = fetch.ends

    def stop_flow(self) -> None:
        super().stop_flow()
        self._acknowledged.set()  # Faust drops a message that the agent hasn't begun

    def ack(self, message: Any) -> bool:
        self._durable |= message.value.durable or {}
        message.acked = True
        self._unacked_messages.discard(message)
        notify(self._waiting_for_ack)
        self._acknowledged.set()
        return True

    async def force_commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        offsets, self._durable = self._durable, {}
        return bool(offsets) and await self._thread.call_thread(self._thread.commit_under, self._identities, offsets)

    async def commit_and_end_transactions(self) -> None:
        """Faust's last call before giving up its partitions."""
        app: Any = self.app
        with suppress(Unavailable):  # their next owner reads the records again
            self._durable |= await app.sink.settle()
        await self.maybe_wait_for_commit_to_finish()
        await self.commit()

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Faust's check for stalls counts single records, which never pass here."""


def _message_of(fetch: Fetch, generation: int) -> ConsumerMessage:
    """Addressed to any of the fetch's partitions: all lead to the one agent."""
    tp: Any = next(iter(fetch.starts))
    value: Any = fetch
    return ConsumerMessage(tp.topic, tp.partition, 0, 0, 0, None, None, value, None, 0, 0, tp, generation_id=generation)
