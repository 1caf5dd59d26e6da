"""Puts items on the paths of Deep Retrieval."""

from functools import partial

import numpy as np
import polars as pl
from scipy.cluster import vq

from fyke_core.kernels import kernel
from fyke_core.towers.beam import beam_search

CANDIDATES = 24  # paths kept for each item
_SWEEPS = 3
_CLUSTERED_ITEMS = 50_000
_KMEANS_STEPS = 10
_ITEMS_AT_ONCE = 4096


def fit_centroids(vectors: np.ndarray, nodes: int, depth: int, random: np.random.Generator) -> np.ndarray:
    """Residual k-means [depth, nodes, dimensions]: a vector is near the sum of one centroid from each layer."""
    residuals, layers = random.permutation(vectors)[:_CLUSTERED_ITEMS], []
    for _ in range(depth):
        centroids = np.resize(random.permutation(residuals), (nodes, vectors.shape[1]))
        for _ in range(_KMEANS_STEPS):
            nearest = vq.vq(residuals, centroids)[0]
            for node in np.unique(nearest):
                centroids[node] = residuals[nearest == node].mean(axis=0)
        residuals = residuals - centroids[nearest]
        layers.append(centroids)
    return np.stack(layers)


def nearest_paths(vectors: np.ndarray, centroids: np.ndarray, count: int) -> np.ndarray:
    """[items, count, depth]: the paths whose centroids sum nearest to each vector."""

    def closer(layer: int, vectors: np.ndarray, paths: np.ndarray) -> np.ndarray:
        residuals = vectors[:, None] - centroids[np.arange(layer), paths[:, :, 1:]].sum(axis=2)
        return 2 * residuals @ centroids[layer].T - np.square(centroids[layer]).sum(axis=1)

    layers = [partial(closer, layer) for layer in range(len(centroids))]
    blocks = np.array_split(vectors, len(vectors) // _ITEMS_AT_ONCE + 1)
    return np.concatenate([beam_search(layers, block, 2 * count)[0][:, :count] for block in blocks])


def reassign(codes: np.ndarray, scores: pl.DataFrame, penalty: float) -> np.ndarray:
    """Better paths [items, J], from rows of `item`, `code` and `score` that add up to each pair's score.

    One path is replaced at a time, to minimise `-log Σ score + penalty · Σ (items on a path)⁴`.
    """
    summed = (
        scores.group_by("item", "code")
        .agg(pl.sum("score"))
        .sort("item", "score", "code", descending=[False, True, False])
    )
    is_current = (codes[summed["item"].to_numpy()] == summed["code"].to_numpy()[:, None]).any(axis=1)
    best = summed.filter((pl.int_range(pl.len()).over("item") < CANDIDATES) | pl.Series(is_current))
    distinct, paths = np.unique(np.concatenate((codes.ravel(), best["code"].to_numpy())), return_inverse=True)
    chosen = paths[: codes.size].reshape(codes.shape)
    bounds = np.searchsorted(best["item"].to_numpy(), np.arange(len(codes) + 1))
    sizes = np.bincount(chosen.ravel(), minlength=len(distinct))
    _descend(chosen, sizes, bounds, paths[codes.size :], best["score"].to_numpy().astype(np.float64), float(penalty))
    return distinct[chosen]


@kernel
def _descend(
    chosen: np.ndarray,
    sizes: np.ndarray,
    bounds: np.ndarray,
    candidates: np.ndarray,
    scores: np.ndarray,
    penalty: float,
) -> None:
    for _ in range(_SWEEPS):
        for item in range(len(chosen)):
            for slot in range(chosen.shape[1]):
                path, chosen[item, slot] = chosen[item, slot], -1
                sizes[path] -= 1
                others, lowest = 1e-30, np.inf
                for i in range(bounds[item], bounds[item + 1]):
                    others += scores[i] * (candidates[i] in chosen[item])
                for i in range(bounds[item], bounds[item + 1]):
                    size = float(sizes[candidates[i]])
                    cost = penalty * ((size + 1) ** 4 - size**4) - np.log(others + scores[i])
                    if cost < lowest and candidates[i] not in chosen[item]:
                        path, lowest = candidates[i], cost
                chosen[item, slot] = path
                sizes[path] += 1
