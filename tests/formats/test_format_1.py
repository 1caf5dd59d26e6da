"""Data that was stored in format 1 opens whole. If this fails, fix the reader: don't write the archive again."""

import shutil

import pytest

from fyke_core.log import Log
from fyke_core.shelf import Shelf
from fyke_stream.rebuild import rebuild
from tests.formats.generate import ARCHIVE, SETTINGS, THEN
from tests.scene import click, engine_at, history, ids


@pytest.fixture
def engine(tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    with engine_at(tmp_path, **SETTINGS) as engine:
        yield engine


@pytest.mark.parametrize("source", ["state", "log"])
def test_users_catalogue_and_bundle_are_as_they_were_left(engine, source):
    if source == "log":
        rebuild(engine.settings)
    ann = engine.user("ann")
    assert [(entry.item, entry.action, entry.ts - THEN) for entry in ann.history] == [
        ("bread", "click", 11),
        ("milk", "click", 12),
        ("tea", "like", 41),
    ]
    assert (ann.consumed_earlier, ann.disliked, ann.exposure_filter.exposures) == (1, 1, 1)
    assert (ann.follows, ann.searches, ann.fields) == (["mill"], ["porridge"], {"city": "Leeds"})
    assert ann.cache == ["figs", "oats"]
    assert set(ids(engine.recall("ann"))) == {"oats", "figs"}
    assert set(ids(engine.recall("new"))) == {"tea", "jam", "bread", "milk", "salt", "rice", "oats", "figs"}
    (oats,) = engine.recall("new", filter={"kind": "grain"}, fields=["title", "author", "grams"]).items
    assert oats.fields == {"title": "Oats", "author": "mill", "grams": 500}
    for channel in ("itemcf", "covisit"):
        result = engine.recall("ann", channels=[channel])
        assert (ids(result), result.model) == (["oats"], Shelf(engine.settings.data).versions()[0])


def test_deletions_still_hold_and_the_log_takes_more(engine):
    engine.ingest([click("erased", "tea", THEN + 20), click("x", "recalled", THEN + 5), click("z", "jam", THEN + 99)])
    assert [history(engine, user) for user in ("erased", "x", "z")] == [[], ["tea", "oats"], ["jam"]]
    assert engine.train().version.startswith("000002-")
    clicks = Log(engine.settings.data).scan().filter(type="click").collect()
    assert clicks.sort("user", "ts").select("user", "item").rows() == [
        *(("ann", name) for name in ("jam", "bread", "milk")),
        *((user, name) for user in "xy" for name in ("tea", "oats")),
        ("z", "jam"),
    ]
