"""One contract for the four indexes and three metrics."""

import subprocess
import sys

import hnswlib
import numpy as np
import pytest

from fyke_core.errors import BadInput, Damaged
from fyke_core.indexes import build_index, load_index
from fyke_core.indexes.exact import Index
from fyke_core.indexes.hnsw import graph_arrays
from fyke_core.options.index import IndexOptions

KINDS = ("exact", "hnsw", "ivf", "lsh")
METRICS = ("cosine", "inner_product", "euclidean")
SIZE, DIMENSIONS = 4000, 20


def clustered(size, seed):
    centres = np.random.default_rng(0).normal(size=(40, DIMENSIONS))
    random = np.random.default_rng(seed)
    points = centres[random.integers(40, size=size)] + 0.4 * random.normal(size=(size, DIMENSIONS))
    return points * random.uniform(0.7, 1.3, (size, 1))


VECTORS, QUERIES = clustered(SIZE, 1), clustered(30, 2)


def true_scores(metric, query, vectors=VECTORS):
    if metric == "euclidean":
        return -((vectors - query) ** 2).sum(axis=1)
    lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(query) if metric == "cosine" else 1
    return vectors @ query / lengths


def built(folder, vectors, metric="cosine", **options):
    build_index(vectors, metric, IndexOptions(**options), folder)
    return load_index(folder)


@pytest.fixture(scope="module", params=[(kind, metric) for kind in KINDS for metric in METRICS], ids="-".join)
def index(request, tmp_path_factory):
    kind, metric = request.param
    return built(tmp_path_factory.mktemp("index"), VECTORS, metric, kind=kind, probes=8)


def test_finds_the_nearest_with_their_true_scores(index):
    found = 0
    for query in QUERIES:
        expected = true_scores(index.metric, query)
        rows, scores = index.search(query, 20)
        assert (rows.dtype, scores.dtype, len(set(rows))) == (np.int32, np.float32, 20)
        assert np.all(np.diff(scores) <= 0)
        np.testing.assert_allclose(scores, expected[rows], rtol=1e-4, atol=1e-4)
        found += len(set(rows) & set(np.argsort(-expected)[:20]))
    assert found / (20 * len(QUERIES)) >= (1 if type(index) is Index else 0.95)


def test_an_approximate_index_does_not_scan_everything(index, monkeypatch):
    monkeypatch.setattr(index, "_all_rows", np.empty(0, np.int32))
    assert len(index.search(QUERIES[0], 20)[0]) == (0 if type(index) is Index else 20)


def test_a_subset_is_searched_exactly(index):
    subset = np.arange(0, SIZE, 37)
    rows, _ = index.search_among(QUERIES[0], np.append(subset, [-1, SIZE]), 10)
    assert rows.tolist() == subset[np.argsort(-true_scores(index.metric, QUERIES[0])[subset])[:10]].tolist()


@pytest.mark.parametrize("count", [0, 1, 160, 1500, SIZE + 5])
def test_the_list_is_full(index, count):
    assert len(set(index.search(QUERIES[1], count)[0])) == min(count, SIZE)


@pytest.mark.parametrize("query", [np.ones(DIMENSIONS + 1), np.ones((1, DIMENSIONS)), np.full(DIMENSIONS, np.nan)])
def test_a_bad_query_is_refused(index, query):
    with pytest.raises(BadInput):
        index.search(query, 5)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [0, 1, 3])
def test_a_tiny_index_has_no_padding(tmp_path, kind, metric, size):
    rows, _ = built(tmp_path, VECTORS[:size], metric, kind=kind).search(QUERIES[0], 100)
    assert rows.tolist() == np.argsort(-true_scores(metric, QUERIES[0], VECTORS[:size])).tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_equal_and_zero_vectors_still_fill_the_list(tmp_path, kind):
    index = built(tmp_path, np.repeat([[0.0, 0], [1, 0]], 300, axis=0), kind=kind, beam=8)
    for query in ([1, 0], [0, 0]):
        rows, scores = index.search(np.array(query), 30)
        assert len(set(rows)) == 30 and np.isfinite(scores).all()


def test_vectors_that_are_not_finite_are_refused(tmp_path):
    with pytest.raises(BadInput, match="finite"):
        built(tmp_path, np.array([[1, np.nan]]))


def test_a_missing_folder_or_truncated_file_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        built(tmp_path / "absent", VECTORS[:50])
    built(tmp_path, VECTORS[:50])
    path = tmp_path / "hnsw_bottom.npy"
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(Damaged):
        load_index(tmp_path)


def test_the_kernel_answers_as_hnswlib_does_on_its_graph(tmp_path):
    built(tmp_path, VECTORS, "euclidean", beam=5)
    graph = hnswlib.Index("l2", DIMENSIONS)
    graph.init_index(SIZE, M=3, ef_construction=10)  # so poor that a different walk would find different rows
    order = np.random.default_rng(0).permutation(SIZE)
    graph.add_items(VECTORS[order], order)
    for name, array in graph_arrays(graph).items():
        np.save(tmp_path / f"{name}.npy", array)
    index = load_index(tmp_path)
    graph.set_ef(10 + 5)
    assert [index.search(query, 10)[0].tolist() for query in QUERIES] == graph.knn_query(QUERIES, 10)[0].tolist()


def test_serving_needs_neither_faiss_nor_hnswlib():
    code = "import sys, fyke_core.indexes; sys.exit('faiss' in sys.modules or 'hnswlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
