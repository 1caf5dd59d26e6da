"""Locality-sensitive hashing on random projections, probing the adjacent buckets too."""

import math
from pathlib import Path

import numpy as np

from fyke_core.indexes.exact import Found, Index, best_among
from fyke_core.kernels import kernel
from fyke_core.options.index import IndexOptions, Metric

_ROWS_PER_BUCKET = 8


class Lsh(Index):
    """A hash is `floor((v·x + b) / w)` for Euclidean distance, and otherwise the sign of `v·x`.

    A bucket's key is the sum of its hashes times random multipliers. Each table is its rows sorted by key.
    """

    def __init__(self, folder: Path, metric: Metric, options: IndexOptions) -> None:
        super().__init__(folder, metric, options)
        self._planes, self._shifts = self._array("lsh_planes"), self._array("lsh_shifts")
        self._multipliers = self._array("lsh_multipliers")
        self._keys, self._members = self._array("lsh_keys"), self._array("lsh_members")

    @staticmethod
    def build(vectors: np.ndarray, metric: Metric, options: IndexOptions) -> dict[str, np.ndarray]:
        size, dimensions = vectors.shape
        hashes = options.hashes or max(round(math.log2(size / _ROWS_PER_BUCKET)), 1)
        random = np.random.default_rng(0)
        planes = random.standard_normal((options.tables, hashes, dimensions), np.float32)
        shifts = np.zeros((options.tables, hashes), np.float32)
        if metric == "euclidean":
            planes /= options.width * math.sqrt(vectors.var(axis=0).sum()) or 1
            shifts = random.random(shifts.shape, np.float32)
        # One more coordinate, zero in queries, gives all vectors one length, so that angles rank as inner products do.
        squares = np.einsum("ij,ij->i", vectors, vectors)
        padding = np.sqrt(squares.max() - squares)[:, None]
        multipliers = random.integers(1 << 62, size=hashes)
        keys, members = np.empty((options.tables, size), np.int64), np.empty((options.tables, size), np.int32)
        for table in range(options.tables):
            projected = vectors @ planes[table].T + shifts[table]
            if metric == "inner_product":
                projected += padding * random.standard_normal(hashes, np.float32)
            unsorted = _cells(projected, metric == "euclidean") @ multipliers
            members[table] = np.argsort(unsorted)
            keys[table] = unsorted[members[table]]
        return {
            "lsh_planes": planes,
            "lsh_shifts": shifts,
            "lsh_multipliers": multipliers,
            "lsh_keys": keys,
            "lsh_members": members,
        }

    def _approximate(self, vector: np.ndarray, count: int) -> Found | None:
        projected = self._planes @ vector + self._shifts
        cells = _cells(projected, self.is_euclidean)
        steps = np.where(projected - cells < 0.5, -1, 1) if self.is_euclidean else 1 - 2 * cells  # to the nearer side
        own = (cells @ self._multipliers)[:, None]
        rows = _rows_in(self._keys, self._members, np.hstack((own, own + steps * self._multipliers)))
        return best_among(self.vectors, self.is_euclidean, vector, rows, count)


def _cells(projected: np.ndarray, is_euclidean: bool) -> np.ndarray:
    return (np.floor(projected) if is_euclidean else projected > 0).astype(np.int64)


@kernel
def _rows_in(keys: np.ndarray, members: np.ndarray, buckets: np.ndarray) -> np.ndarray:
    """The distinct rows in each table's given buckets."""
    size = keys.shape[1]
    is_found, rows, found = np.zeros(size, np.bool_), np.empty(size + 1, np.int32), 0
    for table in range(len(keys)):
        for bucket in buckets[table]:
            position = np.searchsorted(keys[table], bucket)
            while position < size and keys[table, position] == bucket:
                row = rows[found] = members[table, position]
                found += not is_found[row]
                is_found[row] = True
                position += 1
    return rows[:found]
