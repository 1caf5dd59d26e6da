"""The direct way to JSON must decode to just what the ordinary way gives."""

import json

import msgspec
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fyke import Engine
from fyke_core.api import RecallRequest
from fyke_serving.pipeline import Ranking
from fyke_serving.present import items_of
from fyke_serving.spelling import Speller

IDS = ["a", 'quote"\\', "line\n\0", "é😀", "\1" * 256, *map(str, range(40))]
ENTRIES = st.tuples(st.integers(0, len(IDS) - 1), st.floats(-(2**20), 2**20, width=32), st.integers(0, 7))


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    with Engine(tmp_path_factory.mktemp("spelling")) as engine:
        engine.ingest({"type": "item", "item": item} for item in IDS)
        [pipeline] = engine.recaller.pipelines([RecallRequest(channels=["covisit", "content", "trending"])])
        pipeline.run()
        return pipeline


@pytest.fixture(scope="module")
def speller():
    return Speller()


def ranking_of(entries):
    columns = [[entry[column] for entry in entries] for column in range(3)]
    return Ranking(*map(np.array, columns, (np.int32, np.float32, np.int64), strict=True))


@given(entries=st.lists(ENTRIES, unique_by=lambda entry: entry[0]))
@example(entries=[(4, 1e-25, 7), (0, -1e-18, 7)])
@example(entries=[(4, 9e14, 7), (0, 0.0, 0)])
@settings(deadline=None, derandomize=True)
def test_both_ways_agree(pipeline, speller, entries):
    ranking = ranking_of(sorted(entries, key=lambda entry: -abs(entry[1])))
    assert json.loads(bytes(speller.items(ranking, pipeline))) == json.loads(
        msgspec.json.encode(items_of(ranking, pipeline))
    )


@pytest.mark.parametrize("scores", [[np.inf], [1, np.nan], [3e38], [0, -1]])
def test_scores_out_of_the_ordinary_are_left_to_the_ordinary_way(pipeline, speller, scores):
    assert speller.items(ranking_of([(row, score, 1) for row, score in enumerate(scores)]), pipeline) is None
