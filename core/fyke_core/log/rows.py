"""Events as rows of the log."""

import io
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from fyke_core.events import Event, WireEvent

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
IS_MERGE, _IS_RANKING = pl.col("type") == "merge_user", pl.col("type") == "ranked"
GUEST = pl.when(IS_MERGE).then("rest").str.json_path_match("$.from")
REJECTED = pl.when(_IS_RANKING).then("rest").str.json_decode(pl.Struct({"rejected": pl.List(pl.String)})).struct[0]
_COLUMNS = tuple(SCHEMA)[:-1]
_PLAIN_TYPES = frozenset({"click", "exposure"})


def to_frame(events: list[Event]) -> pl.DataFrame:
    """Checked and stamped events as log rows."""
    columns: dict[str, Any] = {name: list(map(attrgetter(name), events)) for name in _COLUMNS}
    if events:  # Polars reads lists from JSON ten times as fast as from Python
        lists = pl.Series([msgspec.json.encode(columns["items"]).decode()])
        columns["items"] = lists.str.json_decode(pl.List(SCHEMA["items"]))[0]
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


def write_parquet(table: pl.DataFrame, path: Path, **options: Any) -> None:
    """Through memory, so that a full disk raises OSError. Polars reports one as any of several faults in the data."""
    table.write_parquet(encoded := io.BytesIO(), **options)
    path.write_bytes(encoded.getbuffer())


def without_repeats(rows: pl.LazyFrame, since: int | None = 0) -> pl.LazyFrame:
    """One row of each event: the earliest with its `id`, or else any with all its fields.

    Rows from before the time `since`, or all rows if it is None, are known to have no exact copies.
    """
    named = rows.filter(pl.col("id").is_not_null()).sort("ts").unique("id", keep="first")
    others = rows.filter(pl.col("id").is_null())
    if since is None:
        return pl.concat([others, named])
    early = [others.filter(pl.col("ts") < since)] if since else []
    return pl.concat([*early, others.filter(pl.col("ts") >= since).unique(), named])
