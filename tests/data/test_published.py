"""Public data sets, as their publishers' files are."""

import pytest

from tests.data.reading import read_paths

FILES = {
    "globo/*.csv": ({}, 3298, {"user": "0", "item": "157541", "ts": 1506826828020 * 10**6}),
    "ml-100k/ml-100k.inter": ({"min_rating": 4}, 55_375, {"user": "259", "item": "255"}),
    "ml-100k/u.data": (
        {"mapping": {"user": 1, "item": 2, "ts": 4}},
        100_000,
        {"user": "196", "item": "242", "ts": 881250949 * 10**9},
    ),
    "ml-100k/u.item": (
        {"mapping": {"item": 1, "title": 2, "published": 3}, "encoding": "latin-1"},
        1682,
        {"item": "543", "title": "Misérables, Les (1995)", "published": 788918400},
    ),
    "ml-100k/u.user": (
        {"mapping": {"user": 1, "age": 2, "gender": 3, "job": 4, "zip": 5}},
        943,
        {"user": "8", "features": {"age": 36, "gender": "M", "job": "administrator", "zip": "05201"}},
    ),
    "ml-latest-small/ratings.csv": ({}, 100_836, {"user": "1", "item": "3", "ts": 964981247 * 10**9}),
    "ml-latest-small/movies.csv": (
        {},
        9742,
        {
            "item": "11",
            "title": "American President, The (1995)",
            "features": {"genres": ["Comedy", "Drama", "Romance"]},
        },
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_a_published_file_loads_whole(shared_data, tmp_path, name):
    options, count, sample = FILES[name]
    result = read_paths(f"{shared_data}/as-published/{name}", tmp_path, **options)
    assert (len(result.events), result.bad) == (count, [])
    assert tuple(sample.values()) in result.fields(*sample)
