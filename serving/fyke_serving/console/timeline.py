"""The host's last few minutes, second by second, for the console's charts."""

import asyncio
import time
from collections import deque

import msgspec

from fyke_serving.service.metrics import BOUNDS, Metrics, Samples, buckets

SECONDS = 180
SETTLE_SECONDS = 0.2  # for the other workers to publish, all having woken on the same whole second


class Point(msgspec.Struct):
    """Rates are per second; times are in seconds, and None where nothing happened."""

    time: float
    recalls: float
    failures: float
    ingested: float
    p50: float | None
    p99: float | None
    delay: float | None


class Timeline:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self.points: deque[Point] = deque(maxlen=SECONDS)

    async def keep_recording(self) -> None:
        """This is also what publishes a worker's numbers while nobody asks it for them."""
        earlier, then = None, 0.0
        while True:
            await asyncio.sleep(1 - time.time() % 1)
            self._metrics.publish()
            await asyncio.sleep(SETTLE_SECONDS)
            samples, now = self._metrics.merged(), time.monotonic()
            if earlier:
                self.points.append(_point(earlier, samples, now - then))
            earlier, then = samples, now


def _point(earlier: Samples, later: Samples, seconds: float) -> Point:
    def rate(name: str, statuses: str = "") -> float:
        gains = (
            value - earlier[name].get(labels, 0)
            for labels, value in later[name].items()
            if not statuses or labels[-1].startswith(statuses)
        )
        return max(sum(gains), 0) / seconds

    counts = [now - before for now, before in zip(buckets(later, "recall"), buckets(earlier, "recall"), strict=True)]
    ingested = rate("activity_applied_total")
    return Point(
        time=time.time(),
        recalls=rate("answers_total"),
        failures=rate("requests_total", statuses="5"),
        ingested=ingested,
        p50=quantile(counts, 0.5),
        p99=quantile(counts, 0.99),
        delay=later["event_delay_seconds"][()] if ingested else None,
    )


def quantile(counts: list[float], share: float) -> float | None:
    """Interpolated within its bucket, as Prometheus does."""
    wanted, lower = share * sum(counts), 0.0
    for count, upper in zip(counts, BOUNDS, strict=True):
        if 0 < wanted <= count:
            return lower if upper == BOUNDS[-1] else lower + (upper - lower) * wanted / count
        wanted, lower = wanted - count, upper
    return None
