"""Reads the cells of a file's chunks by field, and keeps track of the rows that fail."""

from collections.abc import Callable

import numpy as np
import polars as pl

from fyke_core.errors import BadInput
from fyke_offline.importing import cells
from fyke_offline.importing.cells import Reader
from fyke_offline.importing.chunk import BadRow, Chunk
from fyke_offline.importing.columns import Columns, Use
from fyke_offline.importing.dates import time_reader
from fyke_offline.importing.options import ImportOptions

_FIXED_READERS = {"type": cells.TEXT, "title": cells.TEXT, "query": cells.TEXT}
_FIXED_READERS |= {"hidden": cells.FLAG, "features": cells.OBJECT}


class Table:
    def __init__(self, columns: Columns, options: ImportOptions) -> None:
        self._columns, self._options = columns, options
        self._readers: dict[tuple[str, pl.DataType], Reader] = {}  # a JSON column's type can differ by chunk
        self._notes: dict[str, str] = {}  # by each field or feature that was read

    def start(self, chunk: Chunk) -> None:
        self._chunk = chunk
        self._columns.add(chunk.cells.columns)
        self._is_good = np.ones(len(chunk.lines), np.bool_)
        self._reasons: dict[int, str] = {}

    def good(self) -> pl.Series:
        return pl.Series(self._is_good.copy())

    def reject(self, rows: pl.Series, reason: str | Callable[[int], str]) -> None:
        """A row keeps its first reason."""
        for row in (rows & self.good()).arg_true():
            self.reject_row(row, reason if isinstance(reason, str) else reason(row))

    def reject_row(self, row: int, reason: str) -> None:
        self._is_good[row], self._reasons[row] = False, reason

    def bad_rows(self) -> list[BadRow]:
        rows = list(self._reasons)
        found = (
            zip(self._chunk.lines.gather(rows), self._reasons.values(), self._chunk.cells[rows].to_dicts(), strict=True)
            if rows
            else ()
        )
        return [BadRow(line, reason, {k: v for k, v in row.items() if v is not None}) for line, reason, row in found]

    def is_given(self, field: str) -> pl.Series:
        return self._cells(self._columns.fields.get(field)).is_not_null()

    def field(self, name: str, among: pl.Series | None = None) -> pl.Series:
        """A field's values. Rows whose cell can't be read are rejected: all of them, or those `among` some."""
        use = self._columns.fields[name]
        values = self._read(name, use, lambda sample: self._field_reader(name, sample, use.form), among)
        return (
            values.cast(pl.Float64)
            if values.dtype == pl.Null and name in ("rating", "published", "expires")
            else values
        )

    def feature(self, name: str) -> pl.Series:
        use, separator = self._columns.features[name], self._chunk.separator
        return self._read(
            f"features.{name}", use, lambda sample: cells.feature_reader(name, sample, separator, use.form)
        )

    def reading(self) -> tuple[list[tuple[str, str, str]], list[str]]:
        """Each field or feature that was read, with its column and a note; and the other columns."""
        uses = self._columns.fields | {f"features.{name}": use for name, use in self._columns.features.items()}
        read = [(name, use.column, self._notes[name]) for name, use in uses.items() if name in self._notes]
        return read, [column for column in self._columns.all if column not in (column for _, column, _ in read)]

    def _cells(self, use: Use | None) -> pl.Series:
        if use is None or use.column not in self._chunk.cells.columns:
            return pl.repeat(None, len(self._is_good), eager=True)
        column = self._chunk.cells[use.column]
        if column.dtype in (pl.Categorical, pl.Enum):
            return column.cast(pl.String)
        if column.dtype == pl.Binary:  # older writers don't mark text as such
            return pl.Series(
                [cell.decode(self._options.encoding) if cell else None for cell in column],
                dtype=pl.String,
            )
        return column.fill_nan(None) if column.dtype.is_float() else column

    def _read(
        self, name: str, use: Use, choose: Callable[[pl.Series], Reader], among: pl.Series | None = None
    ) -> pl.Series:
        column = self._cells(use)
        self._notes.setdefault(name, "")
        sample = column.filter(column.is_not_null() if among is None else column.is_not_null() & among)
        if sample.is_empty():
            return pl.repeat(None, len(column), eager=True)
        if (name, column.dtype) not in self._readers:
            try:
                self._readers[name, column.dtype] = choose(sample)
            except BadInput as error:
                raise BadInput(f"column {use.column!r}: {error}") from None
        reader = self._readers[name, column.dtype]
        self._notes[name] = self._notes[name] or reader.note
        if reader.blanks and column.dtype == pl.String and (blank := column.is_in(["", *reader.blanks])).any():
            column = column.set(blank.fill_null(False), None)
        values = reader.read(column)
        failed = values.is_null() & column.is_not_null()
        self.reject(
            failed if among is None else failed & among,
            lambda row: f"{use.column}: {str(column.slice(row, 1).to_list()[0])[:60]!r} is not {reader.expects}",
        )
        return values

    def _field_reader(self, name: str, sample: pl.Series, form: str | None) -> Reader:
        if name in _FIXED_READERS:
            return _FIXED_READERS[name]
        if name in ("ts", "published", "expires"):
            return time_reader(name, sample, self._options.time_format)
        if name in ("lat", "lon", "rating"):
            return cells.number_reader(sample, self._chunk.separator)
        if name in ("items", "rejected"):
            return cells.list_reader(sample, " " if form == "words" else "|;, ")
        if name == "vector":
            return cells.list_reader(sample, "|;, ", float)
        return cells.id_reader(sample, self._chunk.separator is not None, form)
