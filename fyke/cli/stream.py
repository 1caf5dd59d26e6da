"""`fyke stream`, `fyke rebuild`, `fyke backup`, `fyke restore` and `fyke dead-letters`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

from fyke.cli.common import Config, Data, Kafka, Redis, settings_of

SHOWN_CHARACTERS = 200

dead_letters = typer.Typer(help="List or replay the events that the stream worker set aside.", no_args_is_help=True)


def stream(
    metrics_port: Annotated[int | None, Option(metavar="PORT", help="Serve Prometheus metrics on loopback")] = None,
    data: Data = None,
    kafka: Kafka = None,
    redis: Redis = None,
    config: Config = None,
) -> None:
    """Run a stream worker: apply Kafka's events to Redis, and archive them."""
    from fyke_core.errors import BadInput

    settings = settings_of(config, data, kafka, redis, stream={"metrics_port": metrics_port})
    if not (settings.kafka and settings.redis):
        raise BadInput("the stream worker needs --kafka HOST:PORT and --redis URL; embedded mode has no need of one")
    from fyke_stream.worker import run

    run(settings)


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


@dead_letters.command("list")
def list_letters(
    limit: Annotated[int, Option("--limit", "-n", min=1, help="How many, newest first")] = 20,
    as_json: Annotated[bool, Option("--json", help="One whole letter a line")] = False,
    data: Data = None,
    kafka: Kafka = None,
    redis: Redis = None,
    config: Config = None,
) -> None:
    """Show the newest dead letters, with their reasons."""
    import msgspec

    from fyke.cli.tables import print_table
    from fyke_stream import monitor

    total, letters = monitor.dead_letters(settings_of(config, data, kafka, redis), limit)
    if as_json:
        print(msgspec.json.Encoder().encode_lines(letters).decode(), end="")
        return
    if letters:
        rows = [
            (one.topic, str(one.partition), str(one.offset), one.reason, one.value[:SHOWN_CHARACTERS])
            for one in letters
        ]
        print_table(("topic", "partition", "offset", "reason", "value"), rows)
    print(f"Dead letters: {total:,}")


@dead_letters.command("replay")
def replay_letters(data: Data = None, kafka: Kafka = None, redis: Redis = None, config: Config = None) -> None:
    """Send again the dead letters that the present settings accept. The others stay."""
    from fyke.redelivery import replay_dead_letters

    sent, kept = replay_dead_letters(settings_of(config, data, kafka, redis))
    print(f"Replayed: {sent:,}. Still bad: {kept:,}.")
