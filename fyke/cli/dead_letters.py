"""`fyke dead-letters`."""

from typing import Annotated

import typer
from typer import Option

from fyke.cli.common import Config, Data, Kafka, Redis, settings_of

SHOWN_CHARACTERS = 200

commands = typer.Typer(help="List or replay the events that the stream worker set aside.", no_args_is_help=True)


@commands.command("list")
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


@commands.command("replay")
def replay_letters(data: Data = None, kafka: Kafka = None, redis: Redis = None, config: Config = None) -> None:
    """Send again the dead letters that the present settings accept. The others stay."""
    from fyke.redelivery import replay_dead_letters

    sent, kept = replay_dead_letters(settings_of(config, data, kafka, redis))
    print(f"Replayed: {sent:,}. Still bad: {kept:,}.")
