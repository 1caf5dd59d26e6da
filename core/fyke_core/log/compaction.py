"""Rewrites the log's files: without deleted rows, without repeats, and fewer.

It can be killed at any point, and run on several hosts at once, because of three rules:

- Tombstones are saved before anything is erased.
- A file is removed only once the copies of its rows are durable.
- An appended row is dropped if a compacted file has it, but a compacted row is always copied. Otherwise two
  compactions could each drop a row that they see in the other's file.

So a crash or a race leaves at worst repeats in files outside the index, which readers drop and the next run removes.
"""

import shutil
from pathlib import Path

import polars as pl

from fyke_core.log.files import COMPACTED, DELETED, Files
from fyke_core.log.rows import SCHEMA, without_repeats
from fyke_core.log.spool import Spool
from fyke_core.log.tombstones import Erasure, fingerprint
from fyke_core.storage import turn

FULL_ROWS, FULL_BYTES = 250_000, 4 << 20  # a file that reaches either is not merged again


def compact(files: Files) -> None:
    storage = files.storage
    storage.remove_stale_drafts()
    if not files.snapshot(with_rows=False).unclean:
        return
    with turn(storage.folder / "compaction.lock"):  # a host has one spool
        shutil.rmtree(storage.folder / "spool", ignore_errors=True)
        _Compaction(files, storage.folder / "spool").run()


class _Compaction:
    def __init__(self, files: Files, spool: Path) -> None:
        self._files, self._spool, self._snapshot = files, spool, files.snapshot()
        self._unchecked = set(self._snapshot.sources)
        self._check(self._snapshot.unclean)
        self._tombstones = self._snapshot.tombstones()
        self._mark, self._indexed = self._snapshot.listing.index.mark, dict(self._snapshot.listing.index.files)

    def run(self) -> None:
        snapshot, mark = self._snapshot, fingerprint(self._tombstones)
        fresh = [name for name in snapshot.sources if name not in self._indexed]
        superseded = snapshot.listing.tombstone_names
        if len(superseded) > 1 or not self._tombstones.equals(snapshot.held):
            self._files.add(self._tombstones, DELETED)
            self._replace(superseded)
        if self._mark != mark:
            for name in list(self._indexed):  # one at a time, to need little spare space
                if Erasure(self._tombstones, snapshot.scan([name])):
                    self._rewrite([name])
            self._mark = mark
            self._replace([])
        if fresh:
            fresh += self._overlapping([name for name in fresh if name.endswith(COMPACTED)])
            self._rewrite(fresh + self._worth_merging(fresh))

    def _overlapping(self, strays: list[str]) -> list[str]:
        """Indexed files that may share rows with those that a killed or a rival compaction wrote."""
        if not strays:
            return []
        times = self._snapshot.scan(strays).select(pl.col("ts").unique()).collect().to_series()
        return [name for name in self._indexed if len(_at(times, self._snapshot.scan([name])).head(1).collect())]

    def _worth_merging(self, new: list[str]) -> list[str]:
        """A small file joins new rows once they are half its size, so that a row is copied only a few times."""
        small = [name for name, size in self._indexed.items() if size < FULL_BYTES and name not in new]
        chosen, rows = [], sum(map(self._files.rows_in, new))
        for count, name in sorted((self._files.rows_in(name), name) for name in small):
            if count < min(2 * rows, FULL_ROWS):
                chosen.append(name)
                rows += count
        return chosen

    def _check(self, names: list[str]) -> None:
        """Once copied among sound rows, damage could no longer be moved away."""
        self._files.check({name: self._snapshot.sources[name] for name in names if name in self._unchecked})
        self._unchecked.difference_update(names)

    def _rewrite(self, names: list[str]) -> None:
        self._check(names)
        sources, rows = self._snapshot.sources, self._snapshot.scan(names)
        for name in names:
            del sources[name]
            self._indexed.pop(name, None)
        self._spool.mkdir()
        try:
            spool = Spool(self._spool)
            spool.add_all(Erasure(self._tombstones, rows).applied_to(rows))
            for piece in spool.in_time_order():
                unique = _not_in(self._snapshot.scan(self._indexed), without_repeats(piece.lazy()).collect())
                if len(unique):
                    name, size, source = self._files.add_compacted(unique.sort("ts"))
                    self._indexed[name], sources[name] = size, source
        finally:
            shutil.rmtree(self._spool)
        self._replace(names)

    def _replace(self, names: list[str]) -> None:
        self._files.replace(names, self._mark, self._indexed)


def _at(times: pl.Series, rows: pl.LazyFrame) -> pl.LazyFrame:
    """Copies have equal times, so Parquet's statistics spare most of the log from being read."""
    near = rows.filter(pl.col("ts").is_between(pl.lit(times.min()), pl.lit(times.max())))
    if near.head(1).collect().is_empty():
        return pl.LazyFrame(schema=SCHEMA)
    return near.join(times.to_frame().lazy(), on="ts", how="semi")  # `is_in` would hash the times once for each file


def _not_in(held: pl.LazyFrame, rows: pl.DataFrame) -> pl.DataFrame:
    near, whole_row = _at(rows["ts"], held), pl.struct(pl.all()).hash()
    if near.head(1).collect().is_empty():
        return rows
    copies = near.filter(whole_row.is_in(rows.select(whole_row).to_series().implode())).collect()
    return rows.join(copies, on=SCHEMA.names(), how="anti", nulls_equal=True)
