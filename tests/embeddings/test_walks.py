"""The item graph, its walks, and the shuffling of histories."""

from collections import Counter

import numpy as np
import pytest

from fyke_core.options.embeddings import DeepWalkOptions
from fyke_offline.embeddings.corpus import Corpus, shuffled
from fyke_offline.embeddings.walks import item_graph, random_walks
from tests.histories import clicks, dataset_of, engine_with


def walks_from(folder, start, histories, length, step=60, p=1, q=1, **options):
    """How often each walk is taken, as shares."""
    with engine_with(folder, clicks(dict(enumerate(histories)), step)) as engine:
        data = dataset_of(engine)
    starts = np.full(40_000, data.item_ids.index_of(start))
    walks = random_walks(item_graph(data, DeepWalkOptions(**options)), starts, length, p, q, seed=1)
    names = "".join(data.item_ids.to_numpy()[walks.items])
    taken = Counter(names[begin:end] for begin, end in zip(walks.indptr, walks.indptr[1:], strict=False))
    return {walk: count / len(starts) for walk, count in taken.items()}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"directed": True}, {"ab": 3 / 4, "ac": 1 / 4}),
        ({"directed": True, "weighted": False}, {"ab": 1 / 2, "ac": 1 / 2}),
        ({"directed": False}, {"ab": 3 / 5, "ac": 1 / 5, "ad": 1 / 5}),
        ({"directed": True, "step": 0}, {"ab": 3 / 5, "ac": 1 / 5, "ad": 1 / 5}),
    ],
    ids=["directed", "unweighted", "undirected", "equal times"],
)
def test_steps_follow_the_weights(tmp_path, options, expected):
    assert walks_from(tmp_path, "a", ["ab", "ab", "ab", "ac", "da"], 2, **options) == pytest.approx(expected, abs=0.01)


def test_a_walk_ends_where_there_is_no_way_on(tmp_path):
    assert walks_from(tmp_path, "a", ["abc"], 10, directed=True) == {"abc": 1}


@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.25, 4), (4, 0.25), (0.5, 0.2), (3, 2)])
def test_node2vec_step_frequencies_follow_p_and_q(tmp_path, p, q):
    # Having come from t to v: t is 0 steps from t, n is 1 and f, whose edge weighs 2, is 2.
    walks = walks_from(tmp_path, "t", ["tv", "tn", "vn", "vf", "vf"], 3, p=p, q=q, directed=False)
    biases = {"tvt": 1 / p, "tvn": 1, "tvf": 2 / q}
    expected = {walk: 0.5 * bias / sum(biases.values()) for walk, bias in biases.items()}
    assert {walk: walks[walk] for walk in biases} == pytest.approx(expected, abs=0.01)


def test_only_runs_of_equal_times_are_shuffled():
    corpus = Corpus(np.array([0, 5, 7]), np.arange(7, dtype=np.int32))
    times = np.array([1, 2, 2, 2, 3, 3, 4])
    orders = Counter(tuple(shuffled(corpus, times, np.array([1, 0]), seed << 8).items) for seed in range(600))
    assert {(*order[:3], order[-1]) for order in orders} == {(5, 6, 0, 4)}
    assert len(orders) == 6 and min(orders.values()) > 70
