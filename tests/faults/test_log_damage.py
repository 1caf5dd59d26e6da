"""A damaged or foreign file in the log gets one error that names it, from whatever reads the log."""

import io
import re

import polars as pl
import pytest
from typer.testing import CliRunner

from fyke.cli import app
from fyke_core.errors import Damaged
from fyke_core.log import SCHEMA, Log, as_rows, to_events
from fyke_core.stores.sqlite import SqliteStore
from fyke_offline.dataset import load_dataset
from fyke_stream.apply import Applier
from fyke_stream.bulk import apply_log
from tests.faults.mutation import EVENTS, mutations
from tests.scene import engine_at, history, taste_clicks

CLICK = {"ts": 1, "type": "click", "user": "u", "item": "a"}


def parquet(table):
    table.write_parquet(encoded := io.BytesIO())
    return encoded.getvalue()


def one_row(**changes):
    return parquet(as_rows(pl.DataFrame([CLICK | changes])))


FOREIGN = {
    "ratings.parquet": one_row(),
    "1-empty-1.parquet": b"",
    "1-cut-1.parquet": one_row()[:-1],
    "1-miscounted-2.parquet": one_row(),
    "1-fewer_columns-1.parquet": parquet(pl.DataFrame([CLICK])),
    "1-more_columns-1.parquet": parquet(as_rows(pl.DataFrame([CLICK])).with_columns(rating=5)),
    "1-other_types-1.parquet": parquet(pl.DataFrame([dict.fromkeys(SCHEMA, 1)])),
    "1-no_time-1.parquet": one_row(ts=None),
    "1-no_user-1.parquet": one_row(user=None),
    "1-no_query-1.parquet": one_row(type="search"),
    "1-not_json-1.parquet": one_row(type="item", rest="{"),
    "1-unknown_field-1.parquet": one_row(type="item", rest='{"colour": 1}'),
    "1-rows-1.tombstones": one_row(),
    "1-short_hash-1.tombstones": parquet(pl.DataFrame([{"kind": "user", "hash": b"x", "after": -1, "until": 1}])),
}


@pytest.fixture
def engine(tmp_path):
    """Its log has a compacted file, one of tombstones, and an appended one."""
    with engine_at(tmp_path / "data") as engine:
        engine.ingest(taste_clicks(users=5) + EVENTS)
        engine.compact()
        engine.ingest(EVENTS)
        engine.intake.tidy()
        yield engine


def test_a_foreign_file_is_named_and_left_where_it_is(data):
    log = Log(data)
    log.append(as_rows(pl.DataFrame([CLICK])))
    for name, body in FOREIGN.items():
        log.storage.write(name, body)
        for read in (log.scan, log.compact):
            with pytest.raises(Damaged, match=re.escape(name)):
                read()
        assert log.storage.read(name) == body
        log.storage.remove([name])
    assert len(log.scan().collect()) == 1


def test_any_damage_is_named_or_leaves_rows_that_can_be_used(engine):
    log, outcomes = Log(engine.settings.data), []
    # The compacted file's rows with equal times are in no fixed order, so its bytes would differ from run to run.
    paths = sorted(path for path in log.storage.folder.glob("[0-9]*") if "compacted" not in path.name)
    for seed, path in enumerate(paths):
        good = path.read_bytes()
        for body in mutations(good, 60, seed):
            path.write_bytes(body)
            try:
                rows = log.scan()
            except Damaged as error:
                assert path.name in str(error)
                outcomes.append("named")
            else:
                assert list(to_events(rows.collect())) and load_dataset(rows, engine.settings).item_count
                apply_log(Applier(SqliteStore(None), engine.settings), log)
                outcomes.append("used")
        path.write_bytes(good)
    assert len(paths) == 2 and outcomes.count("named") > outcomes.count("used") > 0


@pytest.mark.parametrize("command", ["train", "evaluate", "export recommendations out.csv", "rebuild", "backup saved"])
def test_a_command_names_a_compacted_file_whose_rows_are_damaged(engine, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Log("data").compact()  # so that no reader has a reason of its own to look at it first
    path = next(tmp_path.rglob("*.compacted.parquet"))
    path.write_bytes(parquet(pl.read_parquet(path).with_columns(pl.col("rest").str.slice(1))))
    error = CliRunner().invoke(app, command.split()).exception
    assert isinstance(error, Damaged) and path.name in str(error) and "\n" not in str(error)
    assert history(engine, "u") == ["a"]
