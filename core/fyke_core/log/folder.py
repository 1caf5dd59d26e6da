"""The log as its readers and writers see it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from fyke_core.log.compaction import compact
from fyke_core.log.files import APPENDED, Files, Snapshot
from fyke_core.log.rows import without_repeats
from fyke_core.log.soundness import UNREADABLE
from fyke_core.log.tombstones import TOMBSTONES, Erasure, tombstones_after
from fyke_core.storage import is_remote, open_storage

FORMAT_FOLDER = "v1"


class Log:
    """The log under a data folder or URL. Any number of processes and hosts can append, read and compact at once."""

    def __init__(self, data: str | os.PathLike[str]) -> None:
        self.storage = open_storage(data, f"log/{FORMAT_FOLDER}")
        self._files = Files(self.storage, keeps_copies=is_remote(data))

    def append(self, rows: pl.DataFrame) -> None:
        """Add a file, durably and all at once."""
        if not rows.is_empty():
            self._files.add(rows, APPENDED)

    def files(self) -> list[str]:
        """The names of the files of rows."""
        return self._files.listing().names

    def rows(self) -> int:
        """How many rows the files hold, repeats included. Reads only their names."""
        return sum(map(self._files.rows_in, self.files()))

    def check(self) -> None:
        """Read every file, and raise Damaged naming the first that is unsound."""
        self._checked()

    def scan(self) -> pl.LazyFrame:
        """Every event once, in no order, less deletions and what they erase. It outlives any compaction."""
        return _events(self._checked())  # now, since a query that fails later can't say in which file

    def tombstones(self) -> pl.DataFrame:
        """All that was ever deleted, by hash, whether or not it has been erased from the files yet."""
        with self._explained():
            return self._files.snapshot().tombstones()

    def compact(self) -> None:
        """Erase what was deleted, drop repeats and merge small files. With nothing new, it reads no rows."""
        with self._explained():
            compact(self._files)

    def copy_to(self, other: Log) -> None:
        """Add this log's events and deletions to another's."""
        self._files.copy_to(other.storage)

    def _checked(self) -> Snapshot:
        snapshot = self._files.snapshot()
        self._files.check(snapshot.sources)
        return snapshot

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """For work that reads only some of the files."""
        try:
            yield
        except UNREADABLE:
            self.check()
            raise


def as_logged(rows: pl.LazyFrame) -> pl.LazyFrame:
    """What `scan` would give of a log of just these rows."""
    return _cleaned(rows, tombstones_after(pl.DataFrame(schema=TOMBSTONES), rows, rows))


def _cleaned(rows: pl.LazyFrame, tombstones: pl.DataFrame) -> pl.LazyFrame:
    return without_repeats(Erasure(tombstones, rows).applied_to(rows))


def _events(snapshot: Snapshot) -> pl.LazyFrame:
    tombstones, clean, unclean = snapshot.tombstones(), snapshot.clean, snapshot.unclean
    rows = snapshot.scan(snapshot.sources)
    if not (clean and tombstones.equals(snapshot.held)):
        return _cleaned(rows, tombstones) if snapshot.sources else rows
    if not unclean:
        return without_repeats(rows, None)
    new = snapshot.scan(unclean)
    rows = pl.concat([snapshot.scan(clean), Erasure(tombstones, new).applied_to(new)])
    return without_repeats(rows, new.select(pl.min("ts")).collect().item())
