"""`fyke import`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fyke.cli.common import Config, Data, Kafka, Redis, engine_of
from fyke_core.errors import BadInput

Map = Annotated[
    list[str] | None,
    Option("--map", metavar="FIELD=COL ...", help="A field's column, by name or by position from 1"),
]


def import_files(
    files: Annotated[list[str], Argument(metavar="FILE...", help="CSV, TSV, JSON Lines or Parquet; gzip, zip, globs")],
    kind: Annotated[str | None, Option(metavar="events|items|users", help="[default: from the columns]")] = None,
    mapped: Map = None,
    encoding: Annotated[str, Option(metavar="NAME", help="Of text files")] = "utf-8",
    min_rating: Annotated[float | None, Option(metavar="N", help="Leave out actions rated under this")] = None,
    types: Annotated[
        list[str] | None,
        Option("--type", metavar="TYPE|OLD=TYPE", help="The type of all rows, or what one of the file's types means"),
    ] = None,
    time_format: Annotated[
        str | None, Option(metavar="PATTERN", help="Such as '%d/%m/%Y %H:%M'; or epoch, or spreadsheet")
    ] = None,
    header: Annotated[bool | None, Option(help="Whether the first row names the columns [default: inferred]")] = None,
    data: Data = None,
    kafka: Kafka = None,
    redis: Redis = None,
    config: Config = None,
) -> None:
    """Load history or a catalogue into the log and the live state."""
    from fyke.cli.tables import printable

    files, mapping = split_mapping(files, mapped)
    plain_types = [name for name in types or () if "=" not in name]
    if len(set(plain_types)) > 1:
        raise BadInput(f"--type gives all rows one type, not {' and '.join(plain_types)}")
    with engine_of(config, data, kafka, redis) as engine:
        reports = engine.import_files(
            files,
            kind=kind,
            mapping=mapping,
            encoding=encoding,
            min_rating=min_rating,
            default_type=next(iter(plain_types), "click"),
            types=_pairs([name for name in types or () if "=" in name], "--type"),
            time_format=time_format,
            header=header,
            progress=True,
        )
    for report in reports:
        print(*map(printable, report.lines()), sep="\n")
    bad = sum(report.bad for report in reports)
    print(f"Rows imported: {sum(report.loaded for report in reports):,}" + (f"; bad rows: {bad:,}" if bad else ""))


def split_mapping(files: list[str], mapped: list[str] | None) -> tuple[list[str], dict[str, str]]:
    """In `--map user=1 item=2`, the pairs after the first reach the command among its files."""
    strays = [name for name in files if mapped and re.match(r"[\w:]+=", name) and not Path(name).exists()]
    if files and len(strays) == len(files):
        raise BadInput("name at least one file")
    return [name for name in files if name not in strays], _pairs([*(mapped or ()), *strays], "--map")


def _pairs(flags: list[str], flag: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for pair in (pair for text in flags for pair in re.split(r"[, ]+(?=[\w:]+=)", text)):
        name, _, value = map(str.strip, pair.partition("="))
        if not (name and value):
            raise BadInput(f"{flag} {pair}: expected a name, `=` and a value")
        if name in pairs and name != "ignore":
            raise BadInput(f"{flag} names {name} twice")
        pairs[name] = f"{pairs[name]},{value}" if name in pairs else value
    return pairs
