"""`fyke export` and `fyke compact`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fyke.cli.common import Config, Data, Kafka, Redis, existing_engine_of
from fyke.cli.recall import DEFAULT_K, Channels, Scenario, channel_list
from fyke_core.errors import BadInput


class What(StrEnum):
    recommendations = "recommendations"
    neighbours = "neighbours"
    vectors = "vectors"
    user = "user"


_FLAGS = {
    What.recommendations: ("-k", "--channels", "--scenario"),
    What.neighbours: ("-k", "--channels", "--scenario"),
    What.vectors: ("--channels",),
    What.user: ("--user",),
}


def export(
    what: Annotated[What, Argument(help="For all users; for all items; of all items; or one user's events")],
    file: Annotated[Path, Argument(help="Ending in .csv, .jsonl or .parquet")],
    k: Annotated[int | None, Option("-k", help="How many items", show_default=str(DEFAULT_K))] = None,
    channels: Channels = None,
    scenario: Scenario = None,
    user: Annotated[str | None, Option(metavar="ID", help="Whose events")] = None,
    data: Data = None,
    kafka: Kafka = None,
    redis: Redis = None,
    config: Config = None,
) -> None:
    """Write recommendations, neighbours, item vectors or one user's events to a file."""
    from fyke import exporting
    from fyke_offline.progress import Progress
    from fyke_offline.tables import format_of

    format_of(file)
    for flag, value in {"-k": k, "--channels": channels, "--scenario": scenario, "--user": user}.items():
        if value is not None and flag not in _FLAGS[what]:
            raise BadInput(f"`fyke export {what}` doesn't take {flag}")
    if what == What.user and user is None:
        raise BadInput("`fyke export user` needs --user ID")
    with existing_engine_of(config, data, kafka, redis) as engine, Progress(shown=True).task(what) as advance:
        if user is not None:
            rows = exporting.export_user(engine, file, user)
        elif what == What.vectors:
            rows = exporting.export_vectors(engine, file, channels)
        else:
            write = exporting.export_neighbours if what == What.neighbours else exporting.export_recommendations
            k = DEFAULT_K if k is None else k
            rows = write(engine, file, advance, k=k, channels=channel_list(channels), scenario=scenario)
    print(f"Rows written to {file}: {rows:,}")


def compact(data: Data = None, kafka: Kafka = None, redis: Redis = None, config: Config = None) -> None:
    """Erase deleted users and items from the log, drop repeats, merge small files and expire idle users."""
    from fyke_core.log import Log

    with existing_engine_of(config, data, kafka, redis) as engine:
        engine.intake.tidy()
        log = Log(engine.settings.data)
        rows, files = log.rows(), len(log.files())
        if engine.settings.idle_user_days:
            print(f"Idle users expired: {engine.expire_idle_users():,}.")
        engine.compact()
    print(f"Rows: {rows:,} before, {log.rows():,} now. Files: {files:,} before, {len(log.files()):,} now.")
