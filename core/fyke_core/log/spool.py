"""Puts more log rows in time order than fit in memory."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from fyke_core.log.rows import write_parquet

PIECE_BYTES = 384 << 20
ROW_BYTES = 128  # what Polars holds for a row, beside its text
ROW_GROUP = 16_384
IS_ACTIVITY = ~pl.col("type").is_in(["item", "user"])


class Spool:
    """Takes rows in any order. Past one piece, it keeps them as sorted files in `folder`."""

    def __init__(self, folder: Path, piece_bytes: int = PIECE_BYTES) -> None:
        self._folder, self._piece_bytes = folder, piece_bytes
        self._held: list[pl.DataFrame] = []
        self._held_bytes = 0
        self._files: list[Path] = []
        self._marks: list[np.ndarray] = []  # of each file: 64 times that divide it evenly
        self.size = 0
        self.activity = 0  # rows still to be given out, other than those that describe items and users

    def add(self, rows: pl.DataFrame) -> None:
        if len(rows):
            self._held.append(rows)
            self._held_bytes += int(rows.estimated_size()) + ROW_BYTES * len(rows)
            self.size += len(rows)
            self.activity += rows.select(IS_ACTIVITY.sum()).item()
        if self._held_bytes > self._piece_bytes:
            self._spill()

    def add_all(self, rows: pl.LazyFrame) -> None:
        for batch in rows.collect_batches(chunk_size=4 * ROW_GROUP):
            self.add(batch)

    def in_time_order(self) -> Iterator[pl.DataFrame]:
        """Sorted pieces, each of about the same size. Rows with equal times may be in neighbouring pieces."""
        for piece in self._pieces():
            self.activity -= piece.select(IS_ACTIVITY.sum()).item()
            yield piece

    def _pieces(self) -> Iterator[pl.DataFrame]:
        if not self._files:
            if self._held:
                yield self._taken()
            return
        if self._held:
            self._spill()
        rows, time = pl.scan_parquet(self._files, glob=False), pl.col("ts")
        marks = np.sort(np.concatenate(self._marks))
        times, counts = np.unique(marks, return_counts=True)
        crowded = times[counts >= 32]  # a time that fills half a piece is taken alone, file by file
        bounds = np.unique([0, *marks[64::64], *crowded, *(crowded + 1), np.iinfo(np.int64).max]).tolist()
        for begin, end in pairwise(bounds):
            parts = [pl.scan_parquet(file, glob=False) for file in self._files] if begin in crowded else [rows]
            for part in parts:
                if len(piece := part.filter(time >= begin, time < end).collect()):
                    yield piece.sort("ts", maintain_order=True)

    def _taken(self) -> pl.DataFrame:
        rows, self._held, self._held_bytes = pl.concat(self._held), [], 0
        return rows if rows["ts"].is_sorted() else rows.sort("ts", maintain_order=True)

    def _spill(self) -> None:
        rows = self._taken()
        self._files.append(self._folder / f"{len(self._files)}.parquet")
        self._marks.append(rows["ts"].gather(np.arange(64) * len(rows) // 64).to_numpy())
        write_parquet(rows, self._files[-1], compression="lz4", row_group_size=ROW_GROUP)
