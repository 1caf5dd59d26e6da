"""Serves item2vec, deepwalk, node2vec and eges: the user is the weighted mean of their last-n's vectors."""

import numpy as np

from fyke_core.kernels import best_of, fast_kernel, fast_leaf_kernel
from fyke_core.recency import recency_curve, seed_weights
from fyke_serving.channels.base import NOTHING, Scored, Source
from fyke_serving.channels.vectors import VectorChannel
from fyke_serving.query import Query

_CLUSTERING_ROUNDS = 3


class Pooled(VectorChannel):
    """With several `interests`, each cluster of the last-n is searched, and an item keeps its best score."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        options = getattr(source.settings.channels, source.name)
        self._interests, self._curve = options.interests, recency_curve(options.recency)

    def vector(self, query: Query) -> np.ndarray | None:
        """One row for each interest."""
        weights = seed_weights(query.likes, query.seed_times, self._curve)
        interests = pool(self.index.vectors, self.table.rows(query.seeds), weights, self._interests)
        return interests if len(interests) else None

    def search(self, query: Query, vector: np.ndarray, count: int) -> Scored:
        if len(vector) == 1:
            return super().search(query, vector[0], count)
        rows, scores = NOTHING
        for interest in vector:
            found = super().search(query, interest, count)
            rows, scores = np.append(rows, found[0]), np.append(scores, found[1])
        rows, scores = best_of(rows, scores, len(rows))
        is_kept = rows < 0  # stays in, so that a short list still means that there are no more
        is_kept[np.unique(rows, return_index=True)[1]] = True
        return rows[is_kept][:count], scores[is_kept][:count]


@fast_kernel
def pool(vectors: np.ndarray, rows: np.ndarray, weights: np.ndarray, interests: int) -> np.ndarray:
    """The unit centres of a weighted spherical k-means over the rows that aren't -1, `interests` of them at most."""
    dimensions = vectors.shape[1]
    points, masses, size = np.empty((len(rows), dimensions), np.float32), np.empty(len(rows), np.float32), 0
    for i in range(len(rows) - 1, -1, -1):
        if rows[i] >= 0:
            for column in range(dimensions):
                points[size, column] = vectors[np.uint32(rows[i]), column]
            _normalise(points, size)
            masses[size] = weights[i]
            size += 1
    centres = np.zeros((min(interests, size), dimensions), np.float32)
    nearest, likeness = np.zeros(size, np.int32), np.full(size, -1, np.float32)
    is_clustered = len(centres) > 1
    for centre in range(len(centres) if is_clustered else 0):  # start from the newest, then the least like any centre
        farthest = np.argmin(likeness)
        for column in range(dimensions):
            centres[centre, column] = points[farthest, column]
        _assign(points, centres[: centre + 1], nearest, likeness)
    for remaining in range(_CLUSTERING_ROUNDS if is_clustered else 1, 0, -1):
        centres[:] = 0
        for point in range(size):
            own, mass = np.uint32(nearest[point]), masses[point]
            for column in range(dimensions):
                centres[own, column] += mass * points[point, column]
        for centre in range(len(centres)):
            _normalise(centres, centre)
        if remaining > 1:
            _assign(points, centres, nearest, likeness)
    return centres


@fast_leaf_kernel
def _assign(points: np.ndarray, centres: np.ndarray, nearest: np.ndarray, likeness: np.ndarray) -> None:
    for point in range(len(nearest)):
        for centre in range(len(centres)):
            cosine = np.float32(0)
            for column in range(points.shape[1]):
                cosine += points[point, column] * centres[centre, column]
            if centre == 0 or cosine > likeness[point]:
                nearest[point], likeness[point] = centre, cosine


@fast_leaf_kernel
def _normalise(vectors: np.ndarray, row: int) -> None:
    square = np.float32(1e-30)
    for column in range(vectors.shape[1]):
        square += vectors[row, column] * vectors[row, column]
    scale = np.float32(1) / np.sqrt(square)
    for column in range(vectors.shape[1]):
        vectors[row, column] *= scale
