"""An inverted file: Faiss's k-means divides the vectors into regions, and a search scans the nearest few."""

import math
from pathlib import Path

import numpy as np

from fyke_core.indexes.exact import Found, Index, best_among
from fyke_core.options.index import IndexOptions, Metric

_CANDIDATES_PER_RESULT = 8


class Ivf(Index):
    """Region r holds the rows `members[starts[r]:starts[r + 1]]`."""

    def __init__(self, folder: Path, metric: Metric, options: IndexOptions) -> None:
        super().__init__(folder, metric, options)
        self._centroids, self._members = self._array("ivf_centroids"), self._array("ivf_members")
        self._starts = self._array("ivf_starts")
        self._regions = np.arange(len(self._centroids), dtype=np.int32)

    @staticmethod
    def build(vectors: np.ndarray, metric: Metric, options: IndexOptions) -> dict[str, np.ndarray]:
        import faiss

        regions = min(options.regions or 2 * math.isqrt(len(vectors)), len(vectors))
        means = faiss.Kmeans(
            vectors.shape[1], regions, niter=10, spherical=metric == "cosine", min_points_per_centroid=1
        )
        means.train(vectors)
        region_of_row = means.assign(vectors)[1]
        members = np.argsort(region_of_row, kind="stable").astype(np.int32)
        starts = np.searchsorted(region_of_row[members], np.arange(regions + 1))
        return {"ivf_centroids": np.asarray(means.centroids), "ivf_members": members, "ivf_starts": starts}

    def _approximate(self, vector: np.ndarray, count: int) -> Found | None:
        regions = len(self._regions)
        probes = max(self.options.probes, _CANDIDATES_PER_RESULT * count * regions // self.size)
        nearest = best_among(self._centroids, self.is_euclidean, vector, self._regions, probes)[0]
        spans = zip(self._starts[nearest].tolist(), self._starts[nearest + 1].tolist(), strict=True)
        rows = np.concatenate([self._members[begin:end] for begin, end in spans])
        return best_among(self.vectors, self.is_euclidean, vector, rows, count)
