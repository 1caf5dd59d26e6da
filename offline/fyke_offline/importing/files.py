"""An import from start to end: every file is read and checked before any row is loaded."""

import logging
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import msgspec
import polars as pl
from xxhash import xxh3_64_hexdigest

from fyke_core.errors import BadInput
from fyke_core.events import REQUIRED
from fyke_core.garbage import rarely_collected
from fyke_core.log import SCHEMA
from fyke_core.log.spool import Spool
from fyke_core.settings import Settings
from fyke_core.storage import local_folder
from fyke_core.times import SECOND
from fyke_offline.importing.chunk import BadRow
from fyke_offline.importing.convert import Converter
from fyke_offline.importing.formats import read_chunks
from fyke_offline.importing.options import ImportOptions
from fyke_offline.importing.report import SHOWN_BAD_ROWS, FileReport
from fyke_offline.importing.sources import Paths, Source, explained, files_of, sources_of
from fyke_offline.progress import Progress

logger = logging.getLogger("fyke.import")
Load = Callable[[pl.DataFrame, Callable[[int], None], int], None]


@rarely_collected()
def import_files(
    paths: Paths, settings: Settings, options: ImportOptions, load: Load, progress: Progress, now: float
) -> list[FileReport]:
    """Pass the files' rows to `load` in time order, in pieces. Bad rows go to `rejected/` in the data folder."""
    nearby = local_folder(settings.data)
    nearby.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".import-", dir=nearby) as folder:
        spool, reports = Spool(Path(folder)), list[FileReport]()
        for rows in _read(paths, settings, options, reports, progress, now, nearby / "rejected"):
            spool.add(rows)
        if spool.size:
            with progress.task("load") as advance:
                done = 0

                def count(rows: int) -> None:
                    nonlocal done
                    done += rows
                    advance(done / spool.size)

                for rows in spool.in_time_order():
                    load(rows, count, spool.activity)
    return reports


@rarely_collected()
def read_log_rows(
    paths: Paths, settings: Settings, kind: str | None = None, mapping: Mapping[str, str | int] | None = None
) -> pl.DataFrame:
    """All the files' rows, with nothing stored. Bad rows are logged."""
    reports: list[FileReport] = []
    options = ImportOptions(kind, mapping or {})
    pieces = list(_read(paths, settings, options, reports, Progress(), time.time(), None))
    for report in reports:
        if report.bad:
            logger.warning("%s: left out %d bad rows; line %d: %s", report.name, report.bad, *report.first_bad[0][:2])
    return pl.concat([pl.DataFrame(schema=SCHEMA), *pieces], rechunk=True)


def _read(
    paths: Paths,
    settings: Settings,
    options: ImportOptions,
    reports: list[FileReport],
    progress: Progress,
    now: float,
    rejected: Path | None,
) -> Iterator[pl.DataFrame]:
    for kind in (options.default_type, *options.types.values()):
        if kind not in settings.actions and kind not in REQUIRED:
            raise BadInput(f"--type: {kind!r} is not one of {', '.join([*settings.actions, *REQUIRED])}")
    for path in files_of(paths):
        for source in sources_of(path):
            reports.append(report := FileReport(source.name))
            with explained(source.name), progress.task(f"read {Path(source.name).name}") as advance:
                try:
                    yield from _rows(source, settings, options, report, advance, round(now * SECOND), rejected)
                except BadInput as error:
                    joint = " " if str(error).startswith(("is ", "has ")) else ": "
                    raise BadInput(f"{source.name}{joint}{error}") from None


def _rows(
    source: Source,
    settings: Settings,
    options: ImportOptions,
    report: FileReport,
    advance: Callable[[float], None],
    now: int,
    rejected: Path | None,
) -> Iterator[pl.DataFrame]:
    converter, bad_file = None, rejected and rejected / _bad_file_name(source.name)
    if bad_file:
        bad_file.unlink(missing_ok=True)
    for chunk in read_chunks(source, options, advance):
        if not chunk.cells.width:  # JSON with no object in it
            _set_aside(chunk.malformed, report, bad_file)
            continue
        converter = converter or Converter(chunk, source.modified, now, settings, options, report)
        rows, bad = converter.convert(chunk)
        _set_aside(bad, report, bad_file)
        yield rows
    if converter:
        converter.finish()
    if report.bad and not (report.loaded or report.below_rating):
        line, reason, _ = report.first_bad[0]
        raise BadInput(f"has no row that can be loaded. Line {line}: {reason}")


def _bad_file_name(source: str) -> str:
    """Files of one name in different folders keep their bad rows apart."""
    path = Path(source).absolute()
    return re.sub(r"[^\w.-]", "_", path.name[:50]) + f".{xxh3_64_hexdigest(bytes(path))[:6]}.jsonl"


def _set_aside(rows: list[BadRow], report: FileReport, file: Path | None) -> None:
    report.bad += len(rows)
    report.first_bad = [*report.first_bad, *rows][:SHOWN_BAD_ROWS]
    if rows and file:
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as out:
            out.write(msgspec.json.Encoder(enc_hook=str).encode_lines([row._asdict() for row in rows]))
        report.bad_file = file
