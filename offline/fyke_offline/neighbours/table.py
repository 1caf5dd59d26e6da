"""Sparse rows, and the best entries in each row of a product of two sets of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fyke_core.accumulator import add_to, drain, new_accumulator
from fyke_core.bundle import PartWriter
from fyke_core.kernels import kernel, mix
from fyke_core.options.neighbours import ItemTableOptions
from fyke_core.prefetch import prefetch
from fyke_offline.dataset import Dataset
from fyke_offline.parallel import Pool, Progress, over_spans


class Rows(NamedTuple):
    """A CSR matrix with fixed types, so that each kernel compiles once. A neighbour table's rows are best first."""

    indptr: np.ndarray  # int64
    columns: np.ndarray  # int32
    values: np.ndarray  # float32

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.indptr)

    def transposed(self, width: int) -> Rows:
        """The values may be of any type here."""
        by_column = sparse.csr_array(self[::-1], shape=(len(self.indptr) - 1, width)).tocsc()
        return Rows(by_column.indptr.astype(np.int64), by_column.indices.astype(np.int32), by_column.data)

    def scaled(self, by_row: np.ndarray | None = None, by_column: np.ndarray | None = None) -> Rows:
        values = self.values
        if by_row is not None:
            values = values * np.repeat(by_row.astype(np.float32), self.sizes)
        if by_column is not None:
            values = values * by_column.astype(np.float32)[self.columns]
        return self._replace(values=values)

    def sampled(self, limit: int, seed: int) -> Rows:
        """At most `limit` entries of each row, drawn evenly."""
        indptr = np.concatenate(([0], np.cumsum(np.minimum(self.sizes, limit))))
        kept = _sample(self.indptr, indptr, seed)
        return Rows(indptr, self.columns[kept], self.values[kept])


def liked_sets(data: Dataset) -> Rows:
    """Users by items, holding ones."""
    return Rows(data.indptr, data.items, np.ones(len(data.items), np.float32))


def kept_per_item(options: ItemTableOptions, items: int) -> int:
    return min(options.neighbours, items, max(options.max_entries // max(items, 1), 1))


def normalised(table: Rows, audience: np.ndarray, options: ItemTableOptions) -> Rows:
    """Gives a popular seed no more say than another, and one with few users less. Changes the table in place."""
    if options.normalise:
        _set_row_sums(table, audience * inverse_power(audience + options.prior, 1))
    return table


def save_table(out: PartWriter, table: Rows, prefix: str = "") -> dict[str, Any]:
    """Returns the facts for the manifest."""
    out.save(**{prefix + name: array for name, array in zip(("indptr", "neighbours", "scores"), table, strict=True)})
    return {"rows": len(table.indptr) - 1, "entries": len(table.columns)}


def inverse_power(values: np.ndarray, power: float) -> np.ndarray:
    """`values ** -power`, and one where a value is zero."""
    return np.where(values > 0, values, 1.0) ** -power


def gather(work: Callable[[int, int], Rows], size: int, progress: Progress, pool: Pool) -> Rows:
    """A table of `size` rows from a kernel that computes the rows from `begin` to `end`."""

    def written(begin: int, end: int) -> Rows:
        indptr, columns, values = work(begin, end)
        return Rows(indptr, columns[: indptr[-1]], values[: indptr[-1]])

    spans = over_spans(written, size, progress, pool)
    indptr = np.concatenate([[0], *(span.sizes for span in spans)]).cumsum()
    table = Rows(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32))
    end = indptr[-1]
    while spans:  # each is freed once copied, so the table is never in memory twice
        span = spans.pop()
        begin = end - span.indptr[-1]
        table.columns[begin:end], table.values[begin:end] = span.columns, span.values
        end = begin
    return table


def best_products(left: Rows, right: Rows, count: int, progress: Progress, pool: Pool) -> Rows:
    """The `count` highest entries in each row of the square matrix `left @ right`, less its diagonal."""
    return gather(lambda begin, end: _products(left, right, count, begin, end), len(left.indptr) - 1, progress, pool)


@kernel
def _products(left: Rows, right: Rows, count: int, begin: int, end: int) -> Rows:
    sums, listed = new_accumulator(len(left.indptr) - 1)
    table = new_span(end - begin, min(count, len(sums)))
    starts, columns, values = right
    for row in range(begin, end):
        size = 0
        for entry in range(left.indptr[row], left.indptr[row + 1]):
            fetch_ahead(left, right, entry)
            middle, weight = left.columns[entry], left.values[entry]
            for other in range(np.uint64(starts[middle]), np.uint64(starts[middle + 1])):
                size = add_to(sums, listed, size, columns[other], weight * values[other])
        sums[row] = 0
        put_row(table, row - begin, drain(sums, listed, size, count))
    return table


@kernel
def fetch_ahead(left: Rows, right: Rows, entry: int) -> int:
    """Start loading the rows of `right` that the entries after this one lead to. Returns where the nearer begins."""
    last = len(left.columns) - 1
    prefetch(right.indptr, left.columns[min(entry + 6, last)])
    start = right.indptr[left.columns[min(entry + 3, last)]]
    for line in range(0, 64, 16):
        prefetch(right.columns, start + line)
        prefetch(right.values, start + line)
    return start


@kernel
def new_span(rows: int, count: int) -> Rows:
    """Room for rows of up to `count` entries. What stays unwritten takes no memory."""
    return Rows(np.zeros(rows + 1, np.int64), np.empty(rows * count, np.int32), np.empty(rows * count, np.float32))


@kernel
def put_row(table: Rows, row: int, entries: tuple[np.ndarray, np.ndarray]) -> None:
    start = table.indptr[row]
    for i in range(len(entries[0])):
        table.columns[start + i], table.values[start + i] = entries[0][i], entries[1][i]
    table.indptr[row + 1] = start + len(entries[0])


@kernel
def _set_row_sums(table: Rows, wanted: np.ndarray) -> None:
    for row in range(len(wanted)):
        values = table.values[table.indptr[row] : table.indptr[row + 1]]
        scale = wanted[row] / max(values.sum(), 1e-45)  # extreme settings can underflow a whole row
        for i in range(len(values)):
            values[i] *= scale


@kernel
def _sample(indptr: np.ndarray, kept_indptr: np.ndarray, seed: int) -> np.ndarray:
    """One random entry from each of as many equal stretches of a row as it keeps."""
    kept = np.empty(kept_indptr[-1], np.int64)
    for row in range(len(indptr) - 1):
        size, wanted = indptr[row + 1] - indptr[row], kept_indptr[row + 1] - kept_indptr[row]
        for i in range(wanted):
            first, beyond = indptr[row] + i * size // wanted, indptr[row] + (i + 1) * size // wanted
            kept[kept_indptr[row] + i] = first + np.int64(mix(first + seed) >> np.uint64(1)) % (beyond - first)
    return kept
