"""`fyke rebuild`, `fyke backup` and `fyke restore`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from typer import Argument

from fyke.cli.common import Config, Data, Kafka, Redis, settings_of


def rebuild(data: Data = None, kafka: Kafka = None, redis: Redis = None, config: Config = None) -> None:
    """Replace the state with what the log, and Kafka, give."""
    from fyke_stream.rebuild import rebuild

    _rebuild_with(partial(rebuild, settings_of(config, data, kafka, redis)))


def backup(
    target: Annotated[str, Argument(help="A new folder, or an s3:// URL")],
    data: Data = None,
    kafka: Kafka = None,
    redis: Redis = None,
    config: Config = None,
) -> None:
    """Copy the log, while everything keeps running."""
    from fyke_stream.backup import back_up

    print(f"Rows copied to {target}: {back_up(settings_of(config, data, kafka, redis), target):,}")


def restore(
    source: Annotated[str, Argument(help="What `fyke backup` wrote")],
    data: Data = None,
    kafka: Kafka = None,
    redis: Redis = None,
    config: Config = None,
) -> None:
    """Add a backup to the log, and rebuild the state."""
    from fyke_stream.backup import restore

    _rebuild_with(partial(restore, settings_of(config, data, kafka, redis), source))


def _rebuild_with(work: Callable[[Callable[[int], None]], None]) -> None:
    from rich.console import Console

    total = 0
    with Console(stderr=True).status("Rebuilding") as status:

        def count(events: int) -> None:
            nonlocal total
            total += events
            status.update(f"Rebuilding: {total:,} events")

        work(count)
    print(f"Rebuilt the state from {total:,} events.")
