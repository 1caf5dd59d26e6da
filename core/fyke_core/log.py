"""The event log: immutable Parquet files, in which repeats and deleted rows are dropped on reading."""

import os
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import msgspec
import polars as pl

from fyke_core.events import Event, WireEvent
from fyke_core.shelf import sync

FORMAT_FOLDER = "v1"
SCHEMA = pl.Schema(
    {
        "ts": pl.Int64(),  # nanoseconds
        "type": pl.String(),
        "user": pl.String(),
        "item": pl.String(),
        "items": pl.List(pl.String),
        "city": pl.String(),
        "id": pl.String(),
        "request_id": pl.String(),
        "rest": pl.String(),  # the event's other fields, as a JSON object
    }
)
_COLUMNS = tuple(SCHEMA)[:-1]
_PLAIN_TYPES = frozenset({"click", "exposure"})


def to_frame(events: list[Event]) -> pl.DataFrame:
    """Checked and stamped events as log rows."""
    columns = {name: [getattr(event, name) for event in events] for name in _COLUMNS}
    columns["rest"] = [None if event.type in _PLAIN_TYPES else _rest(event) for event in events]
    return pl.DataFrame(columns, schema=SCHEMA)


def _rest(event: Event) -> str | None:
    fields = {name: value for name, value in msgspec.to_builtins(event).items() if name not in _COLUMNS}
    return msgspec.json.encode(fields, order="sorted").decode() if fields else None


def as_rows(fields: pl.DataFrame) -> pl.DataFrame:
    """Log rows from columns named as event fields. Those that the log has no column for go to `rest`."""
    others = sorted(set(fields.columns) - set(SCHEMA))
    if others:
        fields = fields.with_columns(rest=pl.struct(others).struct.json_encode())
    return fields.select(
        (pl.col(name) if name in fields.columns else pl.lit(None)).cast(kind).alias(name)
        for name, kind in SCHEMA.items()
    )


def to_events(frame: pl.DataFrame) -> Iterator[Event]:
    """The inverse of `to_frame`."""
    for row in frame.iter_rows(named=True):
        rest = row.pop("rest")
        fields = msgspec.json.decode(rest) if rest else {}
        yield WireEvent(**row, source=fields.pop("from", None), **fields)


def without_repeats(rows: pl.LazyFrame) -> pl.LazyFrame:
    """One row of each event: the earliest with its `id`, or else any with all its fields."""
    named = rows.filter(pl.col("id").is_not_null()).sort("ts").unique("id", keep="first")
    return pl.concat([rows.filter(pl.col("id").is_null()).unique(), named])


def without_deleted(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Drops what a user or item did, and was, until its deletion. Deleted items stay inside `items` lists."""
    for column in ("user", "item"):
        is_tombstone = pl.col("type") == f"delete_{column}"
        deleted = rows.filter(is_tombstone).group_by(column).agg(deleted=pl.col("ts").max())
        rows = rows.join(deleted, on=column, how="left")
        rows = rows.filter(is_tombstone | (pl.col("ts") > pl.col("deleted").fill_null(-1))).drop("deleted")
    return rows


class Log:
    """The log under a data folder. Any number of processes can append at once."""

    def __init__(self, data: str | os.PathLike[str]) -> None:
        self.folder = Path(data) / "log" / FORMAT_FOLDER

    def append(self, rows: pl.DataFrame) -> None:
        """Add a file, durably and all at once."""
        if rows.is_empty():
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self.folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.draft"
        rows.write_parquet(draft)
        sync(draft)
        draft.rename(draft.with_suffix(".parquet"))
        sync(self.folder)

    def files(self) -> list[Path]:
        return sorted(self.folder.glob("*.parquet"))

    def rows(self) -> int:
        """How many rows the files hold, repeats included. Reads only their footers."""
        files = self.files()
        return pl.scan_parquet(files, glob=False).select(pl.len()).collect().item() if files else 0

    def scan(self) -> pl.LazyFrame:
        """Every event once, in no order, less those of deleted users and items."""
        files = self.files()
        rows = pl.scan_parquet(files, glob=False) if files else pl.LazyFrame(schema=SCHEMA)
        return without_deleted(without_repeats(rows))
