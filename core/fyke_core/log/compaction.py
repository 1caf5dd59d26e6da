"""Rewrites the log's files: without deleted rows, without repeats, and fewer.

It is safe to kill at any point. The tombstones are saved before anything is erased; a file loses its mark before its
rows are copied; and it is removed only once the copies are durable. So a crash leaves at worst repeats in unmarked
files, which readers drop and the next compaction removes.
"""

import fcntl
import shutil
import time
from pathlib import Path

import polars as pl

from fyke_core.log.folder import Log, mark_of, scan_files
from fyke_core.log.rows import SCHEMA, without_repeats
from fyke_core.log.spool import Spool
from fyke_core.log.tombstones import Erasure, fingerprint, tombstones_after
from fyke_core.shelf import sync

FULL_ROWS, FULL_BYTES = 250_000, 4 << 20  # a file that reaches either is not merged again
STALE_DRAFT_SECONDS = 3600


def compact(log: Log) -> None:
    if not log.folder.exists():
        return
    with (log.folder / "compaction.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(log.folder / "spool", ignore_errors=True)
        for draft in log.folder.glob("*.draft"):
            _remove_if_stale(draft)
        held, files = log.held_tombstones(), log.files()
        fresh = [file for file in files if not mark_of(file)]
        tombstones = tombstones_after(held, scan_files(fresh), scan_files(files)) if fresh else held
        if not tombstones.equals(held):
            log.write(tombstones, log.tombstones_file)
        mark, affected = fingerprint(tombstones), []
        for file in files:
            if mark_of(file) not in ("", mark):
                if Erasure(tombstones, scan_files([file])):
                    affected.append(file)
                else:
                    _marked(log, file, mark)
        for file in affected:  # one at a time, to need little spare disk
            _rewrite(log, [file], tombstones, mark)
        if fresh:
            fresh += [_marked(log, file, "") for file in _worth_merging(log, mark, _rows_in(fresh))]
            _rewrite(log, fresh, tombstones, mark)


def _remove_if_stale(draft: Path) -> None:
    """What a killed writer left. Another may be finishing its draft right now."""
    try:
        if draft.stat().st_mtime < time.time() - STALE_DRAFT_SECONDS:
            draft.unlink()
    except FileNotFoundError:
        return


def _marked(log: Log, file: Path, mark: str) -> Path:
    name = file.name.partition(".")[0]
    with log.locked(fcntl.LOCK_EX):
        return file.rename(file.with_name(f"{name}.{mark}.parquet" if mark else f"{name}.parquet"))


def _rows_in(files: list[Path]) -> int:
    return scan_files(files).select(pl.len()).collect().item()


def _worth_merging(log: Log, mark: str, rows: int) -> list[Path]:
    """A small file joins new rows once they are half its size, so that a row is copied only a few times in its life."""
    small = [file for file in log.files() if mark_of(file) == mark and file.stat().st_size < FULL_BYTES]
    chosen = []
    for size, file in sorted((_rows_in([file]), file) for file in small):
        if size < min(2 * rows, FULL_ROWS):
            chosen.append(file)
            rows += size
    return chosen


def _rewrite(log: Log, files: list[Path], tombstones: pl.DataFrame, mark: str) -> None:
    folder, rows = log.folder / "spool", scan_files(files)
    folder.mkdir()
    try:
        spool = Spool(folder)
        spool.add_all(Erasure(tombstones, rows).applied_to(rows))
        for piece in spool.in_time_order():
            clean = scan_files([file for file in log.files() if mark_of(file) == mark])
            log.append(_not_in(clean, without_repeats(piece.lazy()).collect()).sort("ts"), mark)
    finally:
        shutil.rmtree(folder)
    with log.locked(fcntl.LOCK_EX):
        for file in files:
            file.unlink()
    sync(log.folder)


def _not_in(held: pl.LazyFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Copies have equal times, so Parquet's statistics spare most of the log from being read."""
    time, whole_row = pl.col("ts"), pl.struct(pl.all()).hash()
    near = held.filter(time.is_between(*rows.select(first=time.min(), last=time.max()).row(0)))
    near = near.filter(time.is_in(rows["ts"].implode()))
    if near.head(1).collect().is_empty():
        return rows
    copies = near.filter(whole_row.is_in(rows.select(whole_row).to_series().implode())).collect()
    return rows.join(copies, on=SCHEMA.names(), how="anti", nulls_equal=True)
