"""Damaged bytes are refused with Fyke's own errors, or do no harm."""

import json

import msgpack
import pytest

from fyke_core import events as schema
from fyke_core.bundle import Bundle
from fyke_core.errors import BadInput, Damaged
from fyke_core.ids import user_digest
from fyke_core.live.change import Change
from fyke_core.live.replica import Live
from fyke_core.log import to_frame
from fyke_core.stores.base import START
from fyke_core.stores.sqlite import SqliteStore
from tests.faults.mutation import EVENTS, mutations
from tests.scene import engine_at, event, ids, taste_clicks


@pytest.fixture
def engine(tmp_path):
    with engine_at(tmp_path, store=SqliteStore(None)) as engine:
        engine.ingest(EVENTS)
        yield engine


@pytest.mark.parametrize("encode", [lambda value: json.dumps(value).encode(), msgpack.packb], ids=["json", "msgpack"])
def test_an_event_that_decodes_can_be_applied_logged_and_served(engine, encode):
    accepted = 0
    for seed, sample in enumerate(EVENTS):
        for body in mutations(encode(sample), 300, seed):
            try:
                events = schema.decode(body, engine.settings.actions)
            except BadInput:
                continue
            engine.intake.accept(events)
            assert len(to_frame(events)) == len(events)
            assert "c" not in ids(engine.recall("u", fields=["title"]))
            accepted += 1
    assert accepted > 100


def test_a_damaged_record_is_refused_or_edited_within_its_bounds(engine):
    digest, refused = user_digest("u"), 0
    (good,) = engine.store.read([digest]).records
    for body in mutations(good[8:], 400):
        version = int.from_bytes(engine.store.read([digest]).records[0][:8], "little") + 1
        assert engine.store.commit([digest], [version.to_bytes(8, "little") + body], None)
        try:
            engine.user("u")
            engine.ingest([*EVENTS[2:9], event("merge_user", user="heir", **{"from": "u"})])
            assert set(ids(engine.recall("u"))) <= set("abcd7")
        except Damaged:
            refused += 1
    assert 100 < refused < 400


def test_any_damage_to_a_feed_entry_or_a_snapshot_is_refused(engine):
    (entry,) = engine.store.changes(START, 1)
    snapshot = bytes(engine.recaller.replica.catch_up().encode())
    assert Change.decode(entry.change).ids
    assert Live.decode(snapshot, engine.settings).catalogue.size
    for body in mutations(entry.change, 500):
        with pytest.raises(Damaged):
            Change.decode(body)
    for body in mutations(snapshot, 200):
        with pytest.raises(Damaged):
            Live.decode(body, engine.settings)


def test_any_damage_to_any_file_of_a_bundle_is_refused(tmp_path):
    with engine_at(tmp_path) as engine:
        engine.ingest(taste_clicks(users=30))
        folder = tmp_path / "bundles" / engine.train().version
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    assert len(files) > 3
    for seed, path in enumerate(files):
        good = path.read_bytes()
        for body in [*mutations(good, 40, seed), None]:
            path.write_bytes(body) if body is not None else path.unlink()
            with pytest.raises(Damaged):
                Bundle(folder)
        path.write_bytes(good)
    assert Bundle(folder).parts
