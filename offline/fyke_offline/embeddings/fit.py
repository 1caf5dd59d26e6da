"""The steps that the four embedding channels share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fyke_core.errors import MissingData
from fyke_core.indexes import build_index, unit_rows
from fyke_core.options.embeddings import DeepWalkOptions, SkipGramOptions
from fyke_offline.dataset import Dataset
from fyke_offline.embeddings import skipgram
from fyke_offline.embeddings.corpus import Corpus, shuffled
from fyke_offline.embeddings.inputs import NO_SIDES, Sides
from fyke_offline.embeddings.walks import Graph, random_walks
from fyke_offline.job import Job
from fyke_offline.parallel import LOCAL, Pool, Progress, stage

_ITEMS_PER_DIRECTION = 200  # a catalogue has only so many directions that are not noise, which must not grow

Reader = Callable[[np.random.Generator], Corpus]
"""Gives one epoch's corpus."""


def paired_items(data: Dataset) -> np.ndarray:
    """Marks the items that share a user with another, and so can be learned."""
    is_paired = np.bincount(data.items[np.diff(data.indptr)[data.users] > 1], minlength=data.item_count) > 0
    if not is_paired.any():
        raise MissingData("no user has liked two items yet")
    return is_paired


def history_reader(data: Dataset, options: SkipGramOptions) -> Reader:
    histories, users = Corpus(data.indptr, data.items), np.flatnonzero(np.diff(data.indptr) > 1)
    times = data.times if options.window else np.zeros_like(data.times)
    return lambda random: shuffled(histories, times, random.permutation(users), _seed(random))


def walk_reader(graph: Graph, options: DeepWalkOptions, p: float = 1, q: float = 1, pool: Pool = LOCAL) -> Reader:
    starts = np.flatnonzero(np.diff(graph.indptr))

    def read(random: np.random.Generator) -> Corpus:
        walks = random_walks(graph, random.permutation(starts), options.walk_length, p, q, _seed(random), pool)
        if options.window:
            return walks
        return shuffled(walks, np.zeros(len(walks.items), np.int64), np.arange(len(starts)), _seed(random))

    return read


def fit(
    items: int, reader: Reader, options: SkipGramOptions, seed: int, progress: Progress, sides: Sides = NO_SIDES
) -> np.ndarray:
    """Every item's input vector."""
    random = np.random.default_rng(seed)
    model = skipgram.new_model(items, options, random, sides)
    skipgram.train(model, lambda: reader(random), options, random, progress)
    return skipgram.item_vectors(model)


def finished(vectors: np.ndarray, popularity: np.ndarray, options: SkipGramOptions) -> np.ndarray:
    """The vectors as indexed. Each one's length is its popularity's weight, which inner products then apply."""
    if options.whiten:
        # Skip-gram gives all vectors a few large common directions, which drown out the rest in a mean.
        vectors = vectors - vectors.mean(axis=0)
        variances, axes = np.linalg.eigh(vectors.T @ vectors)
        level = variances[::-1][min(len(vectors) // _ITEMS_PER_DIRECTION, len(variances) - 1)]
        vectors = vectors @ (axes / np.sqrt(np.maximum(variances, max(level, 1e-12))))
    return unit_rows(vectors) * ((1.0 + popularity) ** options.popularity).astype(np.float32)[:, None]


def build_vectors(
    job: Job, kept: np.ndarray, reader: Reader, options: SkipGramOptions, sides: Sides = NO_SIDES
) -> dict[str, Any]:
    """Train, and index the items that `kept` marks."""
    data = job.data
    vectors = fit(data.item_count, reader, options, job.settings.train.seed, stage(job.progress, 0, 0.8), sides)[kept]
    job.out.save(keys=data.item_keys[kept])
    build_index(finished(vectors, data.popularity[kept], options), "inner_product", options.index, job.out.folder)
    job.progress(1)
    return {"items": len(vectors), "dimensions": options.dimensions}


def _seed(random: np.random.Generator) -> int:
    return int(random.integers(1 << 61))
