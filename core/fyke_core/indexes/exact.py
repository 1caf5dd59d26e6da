"""Exhaustive search, which is also the interface and the fallback of the approximate indexes."""

import math
from pathlib import Path

import numpy as np

from fyke_core.errors import BadInput
from fyke_core.kernels import best_of, fast_kernel, fast_leaf_kernel
from fyke_core.options.index import IndexOptions, Metric
from fyke_core.prefetch import prefetch

Found = tuple[np.ndarray, np.ndarray]
"""Distinct int32 rows and their float32 scores, best first."""

_FLOATS_PER_LINE = 16
_ROWS_AHEAD = 8


class Index:
    """A score is the cosine, the inner product, or minus the squared distance. Any number of threads may search."""

    def __init__(self, folder: Path, metric: Metric, options: IndexOptions) -> None:
        self.folder, self.metric, self.options = folder, metric, options
        self.is_euclidean = metric == "euclidean"
        self.vectors = self._array("vectors")
        self.size, self.dimensions = self.vectors.shape
        self._all_rows = np.arange(self.size, dtype=np.int32)

    @staticmethod
    def build(vectors: np.ndarray, metric: Metric, options: IndexOptions) -> dict[str, np.ndarray]:
        """The arrays that this kind needs beside the vectors, by name."""
        return {}

    def search(self, vector: np.ndarray, count: int) -> Found:
        """The best `count` rows, or all of them if there are fewer."""
        vector, count = self.prepared(vector), min(count, self.size)
        found = self._approximate(vector, count) if count > 0 else None
        if found is not None and len(found[0]) == count:
            return found
        return best_among(self.vectors, self.is_euclidean, vector, self._all_rows, count)

    def search_among(self, vector: np.ndarray, rows: np.ndarray, count: int) -> Found:
        """Exactly the best `count` of these distinct rows. Rows outside the index, such as -1, are left out."""
        rows = rows[(rows >= 0) & (rows < self.size)].astype(np.int32, copy=False)
        return best_among(self.vectors, self.is_euclidean, self.prepared(vector), rows, count)

    def prepared(self, vector: np.ndarray) -> np.ndarray:
        """A checked float32 copy of a query, of unit length for cosine."""
        vector = np.array(vector, np.float32)
        if vector.shape != (self.dimensions,):
            raise BadInput(f"the index holds vectors of {self.dimensions} numbers, not of shape {vector.shape}")
        length = math.sqrt(vector.dot(vector))
        if not math.isfinite(length):
            raise BadInput("a query vector must be finite")
        if self.metric == "cosine" and length > 0:
            vector /= length
        return vector

    def _approximate(self, vector: np.ndarray, count: int) -> Found | None:
        """A quicker search, if this kind has one. Finding too few rows falls back to scanning them all."""
        return None

    def _array(self, name: str) -> np.ndarray:
        return np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r", allow_pickle=False))


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Each row scaled to length one; a row of zeros stays."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return vectors / np.where(lengths > 0, lengths, 1)[:, None]


@fast_kernel
def best_among(vectors: np.ndarray, is_euclidean: bool, vector: np.ndarray, rows: np.ndarray, count: int) -> Found:
    scores = np.empty(len(rows), np.float32)
    score_rows(vectors, is_euclidean, vector, rows, len(rows), scores)
    return best_of(rows, scores, count)


@fast_leaf_kernel
def score_rows(
    vectors: np.ndarray, is_euclidean: bool, vector: np.ndarray, rows: np.ndarray, size: int, scores: np.ndarray
) -> None:
    """Score the first `size` of `rows`. Waiting for memory dominates, so rows are fetched well before their turn."""
    dimensions = len(vector)
    for i in range(-_ROWS_AHEAD, size):
        if i + _ROWS_AHEAD < size:
            for column in range(0, dimensions, _FLOATS_PER_LINE):
                prefetch(vectors, rows[i + _ROWS_AHEAD] * dimensions + column)
        if i < 0:
            continue
        row, total = np.uint32(rows[i]), np.float32(0)
        if is_euclidean:
            for column in range(dimensions):
                gap = vectors[row, column] - vector[column]
                total -= gap * gap
        else:
            for column in range(dimensions):
                total += vectors[row, column] * vector[column]
        scores[i] = total
