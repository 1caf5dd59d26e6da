"""The log's files.

A file is named `<time>-<random>.parquet` when appended. Compaction names its own `<time>-<random>.<mark>.parquet`,
where the mark is the fingerprint of the tombstones at that time. Files with the current mark hold nothing deleted, and
no exact copy of each other's rows, so a reader has little to do for them.
"""

import fcntl
import os
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import polars as pl

from fyke_core.errors import Damaged
from fyke_core.log.rows import SCHEMA, without_repeats
from fyke_core.log.tombstones import TOMBSTONES, Erasure, fingerprint, tombstones_after
from fyke_core.shelf import sync

FORMAT_FOLDER = "v1"
COPIED_BYTES = 1 << 20  # a scan holds smaller files in memory, and so uses up no descriptors on them


class Log:
    """The log under a data folder. Any number of processes can append, read and compact at once."""

    def __init__(self, data: str | os.PathLike[str]) -> None:
        self.folder = Path(data) / "log" / FORMAT_FOLDER
        self.tombstones_file = self.folder / "tombstones"

    def append(self, rows: pl.DataFrame, mark: str | None = None) -> None:
        """Add a file, durably and all at once. Only compaction gives a `mark`."""
        if not rows.is_empty():
            name = f"{time.time_ns()}-{uuid.uuid4().hex[:8]}"
            self.write(rows, self.folder / (f"{name}.{mark}.parquet" if mark else f"{name}.parquet"))

    def write(self, table: pl.DataFrame, path: Path) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        try:
            table.write_parquet(draft, compression_level=1)
            sync(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        sync(self.folder)

    def files(self) -> list[Path]:
        return sorted(self.folder.glob("*.parquet"))

    def rows(self) -> int:
        """How many rows the files hold, repeats included. Reads only their footers."""
        with self.locked(fcntl.LOCK_SH), self.explained():
            return scan_files(self.files()).select(pl.len()).collect().item()

    def scan(self) -> pl.LazyFrame:
        """Every event once, in no order, less deletions and what they erase. It outlives any compaction."""
        with self.explained():
            held, tombstones, clean, fresh = self._snapshot()
            rows = _joined(clean + fresh)
            if not tombstones.equals(held):
                return without_repeats(Erasure(tombstones, rows).applied_to(rows))
            if fresh:
                new = _joined(fresh)
                rows = _joined([*clean, Erasure(tombstones, new).applied_to(new)])
                return without_repeats(rows, new.select(pl.min("ts")).collect().item() if clean else 0)
            return without_repeats(rows, None) if clean else rows

    def tombstones(self) -> pl.DataFrame:
        """All that was ever deleted, by hash, whether or not it has been erased from the files yet."""
        with self.explained():
            return self._snapshot()[1]

    def compact(self) -> None:
        """Erase what was deleted, drop repeats and merge small files. With nothing new, it only lists the files."""
        from fyke_core.log.compaction import compact  # which imports this module

        with self.explained():
            compact(self)

    def held_tombstones(self) -> pl.DataFrame:
        path = self.tombstones_file
        return pl.read_parquet(path.read_bytes()) if path.exists() else pl.DataFrame(schema=TOMBSTONES)

    @contextmanager
    def locked(self, mode: int) -> Iterator[None]:
        """Readers share the lock while they open files. Compaction takes it alone while it renames or removes some."""
        with ExitStack() as stack:
            if self.folder.exists():
                descriptor = os.open(self.folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, mode)
            yield

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except pl.exceptions.ComputeError as error:
            damaged = next(filter(_is_damaged, [*self.files(), *self.folder.glob("tombstones")]), None)
            if damaged is None:
                raise
            raise Damaged(f"{damaged} is damaged ({error}): restore it from a backup, or move it away") from None

    def _snapshot(self) -> tuple[pl.DataFrame, pl.DataFrame, list[pl.LazyFrame], list[pl.LazyFrame]]:
        """The tombstones on file and those in force; the rows of the files with the current mark, and the others."""
        with self.locked(fcntl.LOCK_SH):
            held, files = self.held_tombstones(), self.files()
            mark = fingerprint(held)
            clean = _opened([file for file in files if mark_of(file) == mark])
            fresh = _opened([file for file in files if mark_of(file) != mark])
        return held, tombstones_after(held, _joined(fresh), _joined(clean + fresh)), clean, fresh


def mark_of(file: Path) -> str:
    """Empty for a file that has not been compacted."""
    return file.stem.partition(".")[2]


def scan_files(files: Sequence[Path]) -> pl.LazyFrame:
    if not files:
        return pl.LazyFrame(schema=SCHEMA)
    return pl.scan_parquet([file.absolute() for file in files], glob=False, hive_partitioning=False)


def _opened(files: list[Path]) -> list[pl.LazyFrame]:
    """Scans that outlive the files' names: Polars keeps its own descriptors for as long as any query uses them."""
    small = [file for file in files if file.stat().st_size < COPIED_BYTES]
    with ExitStack() as stack:
        large: list[IO[bytes]] = [stack.enter_context(file.open("rb")) for file in sorted({*files} - {*small})]
        scans = [pl.scan_parquet(large)] if large else []
    return scans + ([pl.scan_parquet([file.read_bytes() for file in small])] if small else [])


def _joined(scans: list[pl.LazyFrame]) -> pl.LazyFrame:
    """An empty frame must not be among others: Polars 2.2 panics when a query uses such a union twice."""
    return pl.concat(scans or [pl.LazyFrame(schema=SCHEMA)])


def _is_damaged(file: Path) -> bool:
    try:
        scan_files([file]).select(pl.all().null_count()).collect()
    except pl.exceptions.ComputeError:
        return True
    return False
