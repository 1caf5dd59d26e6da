"""`fyke serve`."""

from typing import Annotated

from typer import Option

from fyke.cli.common import Config, Data, Kafka, Redis, settings_of


def serve(
    host: Annotated[
        str | None, Option(metavar="ADDRESS", help="Any but loopback needs an API key [default: 127.0.0.1]")
    ] = None,
    port: Annotated[int | None, Option(metavar="PORT", help="For HTTP; 0 picks a free one [default: 8700]")] = None,
    grpc_port: Annotated[int | None, Option(metavar="PORT", help="Serve gRPC too")] = None,
    workers: Annotated[int | None, Option(metavar="N", help="Processes; each uses one core [default: 1]")] = None,
    no_train: Annotated[bool, Option("--no-train", help="In embedded mode, don't retrain in the background")] = False,
    data: Data = None,
    kafka: Kafka = None,
    redis: Redis = None,
    config: Config = None,
) -> None:
    """Answer recalls, take events and show the console."""
    from fyke.server import launch

    options = {"host": host, "port": port, "grpc_port": grpc_port, "workers": workers}
    launch.serve(settings_of(config, data, kafka, redis, serve=options), not no_train, config)
