"""Reads a fixed range of records, outside any consumer group."""

import asyncio
from collections.abc import AsyncGenerator, Iterator

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from fyke_core.settings import Settings
from fyke_stream.kafka.brokers import PATIENCE, Offsets, connection, unavailable


def read_range(settings: Settings, starts: Offsets, ends: Offsets) -> Iterator[list[ConsumerRecord]]:
    """The records from `starts` up to `ends`, a fetch at a time. Not for a thread that runs an event loop."""
    fetches = _fetches(settings, {key: start for key, start in starts.items() if start < ends[key]}, ends)

    async def following() -> list[ConsumerRecord] | None:
        async with asyncio.timeout(2 * PATIENCE):
            return await anext(fetches, None)

    with asyncio.Runner() as runner:
        try:
            while (records := runner.run(following())) is not None:
                yield records
        except (KafkaError, TimeoutError) as error:
            raise unavailable(settings, str(error) or "it doesn't answer") from None
        finally:
            runner.run(fetches.aclose())


async def _fetches(settings: Settings, starts: Offsets, ends: Offsets) -> AsyncGenerator[list[ConsumerRecord]]:
    # aiokafka, as in the worker, so that both read the same kinds of compression.
    unfinished = [TopicPartition(*partition) for partition in starts]
    if not unfinished:
        return
    consumer = AIOKafkaConsumer(
        **connection(settings), isolation_level="read_committed", auto_offset_reset="earliest", fetch_max_wait_ms=100
    )
    try:
        await consumer.start()
        consumer.assign(unfinished)
        for partition in unfinished:
            consumer.seek(partition, starts[partition])
        positions = dict(starts)
        while unfinished:
            fetched = await consumer.getmany(*unfinished, timeout_ms=200)
            before, positions = positions, {partition: await consumer.position(partition) for partition in unfinished}
            if any(position != before[partition] for partition, position in positions.items()):
                yield [record for key, records in fetched.items() for record in records if record.offset < ends[key]]
            consumer.pause(*[partition for partition in unfinished if positions[partition] >= ends[partition]])
            unfinished = [partition for partition in unfinished if positions[partition] < ends[partition]]
    finally:
        await consumer.stop()
