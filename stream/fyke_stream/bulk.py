"""Applies log rows in bulk, without making a Python object for each action or exposure."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from fyke_core.events import WireEvent
from fyke_core.garbage import rarely_collected
from fyke_core.ids import feature_key, keys_of, user_digest
from fyke_core.live.change import Edit
from fyke_core.log import Log, to_events
from fyke_core.log.spool import IS_ACTIVITY, Spool
from fyke_core.state.actions import id_tag
from fyke_core.state.transition import ACTION, CITY, EXPOSURE, Activity
from fyke_core.times import DAY
from fyke_stream.apply import USERS_PER_COMMIT, Applier
from fyke_stream.batch import Batch, batch_of

MIN_CHUNK_ROWS, MAX_CHUNK_ITEMS, CHUNK_SPAN = 250_000, 4_000_000, 30 * DAY
ROWS_PER_COMMIT = 100_000
EVENTS_AT_ONCE = 10_000
# The live signals are mostly about the latest rows, so these go in small chunks, which stay closer to time order.
RECENT_ROWS, RECENT_CHUNK_ROWS = 300_000, 10_000

Progress = Callable[[int], None]


def apply_log(applier: Applier, log: Log, progress: Progress = lambda rows: None) -> None:
    """Apply all that the log holds, in bounded memory, and then its tombstones."""
    log.storage.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".replay-", dir=log.storage.folder.parent) as folder:
        spool = Spool(Path(folder))
        spool.add_all(log.scan())
        for rows in spool.in_time_order():
            apply_rows(applier, rows, progress, spool.activity)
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


@rarely_collected()
def apply_rows(applier: Applier, rows: pl.DataFrame, progress: Progress = lambda rows: None, later: int = 0) -> None:
    """Apply log rows in time order. `progress` is told how many more are done; `later` more activity will follow."""
    is_plain = pl.col("type").is_in([*applier.actions.marks, "exposure"])
    rows = rows if rows["ts"].is_sorted() else rows.sort("ts", maintain_order=True)
    if rows["id"].null_count() < len(rows):
        count, rows = len(rows), rows.filter(pl.col("id").is_null() | pl.col("id").is_first_distinct())
        progress(count - len(rows))
    for chunk, is_old in _chunks(rows, later):
        # The others go first, so that a deletion or merge is in place for the activity that it covers.
        for others in chunk.filter(~is_plain).iter_slices(EVENTS_AT_ONCE):
            applier.apply(list(to_events(others)), learn=False)
            progress(len(others))
        plain, told = chunk.filter(is_plain), 0
        batch = _plain_batch(plain, applier.actions.marks)
        for part in _parts(batch):
            part.backfill = is_old
            applier.apply_batch(part, learn=False)
            share = len(plain) * len(part.named) // len(batch.named)
            progress(share)
            told += share
        progress(len(plain) - told)


def _chunks(rows: pl.DataFrame, later: int) -> Iterator[tuple[pl.DataFrame, bool]]:
    """Sorted rows in chunks, each with whether it is old. A user's record is read and written once for each chunk."""
    times, activity = rows["ts"].to_numpy(), rows.select(pl.arg_where(IS_ACTIVITY)).to_series()
    surplus = len(activity) + later - RECENT_ROWS
    old = 0 if surplus <= 0 else activity[surplus] if surplus < len(activity) else len(rows)
    work, begin = np.cumsum(rows["items"].list.len().fill_null(1).to_numpy(), dtype=np.int64), 0
    while begin < old:
        # Within a chunk, users take turns. Over a long span, the gaps between the first ones' actions would pass for
        # idle time.
        in_span = max(times.searchsorted(times[begin] + CHUNK_SPAN), begin + MIN_CHUNK_ROWS)
        end = int(min(in_span, work.searchsorted(work[begin] + MAX_CHUNK_ITEMS), old))
        yield rows[begin:end], True
        begin = end
    yield from ((chunk, False) for chunk in rows[old:].iter_slices(RECENT_CHUNK_ROWS))


def _parts(batch: Batch) -> Iterator[Batch]:
    """Stretches of users that are small enough for one commit."""
    users, begin = batch.rows.users, 0
    while begin < len(users):
        first = int(users[begin])
        end = min(first + USERS_PER_COMMIT, int(users[min(begin + ROWS_PER_COMMIT, len(users) - 1)]) + 1)
        yield (part := batch.of_users(first, end))
        begin += len(part.named)


def _numbered(column: pl.Series) -> tuple[list[str], np.ndarray]:
    """The distinct values, and each row's position among them, or -1 for null."""
    distinct = column.unique(maintain_order=True).drop_nulls()
    return distinct.to_list(), column.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()


def _by_digest(column: pl.Series) -> tuple[list[bytes], np.ndarray]:
    """As `_numbered`, in the order of SQLite's index, so that a commit changes few of its pages."""
    users, positions = _numbered(column)
    digests = list(map(user_digest, users))
    order = np.frombuffer(b"".join(digests), ">u8")[::2].argsort()
    return [digests[user] for user in order.tolist()], order.argsort().astype(np.int32)[positions]


def _plain_batch(events: pl.DataFrame, marks: dict[str, int]) -> Batch:
    digests, users = _by_digest(events["user"])
    cities, city_rows = _numbered(events["city"])
    tag = pl.col("id").map_elements(id_tag, pl.Int32).fill_null(0)
    mark = pl.col("type").replace_strict(marks, default=0, return_dtype=pl.Int32) | tag
    is_exposure = pl.col("type") == "exposure"
    table = events.select("ts", "item", "items", is_exposure, user=users, city=city_rows, mark=mark)
    acted = table.filter(~pl.col("type")).select("user", "ts", "item", "mark", kind=ACTION)
    exposed = table.filter("type").select("user", "ts", item="items", mark=0, kind=EXPOSURE).explode("item")
    items = pl.concat([acted, exposed.drop_nulls("item")])
    # Signals carry the city that the user is in by the end of the batch, so their latest is all that counts.
    placed = table.select("user", "ts", "city").filter(pl.col("city") >= 0)
    placed = placed.filter(pl.col("ts") == pl.max("ts").over("user")).with_columns(mark=0, kind=CITY)
    names, named = _numbered(items["item"])
    city_keys = np.array([feature_key("city", city) for city in cities], np.int64)
    keys = np.concatenate((keys_of(names)[named], city_keys[placed["city"].to_numpy()]))
    both = {name: np.concatenate((items[name], placed[name])) for name in ("user", "kind", "ts", "mark")}
    rows = Activity(both["user"], both["kind"], keys, both["ts"], both["mark"])
    batch = Batch(digests, rows, names, np.concatenate((named, np.full(len(placed), -1))))
    batch.sort()
    return batch
