"""The sink that writes events to the Parquet log."""

import asyncio
import time

import polars as pl

from fyke_core.errors import Unavailable
from fyke_core.log import Log, to_frame
from fyke_stream.kafka import metrics
from fyke_stream.kafka.brokers import Offsets
from fyke_stream.kafka.decoding import Decoder
from fyke_stream.kafka.sink import Fetch

# A file is written when the first of these is reached.
FILE_BYTES = 64 << 20  # in memory
FILE_SECONDS = 15
IDLE_SECONDS = 0.7


class Archiver:
    """A fetch may be committed once its file is durable. Bad events are the state's sink's to report."""

    fetch_min_bytes = 64 << 10

    def __init__(self, log: Log, decoder: Decoder) -> None:
        self._log, self._decoder = log, decoder
        self._frames: list[pl.DataFrame] = []
        self._offsets: Offsets = {}
        self._bytes = self._first_taken = self._last_taken = 0.0

    async def take(self, fetch: Fetch) -> Offsets:
        now = time.monotonic()
        is_idle = not fetch.records and now - self._last_taken > IDLE_SECONDS
        is_due = is_idle or self._bytes > FILE_BYTES or now - self._first_taken > FILE_SECONDS
        durable = await self.settle() if is_due else {}  # first, so that a retry doesn't add the fetch twice
        if fetch.records:
            if not self._frames:
                self._first_taken = now
            self._frames.append(to_frame(self._decoder.decode(fetch.records)[0]))
            self._bytes += self._frames[-1].estimated_size()
            self._last_taken = now
        self._offsets |= fetch.advanced()
        return durable

    def forget_offsets(self) -> None:
        self._offsets = {}

    async def settle(self) -> Offsets:
        if self._frames:
            rows = pl.concat(self._frames)
            try:
                await asyncio.to_thread(self._log.append, rows)
            except OSError as error:
                raise Unavailable(f"the log in {self._log.storage.address} can't be written: {error}") from None
            metrics.ARCHIVED.inc(len(rows))
        durable, self._offsets, self._frames, self._bytes = self._offsets, {}, [], 0
        return durable
