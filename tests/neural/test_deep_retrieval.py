"""Beam search, the path step, and the channel's bounded reranking."""

from functools import partial
from itertools import product

import numpy as np
import polars as pl
import pytest
import torch

from fyke_core.towers.beam import beam_search, path_codes, paths_of
from fyke_offline.neural.deep_retrieval import PathLayer
from fyke_offline.neural.paths import reassign
from tests.neural.shop import recalled, share_of, trained

NODES, DEPTH = 4, 3


@torch.no_grad()
def run(layer, users, paths):
    return layer(torch.as_tensor(users), torch.as_tensor(paths)).numpy()


def test_a_full_width_beam_equals_exhaustive_search():
    torch.manual_seed(0)
    layers = [partial(run, PathLayer(8, 16, NODES, earlier + 1)) for earlier in range(DEPTH)]
    users = torch.randn(2, 8).numpy() / 3
    paths, scores = beam_search(layers, users, NODES**DEPTH)
    for user, found, found_scores in zip(users, paths, scores, strict=True):
        exhaustive = {
            path: sum(layers[n](user[None], np.array([[(0, *path[:n])]]))[0, 0, path[n]] for n in range(DEPTH))
            for path in product(range(NODES), repeat=DEPTH)
        }
        assert list(map(tuple, found)) == sorted(exhaustive, key=exhaustive.get, reverse=True)
        assert found_scores == pytest.approx(sorted(exhaustive.values(), reverse=True), abs=1e-5)
        assert np.exp(found_scores).sum() == pytest.approx(1, abs=1e-5)
    assert np.array_equal(paths_of(path_codes(paths, NODES), NODES, DEPTH), paths)


def test_a_narrow_beam_keeps_only_the_best_prefixes():
    first, second = np.log([[[0.6, 0.4]]]), np.log([[0.5, 0.5], [0.1, 0.9]])
    layers = [lambda users, paths: first, lambda users, paths: second[paths[:, :, 1]]]
    assert beam_search(layers, np.zeros((1, 1)), 1)[0][0, 0, 0] == 0
    assert beam_search(layers, np.zeros((1, 1)), 2)[0][0, 0].tolist() == [1, 1]


def test_the_path_step_sums_clickers_and_takes_the_best_paths():
    scores = pl.DataFrame({"item": [0] * 5, "code": [1, 2, 3, 3, 4], "score": [0.1, 0.5, 0.2, 0.2, 0.3]})
    assert sorted(reassign(np.array([[1, 4]]), scores, 0)[0]) == [2, 3]


def test_the_penalty_evens_out_path_sizes():
    """Every item likes path 0 best, then path 1, and so on."""
    items, codes = np.divmod(np.arange(40 * 8), 8)
    scores = pl.DataFrame({"item": items, "code": codes, "score": 0.8**codes})
    start = np.tile([6, 7], (40, 1))
    assert np.bincount(reassign(start, scores, 0).ravel()).tolist() == [40, 40]
    even = reassign(start, scores, 1e-3)
    assert (even[:, 0] != even[:, 1]).all()
    assert np.ptp(np.bincount(even.ravel(), minlength=8)) <= 2


def test_reranking_a_fifth_of_the_catalogue_finds_the_users_genre(tmp_path):
    with trained(tmp_path, "deep_retrieval", scored_share=0.2) as engine:
        channel = engine.models.refresh().channels["deep_retrieval"]
        assert channel.part.array("item_paths").shape == (120, 3)
        found = channel.candidates(np.array(channel.index.vectors[0]), 5)
        assert len(found) == len(set(found)) == 24
        assert 0 in found
        assert share_of(4, recalled(engine, "deep_retrieval", "u4", 5)) == 1
