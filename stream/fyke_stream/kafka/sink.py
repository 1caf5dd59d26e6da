"""What an agent is given, and what it does with it."""

from dataclasses import dataclass
from typing import Any, Protocol

from fyke_stream.kafka.brokers import Identities, Offsets

UNREAD = -1  # the offset of a partition that its group has never committed


@dataclass
class Fetch:
    """The records from `starts` up to `ends`, in all of a worker's partitions. When idle, there are none."""

    records: list[Any]
    starts: Offsets
    ends: Offsets
    identities: Identities  # of the topics that those offsets belong to
    lag: int  # records still in Kafka
    durable: Offsets | None = None  # what may be committed, once a sink has taken the fetch

    def advanced(self) -> Offsets:
        return {partition: end for partition, end in self.ends.items() if end != self.starts[partition]}


class Sink(Protocol):
    """`take` and `settle` return the offsets that have become safe to commit, and can be retried after Unavailable."""

    fetch_min_bytes: int  # that the brokers gather, for a moment, before they answer

    async def take(self, fetch: Fetch) -> Offsets: ...

    async def settle(self) -> Offsets:
        """Make all that was taken durable."""

    def forget_offsets(self) -> None:
        """Reading starts again, perhaps in another topic of the same name."""
