"""The stream worker's Prometheus metrics. `role` is `state` or `archive`."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)

RECORDS = Counter("fyke_stream_records", "Kafka records taken", ["role"])
LAG = Gauge("fyke_stream_lag_records", "Records in this worker's partitions that it has yet to fetch", ["role"])
RETRIES = Counter("fyke_stream_retries", "Times that Redis, Kafka or the disk couldn't be used", ["role"])
EVENTS = Counter("fyke_stream_events", "Events applied to the state")
ARCHIVED = Counter("fyke_stream_archived_events", "Events written to the log")
DEAD_LETTERS = Counter("fyke_stream_dead_letters", "Events set aside")
RESTORES = Counter("fyke_stream_restores", "Times that state which Redis had lost was restored")
BATCH_SECONDS = Histogram("fyke_stream_batch_seconds", "Time to decode and apply one fetch", buckets=_SECONDS)
DELAY_SECONDS = Histogram(
    "fyke_stream_delay_seconds", "From a fetch's oldest record reaching Kafka until it was applied", buckets=_SECONDS
)
