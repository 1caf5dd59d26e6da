"""Applies log rows in bulk, without making a Python object for each action or exposure."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from fyke_core.events import WireEvent
from fyke_core.ids import feature_key, keys_of, user_digest
from fyke_core.live.change import Edit
from fyke_core.log import Log, to_events
from fyke_core.log.spool import Spool
from fyke_core.state.actions import id_tag
from fyke_core.state.transition import ACTION, CITY, EXPOSURE, Activity
from fyke_stream.apply import Applier
from fyke_stream.batch import Batch, batch_of

CHUNK_ROWS = 250_000
EVENTS_AT_ONCE = 10_000
# The live signals are mostly about the latest rows, so these go in small chunks, which stay closer to time order.
RECENT_ROWS, RECENT_CHUNK_ROWS = 300_000, 10_000

Progress = Callable[[int], None]


def apply_log(applier: Applier, log: Log, progress: Progress = lambda rows: None) -> None:
    """Apply all that the log holds, in bounded memory, and then its tombstones."""
    log.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".replay-", dir=log.folder.parent) as folder:
        spool = Spool(Path(folder))
        spool.add_all(log.scan())
        later = spool.size
        for rows in spool.in_time_order():
            later -= len(rows)
            apply_rows(applier, rows, progress, later)
    restore_tombstones(applier, log)


def restore_tombstones(applier: Applier, log: Log) -> None:
    """Make the state refuse deleted users' and items' earlier events again. It comes after the log's merges."""
    for some in log.tombstones().iter_slices(EVENTS_AT_ONCE):
        batch, users = batch_of([], applier.actions, 0), dict[bytes, int]()
        for kind, hashed, _, time in some.iter_rows():
            if kind == "user":
                batch.rare.append((users.setdefault(hashed, len(users)), WireEvent("delete_user", ts=time)))
            else:
                batch.edits.append(Edit(int.from_bytes(hashed, "little", signed=True), time, None))
        batch.digests = list(users)
        applier.apply_batch(batch, learn=False)


def apply_rows(applier: Applier, rows: pl.DataFrame, progress: Progress = lambda rows: None, later: int = 0) -> None:
    """Apply log rows in time order. `progress` is told how many more are done; `later` newer ones will follow."""
    is_plain = pl.col("type").is_in([*applier.actions.marks, "exposure"])
    rows, old = rows.sort("ts", maintain_order=True), max(len(rows) + later - RECENT_ROWS, 0)
    chunks = [(chunk, True) for chunk in rows[:old].iter_slices(CHUNK_ROWS)]
    for chunk, is_old in chunks + [(chunk, False) for chunk in rows[old:].iter_slices(RECENT_CHUNK_ROWS)]:
        # The others go first, so that a deletion or merge is in place for the activity that it covers.
        for others in chunk.filter(~is_plain).iter_slices(EVENTS_AT_ONCE):
            applier.apply(list(to_events(others)), learn=False)
        batch = _plain_batch(chunk.filter(is_plain), applier.actions.marks)
        batch.backfill = is_old
        applier.apply_batch(batch, learn=False)
        progress(len(chunk))


def _numbered(column: pl.Series) -> tuple[list[str], np.ndarray]:
    """The distinct values, and each row's position among them."""
    distinct = column.unique(maintain_order=True)
    return distinct.to_list(), column.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).to_numpy()


def _plain_batch(events: pl.DataFrame, marks: dict[str, int]) -> Batch:
    is_exposure = pl.col("type") == "exposure"
    tag = pl.col("id").map_elements(id_tag, pl.Int32).fill_null(0)
    mark = pl.col("type").replace_strict(marks, return_dtype=pl.Int32) | tag
    acted = events.filter(~is_exposure).select("user", "ts", "item", kind=ACTION, mark=mark)
    exposed = events.filter(is_exposure).select("user", "ts", item="items", kind=EXPOSURE, mark=0).explode("item")
    placed = events.select("user", "ts", item="city", kind=CITY, mark=0).drop_nulls("item")
    items = pl.concat([acted, exposed.drop_nulls("item")], how="vertical_relaxed")
    table = pl.concat([items, placed], how="vertical_relaxed")
    (users, user_rows), (names, named) = _numbered(table["user"]), _numbered(items["item"])
    cities, city_rows = _numbered(placed["item"])
    city_keys = np.array([feature_key("city", city) for city in cities], np.int64)
    kinds, times, row_marks = (table[name].to_numpy() for name in ("kind", "ts", "mark"))
    keys = np.concatenate((keys_of(names)[named], city_keys[city_rows]))
    rows = Activity(user_rows.copy(), kinds.astype(np.int32), keys, times.copy(), row_marks.astype(np.int32))
    batch = Batch(list(map(user_digest, users)), rows, names, np.concatenate((named, np.full(len(placed), -1))))
    batch.sort()
    return batch
