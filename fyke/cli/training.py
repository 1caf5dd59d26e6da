"""`fyke train` and `fyke models`."""

from datetime import datetime
from typing import Annotated

from typer import Option

from fyke.cli.common import Config, Data, Kafka, Redis, engine_of, settings_of
from fyke_core.errors import BadInput, Damaged, FykeError

Channels = Annotated[
    str | None, Option(metavar="A,B|all", help="The channels to build [default: itemcf,swing,two_tower]")
]
Device = Annotated[str | None, Option(metavar="NAME", help="Where torch trains, such as cuda [default: cpu]")]


def train(
    channels: Channels = None,
    every: Annotated[float | None, Option(metavar="MINUTES", help="Keep running, and retrain this often")] = None,
    device: Device = None,
    ray: Annotated[str | None, Option(metavar="HOST:PORT", help="Spread the work over this Ray cluster")] = None,
    force: Annotated[bool, Option("--force", help="Publish even if it scores far below the serving bundle")] = False,
    data: Data = None,
    kafka: Kafka = None,
    redis: Redis = None,
    config: Config = None,
) -> None:
    """Build a model bundle from the log and publish it."""
    from fyke.training import channel_names
    from fyke.training.schedule import Schedule
    from fyke_core.messages import configure_logging
    from fyke_offline.cluster import open_pool

    options = {"device": device, "ray": ray, "every_minutes": every}
    with engine_of(config, data, kafka, redis, train=options) as engine:
        channel_names(channels, engine.settings)
        if every is not None:
            with open_pool(engine.settings.train):  # a wrong address stops the command, not each training
                configure_logging()
            Schedule(engine.settings, channels, force=force).run(engine.intake.tidy, engine.expire_idle_users)
        trained = engine.train(channels, progress=True, force=force)
    for name, reason in trained.skipped.items():
        print(f"Skipped {name}: {reason}.")
    if trained.refused:
        raise FykeError(trained.message)
    if trained.blend:
        print(f"The learned blend uses {', '.join(trained.blend)}.")
    print(trained.message)


def models(
    rollback: Annotated[bool, Option("--rollback", help="Serve the bundle before the serving one")] = False,
    use: Annotated[str | None, Option(metavar="VERSION", help="Serve this bundle")] = None,
    data: Data = None,
    kafka: Kafka = None,
    redis: Redis = None,
    config: Config = None,
) -> None:
    """List the bundles, or go back to an earlier one."""
    from fyke.cli.tables import print_table
    from fyke_core.shelf import Shelf

    if rollback and use:
        raise BadInput("give --rollback or --use, not both")
    shelf = Shelf(settings_of(config, data, kafka, redis).data)
    versions, serving = shelf.versions(), shelf.current()
    if rollback:
        use = max((version for version in versions if version < (serving or "")), default=None)
        if use is None:
            raise BadInput("there is no earlier bundle to go back to")
    if use:
        if use in versions:
            shelf.bundle(use)  # refuses a damaged one
        shelf.point_to(serving := use)
    rows = []
    for version in versions:
        row = ["serving" if version == serving else "", version]
        try:
            manifest = shelf.manifest(version)
        except Damaged:
            rows.append([*row, "damaged"])
            continue
        built = datetime.fromtimestamp(max(part.built for part in manifest.parts.values())).astimezone()
        score = "" if manifest.score is None else f"{manifest.score:.3f}"
        rows.append([*row, f"{built:%Y-%m-%d %H:%M %Z}", f"{manifest.log_rows:,}", score, ", ".join(manifest.parts)])
    if rows:
        print_table(("", "version", "built", "events", "Recall@20", "parts"), rows)
    else:
        print("No bundles yet. `fyke train` builds one.")
