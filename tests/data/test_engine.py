"""Import, export and deletion, on a real engine."""

import csv
import json
import os
import resource
import subprocess
import sys

import polars as pl
import pytest

from fyke import Engine, exporting
from fyke.cli.importing import split_mapping
from fyke.demo.world import World
from fyke_core.errors import BadInput
from fyke_core.events import to_wire
from fyke_core.log import Log, to_events
from fyke_offline.parallel import silent
from fyke_offline.tables import write_table
from fyke_stream import bulk
from fyke_stream.rebuild import rebuild
from tests.scene import history


@pytest.fixture
def engine(tmp_path):
    with Engine(tmp_path / "data") as engine:
        yield engine


def ids(result):
    return {item.id for item in result.items}


def test_bulk_loading_gives_the_state_that_ingesting_does(tmp_path, engine, monkeypatch):
    small = {"RECENT_ROWS": 500, "RECENT_CHUNK_ROWS": 200, "MAX_CHUNK_ITEMS": 1500, "ROWS_PER_COMMIT": 400}
    for name, value in small.items():
        monkeypatch.setattr(bulk, name, value)
    world, done = World(items=200, users=30), []
    rows = world.rows(3000)
    engine.load(rows.sample(fraction=1, shuffle=True, seed=0), done.append)
    assert sum(done) == len(rows)
    with Engine(tmp_path / "other") as other:
        other.ingest(map(to_wire, to_events(rows)))
        for user in world.user_ids:
            assert engine.user(user).history == other.user(user).history != []
            assert ids(engine.recall(user, 200)) == ids(other.recall(user, 200))


def test_importing_twice_changes_nothing_and_a_later_edit_wins(tmp_path, engine):
    items, clicks = tmp_path / "items.csv", tmp_path / "clicks.csv"
    items.write_text("item,title\na,Old\nb,Bee\n")
    os.utime(items, (1e9, 1e9))
    clicks.write_text("user,item\nu,b\n")
    engine.import_files([items, clicks])
    engine.ingest({"type": "item", "item": "a", "title": "Live"})
    engine.compact()
    head, count = engine.store.read([]).head, Log(engine.settings.data).rows()
    engine.import_files(clicks)
    assert engine.store.read([]).head == head
    engine.import_files(items)
    engine.compact()
    assert Log(engine.settings.data).rows() == count and history(engine, "u") == ["b"]
    assert [item.fields for item in engine.recall("u", fields=["title"]).items] == [{"title": "Live"}]
    items.write_text("item,title\na,Edited\n")
    engine.import_files(items)
    assert [item.fields for item in engine.recall("u", fields=["title"]).items] == [{"title": "Edited"}]


def test_an_imported_event_with_an_id_counts_once(tmp_path, engine):
    (tmp_path / "a.csv").write_text("type,id,user,item,ts\nclick,e,u,a,200\nclick,e,u,b,100\n")
    engine.import_files(tmp_path / "a.csv")
    assert history(engine, "u") == ["b"]


def test_nothing_is_loaded_if_a_later_file_fails(tmp_path, engine):
    (tmp_path / "a.csv").write_text("user,item\nu,a\n")
    (tmp_path / "b.csv").write_bytes("user,item\nu,é\n".encode("cp1252"))
    with pytest.raises(BadInput, match=r"b\.csv"):
        engine.import_files(f"{tmp_path}/*.csv")
    assert history(engine, "u") == [] and not Log(engine.settings.data).files()


def test_deletion_survives_compaction_a_rebuild_and_a_replay(tmp_path, engine):
    earlier = [
        {"type": "click", "user": "erased-guest", "item": "a", "ts": 100},
        {"type": "merge_user", "user": "erased-user", "from": "erased-guest", "ts": 101},
        {"type": "search", "user": "erased-user", "query": "erased" + " words" * 600, "ts": 102},
        {"type": "click", "user": "erased-user", "item": "b", "ts": 103},
        *({"type": "click", "user": "kept", "item": item, "ts": 104} for item in ("a", "b", "x", "back")),
    ]
    engine.ingest(earlier)
    engine.ingest({"type": "delete_user", "user": "erased-user", "ts": 200})
    engine.ingest([{"type": "delete_item", "item": item, "ts": 200} for item in ("x", "back")])
    engine.ingest({"type": "item", "item": "back", "ts": 300})
    engine.compact()
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"erased" in path.read_bytes()]
    assert "erased" not in repr(pl.read_parquet(Log(engine.settings.data).storage.folder / "*.parquet").rows())
    rebuild(engine.settings)
    engine.ingest(earlier)
    assert history(engine, "erased-user") == history(engine, "erased-guest") == []
    assert ids(engine.recall("someone")) == {"a", "b", "back"}
    engine.ingest({"type": "click", "user": "erased-user", "item": "a"})
    assert history(engine, "erased-user") == ["a"]


def test_exported_lists_equal_recalls_and_use_up_no_retrievals(tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "ROWS_AT_ONCE", 30)
    with Engine(tmp_path / "data", channels={"cache": {"retrievals": 1}}) as engine:
        engine.load(World(items=80, users=10).rows(400))
        engine.ingest({"type": "ranked", "user": "u1", "items": ["only-ranked"]})
        path = tmp_path / "out.parquet"
        for _ in range(2):
            assert exporting.export_recommendations(engine, path, silent, k=10) == 100
        exported = pl.read_parquet(path).filter(user="u1")
        recalled = engine.recall("u1", 10).items
        expected = [(rank, item.id, " ".join(item.channels)) for rank, item in enumerate(recalled, 1)]
        assert exported.select("rank", "item", "channels").rows() == expected
        assert "cache" in " ".join(exported["channels"])
        engine.ingest({"type": "item", "item": "i1", "hidden": True})
        exporting.export_neighbours(engine, path, silent, k=3)
        exported = pl.read_parquet(path)
        assert exported.filter(item="i2")["neighbour"].to_list() == [item.id for item in engine.similar("i2", 3).items]
        assert "i1" not in {*exported["item"], *exported["neighbour"]}


@pytest.mark.parametrize("room", [0, 900_000], ids=["for nothing", "for a piece"])
@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_an_export_that_finds_no_room_raises_the_systems_error_and_spares_the_old_file(tmp_path, name, room):
    (tmp_path / name).write_text("old")
    piece, limits = pl.select(number=pl.int_range(100_000).hash()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_table([piece, piece], piece.schema, tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_formulas_stay_text_in_csv_and_unchanged_elsewhere(tmp_path, engine):
    engine.ingest([{"type": "item", "item": "=1+1", "title": "@SUM(A1)"}, {"type": "click", "user": -5, "item": "b"}])
    for name in ("out.csv", "out.jsonl"):
        exporting.export_recommendations(engine, tmp_path / name, silent)
    [row] = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (row["user"], row["item"], row["title"]) == ("-5", "'=1+1", "'@SUM(A1)")
    assert json.loads((tmp_path / "out.jsonl").read_text())["title"] == "@SUM(A1)"


def test_vectors_are_the_bundles_less_deleted_items_and_can_be_imported(tmp_path):
    with Engine(tmp_path / "data", train={"learn_blend": False}) as engine:
        with pytest.raises(BadInput, match="fyke train"):
            exporting.export_vectors(engine, tmp_path / "out.csv", None)
        engine.load(World(items=40, users=30).rows(1000))
        engine.train("item2vec")
        engine.ingest({"type": "delete_item", "item": "i3"})
        vectors = engine.models.refresh().parts["item2vec"].array("vectors")
        assert exporting.export_vectors(engine, tmp_path / "out.csv", None) == len(vectors) - 1
        engine.import_files(tmp_path / "out.csv")
        item = engine.recall(k=1, fields=["vector"]).items[0]
        assert abs(vectors - item.fields["vector"]).max(axis=1).min() < 1e-6


def test_a_users_export_holds_their_guests_events_and_can_be_imported(tmp_path, engine):
    engine.ingest([{"type": "click", "user": user, "item": user} for user in ("guest", "ann", "bob")])
    engine.ingest({"type": "merge_user", "user": "ann", "from": "guest"})
    engine.ingest({"type": "exposure", "user": "ann", "items": ["bob"]})
    assert [exporting.export_user(engine, tmp_path / f"ann.{end}", "ann") for end in ("jsonl", "csv")] == [4, 4]
    with Engine(tmp_path / "other") as other:
        other.import_files(tmp_path / "ann.jsonl")
        assert other.user("ann").history == engine.user("ann").history and history(other, "ann") == ["guest", "ann"]


@pytest.mark.parametrize(
    ("files", "flags"),
    [(["f", "item=b c"], ["user=1"]), (["f"], ["user=1", "item=b c"]), (["f"], ["user=1,item=b c"])],
)
def test_ways_to_write_a_mapping(files, flags):
    assert split_mapping(files, flags) == (["f"], {"user": "1", "item": "b c"})


def test_a_user_error_is_one_line_and_a_failure(tmp_path):
    (tmp_path / "real.txt").write_text("1,2\n")
    for arguments, message in [
        (["import", "real.txt"], "--map user=COL"),
        (["export", "vectors", "out.xlsx"], "must end in"),
        (["export", "vectors", "out.csv", "-k", "5"], "doesn't take -k"),
        (["export", "neighbours", "out.csv", "--user", "ann"], "doesn't take --user"),
        (["export", "user", "out.csv"], "needs --user"),
        (["export", "neighbours", "out.csv", "--data", "mistyped"], "no folder mistyped"),
        (["compact", "--data", "mistyped"], "no folder mistyped"),
        (["import", "real.txt", "--type", "like", "--type", "share"], "one type"),
        (["models", "--rollback", "--use", "1"], "not both"),
        (["demo", "--data", "."], "didn't generate"),
    ]:
        run = subprocess.run([sys.executable, "-m", "fyke", *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 1 and message in run.stderr and run.stderr.count("\n") == 1
