"""`fyke stream`."""

from typing import Annotated

from typer import Option

from fyke.cli.common import Config, Data, Kafka, Redis, settings_of
from fyke_core.errors import BadInput


def stream(
    metrics_port: Annotated[int | None, Option(metavar="PORT", help="Serve Prometheus metrics on loopback")] = None,
    data: Data = None,
    kafka: Kafka = None,
    redis: Redis = None,
    config: Config = None,
) -> None:
    """Run a stream worker: apply Kafka's events to Redis, and archive them."""
    settings = settings_of(config, data, kafka, redis, stream={"metrics_port": metrics_port})
    if not (settings.kafka and settings.redis):
        raise BadInput("the stream worker needs --kafka HOST:PORT and --redis URL; embedded mode has no need of one")
    from fyke_stream.worker import run

    run(settings)
