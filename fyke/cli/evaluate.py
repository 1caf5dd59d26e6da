"""`fyke evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fyke.cli.common import Config, Data, Kafka, Redis, settings_of
from fyke.cli.training import Device
from fyke_core.errors import BadInput


def evaluate(
    files: Annotated[list[str] | None, Argument(help="Event, item and user files [default: the log]")] = None,
    channels: Annotated[str | None, Option(metavar="A,B|all", help="The channels to train and score")] = None,
    test: Annotated[str | None, Option(metavar="FILE", help="Train on everything, and test on these events")] = None,
    split: Annotated[str | None, Option(metavar="TIME|auto", help="Test on what came from this time on")] = None,
    replay: Annotated[bool, Option("--replay", help="Split in time; then recall and ingest, event by event")] = False,
    k: Annotated[str, Option("-k", metavar="N,M", help="List lengths to score")] = "10,20",
    sample: Annotated[int | None, Option(min=1, help="Score only this many users or actions")] = None,
    out: Annotated[list[Path] | None, Option(metavar="FILE", help="Also write a .json or .html report")] = None,
    json: Annotated[bool, Option("--json", help="Print JSON instead of a table")] = False,
    device: Device = None,
    data: Data = None,
    kafka: Kafka = None,
    redis: Redis = None,
    config: Config = None,
) -> None:
    """Score each channel and the blend. By default each user's last item is the test. Changes nothing that serves."""
    import msgspec
    import polars as pl

    from fyke import evaluation
    from fyke.cli.tables import print_table
    from fyke.engine import Engine
    from fyke.evaluation.report import page, summary, table
    from fyke_core.log import Log, as_logged
    from fyke_offline.importing import read_log_rows

    for path in out or ():
        if path.suffix.lower() not in (".json", ".html") or not path.parent.is_dir():
            raise BadInput(f"can't write {path}: a report is a .json or .html file in a folder that exists")
    ks, start = _lengths(k), _start(split)
    settings = settings_of(config, data, kafka, redis, train={"device": device})
    if files:
        log = as_logged(pl.concat([read_log_rows([file], settings) for file in files]).lazy())
    else:
        if not settings.redis and Path(settings.data).is_dir():
            with Engine(settings=settings) as engine:
                engine.intake.tidy()
        log = Log(settings.data).scan()
    test_rows = read_log_rows([test], settings) if test else None
    report = evaluation.evaluate(
        log,
        settings,
        channels,
        test=test_rows,
        by_time=bool(split),
        start=start,
        replay=replay,
        ks=ks,
        sample=sample,
        shown=True,
    )
    encoded = msgspec.json.format(msgspec.json.encode(report)).decode()
    for path in out or ():
        path.write_text(page(report) if path.suffix.lower() == ".html" else encoded, "utf-8")
    if json:
        print(encoded)
        return
    print(summary(report))
    print_table(*table(report))
    for name, reason in report.skipped.items():
        print(f"Skipped {name}: {reason}.")


def _lengths(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise BadInput(f"-k takes whole numbers such as 10,20, not {text!r}") from None


def _start(text: str | None) -> int | None:
    from fyke_core.times import nanoseconds

    try:
        return None if text in (None, "auto") else nanoseconds(text)
    except ValueError:
        raise BadInput(f"--split takes `auto`, an ISO 8601 time or an epoch number, not {text!r}") from None
