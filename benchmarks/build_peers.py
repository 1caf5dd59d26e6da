"""Other libraries' builds. Each function converts the data, untimed, and returns the call to time.

`pip install -e '.[bench]'` installs all but two. PecanPy needs `pip install --no-deps pecanpy`, as its type annotations
library asks for NumPy 1. It also needs gensim 4.4, which has no wheel for Python 3.14, and builds only once its C files
are regenerated with Cython.
"""

import sys
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

import numba
import numpy as np
from scipy import sparse

from fyke_core.options.embeddings import Node2VecOptions, SkipGramOptions
from fyke_core.options.neighbours import SwingOptions
from fyke_offline.embeddings.walks import Graph

Build = Callable[[], Any]


def implicit_cosine(matrix: sparse.csr_array, count: int) -> Build:
    from implicit.nearest_neighbours import CosineRecommender

    model = CosineRecommender(K=count + 1, num_threads=numba.get_num_threads())  # an item is its own first neighbour
    doubles = _narrow(matrix).astype(np.float64)

    def build() -> Any:
        with warnings.catch_warnings(action="ignore"):  # about a conversion that it makes itself
            model.fit(doubles, show_progress=False)
        return model.similarity

    return build


def similaripy_cosine(matrix: sparse.csr_array, count: int) -> Build:
    import similaripy

    by_item, threads = _narrow(matrix).T.tocsr(), numba.get_num_threads()
    return lambda: similaripy.cosine(by_item, k=count + 1, verbose=False, num_threads=threads)


def _narrow(matrix: sparse.csr_array) -> sparse.csr_matrix:
    """With sorted 32-bit indices."""
    narrow = sparse.csr_matrix((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
    return narrow.sorted_indices()


def librecommender_swing(matrix: sparse.csr_array, options: SwingOptions) -> Build:
    """LibRecommender's `Swing.fit` is these calls into recfarm, its Rust half, which installs without TensorFlow."""
    import recfarm

    def listed(rows: sparse.csr_matrix) -> SimpleNamespace:
        ones = [1.0] * rows.nnz
        return SimpleNamespace(
            sparse_indices=rows.indices.tolist(), sparse_indptr=rows.indptr.tolist(), sparse_data=ones
        )

    by_user, cache_size = _narrow(matrix), 100_000_000
    consumed = dict(enumerate(items.tolist() for items in np.split(by_user.indices, by_user.indptr[1:-1])))
    sides = listed(by_user), listed(by_user.T.tocsr())
    model = recfarm.Swing(options.neighbours, options.alpha, cache_size, *matrix.shape, *sides, consumed, 0.0)

    def build() -> Any:
        model.compute_swing(numba.get_num_threads())
        return model

    return build


def gensim(sequences: list[np.ndarray], items: int, options: SkipGramOptions, epochs: int) -> Build:
    from gensim.models import Word2Vec

    sentences = [sequence.tolist() for sequence in sequences]

    def build() -> np.ndarray:
        words = Word2Vec(
            sentences,
            vector_size=options.dimensions,
            window=options.window,
            negative=round(options.negatives),
            sg=1,
            min_count=1,
            epochs=epochs,
            workers=numba.get_num_threads(),
        ).wv
        vectors = np.zeros((items, options.dimensions), np.float32)
        vectors[words.index_to_key] = words.vectors
        return vectors

    return build


def pecanpy(graph: Graph, options: Node2VecOptions) -> tuple[Build, Build]:
    """The build, and a call that does little but compile, as PecanPy does anew in every build."""
    sys.modules.setdefault("nptyping", MagicMock())  # only annotates, and fails to import with NumPy 2
    from pecanpy.pecanpy import SparseOTF

    size = len(graph.indptr) - 1
    weights = sparse.csr_array((np.ones(len(graph.targets), np.float32), graph.targets, graph.indptr), (size, size))
    weights.sum_duplicates()
    model = SparseOTF(options.p, options.q, workers=numba.get_num_threads(), random_state=1)
    model.indptr, model.indices = weights.indptr.astype(np.uint32), weights.indices.astype(np.uint32)
    model.data = weights.data
    model.set_node_ids(list(map(str, range(size))))
    steps = options.walk_length - 1
    return (
        lambda: model.embed(options.dimensions, options.epochs, steps, options.window),
        lambda: model.simulate_walks(1, 1),
    )
