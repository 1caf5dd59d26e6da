"""Prometheus metrics. Each worker writes its numbers to a shared folder, so that any of them can report the host's."""

import fcntl
import os
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate
from operator import add
from pathlib import Path
from typing import NamedTuple

import msgspec
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from fyke_core.follower import Follower
from fyke_serving.model import Model
from fyke_serving.recaller import Recaller
from fyke_serving.service.service import Service

PREFIX = "fyke_"
BOUNDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, float("inf"))
GONE_SECONDS = 10  # a worker silent for this long keeps its counters in the totals, but not its gauges


class Kind(NamedTuple):
    help: str
    labels: tuple[str, ...] = ()
    merge: Callable[[float, float], float] = add  # across workers


COUNTERS = {
    "requests_total": Kind("Requests, by HTTP status or its equal in gRPC", ("route", "status")),
    "requests_shed_total": Kind("Requests turned away under overload"),
    "degraded_answers_total": Kind("Answers given without user state"),
    "events_accepted_total": Kind("Events taken over HTTP and gRPC"),
    "activity_applied_total": Kind("Actions, exposed items and item edits applied by the whole installation", (), max),
    "answers_total": Kind("Lists returned", ("variant",)),
    "items_served_total": Kind('Items returned; channel="all" counts each once', ("variant", "channel")),
    "clicks_total": Kind("Actions on returned items, joined on request_id", ("variant", "channel")),
    "channel_calls_total": Kind("Calls of a channel", ("channel",)),
    "channel_seconds_total": Kind("Time spent in a channel", ("channel",)),
    "channel_errors_total": Kind("Calls of a channel that failed and were left out", ("channel",)),
}
GAUGES = {
    "workers": Kind("Serving workers alive"),
    "workers_ready": Kind("Serving workers that pass /readyz"),
    "requests_in_flight": Kind("Requests being answered"),
    "catalogue_items": Kind("Items known", (), max),
    "replica_staleness_seconds": Kind("Time since a worker last knew its catalogue and trends were current", (), max),
    "event_delay_seconds": Kind("Age of the newest event when it was applied", (), max),
    "last_applied_timestamp_seconds": Kind("When an event was last applied", (), max),
    "model_workers": Kind("Workers that serve a bundle", ("version",)),
    "model_built_timestamp_seconds": Kind("When the serving bundle's newest channel was built; 0 with none", (), min),
    "model_refused": Kind("1 while the published bundle is refused", (), max),
}
LATENCY = "request_duration_seconds"
_LATENCY_PARTS = {"bucket": Kind("", ("route", "position")), "seconds": Kind("", ("route",))}
_KINDS = COUNTERS | GAUGES | _LATENCY_PARTS

Samples = dict[str, dict[tuple[str, ...], float]]
"""Values by metric name and label values."""

_DECODER = msgspec.msgpack.Decoder(Samples)


class Metrics:
    def __init__(self, service: Service, recaller: Recaller, models: Follower[Model], shared: Path) -> None:
        self._service, self._recaller, self._models, self._shared = service, recaller, models, shared
        self._file = shared / f"{os.getpid()}-{time.time_ns()}.metrics"
        self._file.touch()
        self._requests: Counter[tuple[str, int, int]] = Counter()  # by route, status and latency bucket
        self._seconds: defaultdict[str, float] = defaultdict(float)

    def observe(self, route: str, status: int, seconds: float) -> None:
        self._requests[route, status, bisect_left(BOUNDS, seconds)] += 1
        self._seconds[route] += seconds

    def publish(self) -> Samples:
        """Written in place: renaming over a file makes ext4 flush it, which would hold up requests."""
        own = self._own()
        # On a full disk the other workers go without these numbers, and recall goes on.
        with suppress(OSError), self._file.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.truncate(file.write(msgspec.msgpack.encode(own)))
        return own

    def merged(self) -> Samples:
        """The host's numbers. Publishing first keeps counters from falling when another worker is asked next."""
        merged = self.publish()
        for path in set(self._shared.glob("*.metrics")) - {self._file}:
            is_gone = time.time() - path.stat().st_mtime > GONE_SECONDS
            for name, values in _published(path).items():
                for labels, value in () if is_gone and name in GAUGES else values.items():
                    held = merged[name].get(labels)
                    merged[name][labels] = value if held is None else _KINDS[name].merge(held, value)
        return merged

    def exposition(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        samples = self.merged()
        for family_type, kinds in ((CounterMetricFamily, COUNTERS), (GaugeMetricFamily, GAUGES)):
            for name, kind in kinds.items():
                family = family_type(PREFIX + name, kind.help, labels=kind.labels)
                for labels, value in samples[name].items():
                    family.add_metric(labels, value)
                yield family
        latency = HistogramMetricFamily(PREFIX + LATENCY, "Time from a request's start to its answer", labels=["route"])
        for (route,), seconds in samples["seconds"].items():
            bounds = (f"{float(bound)}".replace("inf", "+Inf") for bound in BOUNDS)
            latency.add_metric([route], list(zip(bounds, accumulate(buckets(samples, route)), strict=True)), seconds)
        yield latency

    def _own(self) -> Samples:
        service, tally, live = self._service, self._recaller.tally, self._recaller.replica.live
        model = self._recaller.model
        unlabelled = {
            "requests_shed_total": service.shed,
            "degraded_answers_total": service.reader.degraded,
            "events_accepted_total": service.accepted,
            "activity_applied_total": live.events,
            "workers": 1,
            "workers_ready": service.why_unready() is None,
            "requests_in_flight": service.in_flight,
            "catalogue_items": live.catalogue.size,
            "replica_staleness_seconds": service.reader.staleness,
            "event_delay_seconds": live.delay,
            "last_applied_timestamp_seconds": live.applied,
            "model_built_timestamp_seconds": max((part.info.built for part in model.parts.values()), default=0),
            "model_refused": self._models.refused is not None,
        }
        requests: defaultdict[tuple[str, ...], float] = defaultdict(float)
        latencies: defaultdict[tuple[str, ...], float] = defaultdict(float)
        for (route, status, position), count in self._requests.items():
            requests[route, str(status)] += count
            latencies[route, str(position)] += count
        samples: Samples = {name: {(): float(value)} for name, value in unlabelled.items()}
        return samples | {
            "requests_total": requests,
            "bucket": latencies,
            "seconds": {(route,): seconds for route, seconds in self._seconds.items()},
            "answers_total": {(variant,): count for variant, count in tally.answers.items()},
            "items_served_total": dict(tally.served().items()),
            "clicks_total": dict(tally.clicks.items()),
            "channel_calls_total": {(name,): channel.calls for name, channel in tally.channels.items()},
            "channel_seconds_total": {(name,): channel.seconds for name, channel in tally.channels.items()},
            "channel_errors_total": {(name,): channel.errors for name, channel in tally.channels.items()},
            "model_workers": {(model.version or "none",): 1},
        }


def _published(path: Path) -> Samples:
    """Nothing, from a worker that hasn't yet written its numbers whole."""
    with suppress(msgspec.DecodeError), path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        return _DECODER.decode(file.read())
    return {}


def buckets(samples: Samples, route: str) -> list[float]:
    """How many of a route's requests fell in each of `BOUNDS`."""
    return [samples["bucket"].get((route, str(position)), 0) for position in range(len(BOUNDS))]
