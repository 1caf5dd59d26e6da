"""Settings of Kafka and the stream worker."""

from fyke_core.options.base import Options


class StreamOptions(Options):
    pass
