"""What a file of the log must hold for its readers not to fail. Files have no checksums, so values go unchecked."""

from collections.abc import Iterator

import msgspec
import polars as pl

from fyke_core.events import REQUIRED, WireEvent
from fyke_core.log.rows import SCHEMA
from fyke_core.log.tombstones import TOMBSTONES

UNREADABLE = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
ROWS_AT_ONCE = 65_536

_OTHER_FIELDS = [(name, msgspec.Raw, None) for name in WireEvent.__struct_encode_fields__ if name not in SCHEMA]
_REST = msgspec.json.Decoder(msgspec.defstruct("Rest", _OTHER_FIELDS, forbid_unknown_fields=True, gc=False))
_HASH_BYTES = {"user": 16, "item": 8}


def _is_needed(field: str) -> pl.Expr:
    """Any type that isn't listed is an action."""
    if field in ("user", "item"):
        return ~pl.col("type").is_in([kind for kind, fields in REQUIRED.items() if field not in fields])
    return pl.col("type").is_in([kind for kind, fields in REQUIRED.items() if field in fields])


_IS_BAD_ROW = pl.any_horizontal(
    pl.col("ts", "type").is_null(),
    pl.col("ts") < 0,
    *(_is_needed(field) & pl.col(field).is_null() for field in ("user", "item")),
    *(_is_needed(field) & pl.col("rest").is_null() for field in ("query", "author", "source")),
)
_IS_BAD_TOMBSTONE = pl.any_horizontal(
    pl.all().is_null(), pl.col("hash").bin.size() != pl.col("kind").replace_strict(_HASH_BYTES, default=-1)
)


def flaw_in(table: pl.LazyFrame, are_tombstones: bool, count: int) -> str | None:
    """The first thing wrong with what should be `count` rows or tombstones. It decodes them all."""
    try:
        return next(_flaws(table, are_tombstones, count), None)
    except (*UNREADABLE, msgspec.DecodeError) as error:
        return str(error).partition("\n")[0]


def _flaws(table: pl.LazyFrame, are_tombstones: bool, count: int) -> Iterator[str]:
    if table.collect_schema() != (TOMBSTONES if are_tombstones else SCHEMA):
        yield "it has other columns"
    table.filter(pl.any_horizontal(pl.col(pl.String) == "")).head(1).collect()  # only a filter decodes the statistics
    found = 0
    for some in table.collect_batches(chunk_size=ROWS_AT_ONCE):
        found += len(some)
        if some.select((_IS_BAD_TOMBSTONE if are_tombstones else _IS_BAD_ROW).any()).item():
            yield "a row lacks what it needs"
        for rest in () if are_tombstones else some["rest"].drop_nulls().to_list():
            _REST.decode(rest)
    if found != count:
        yield f"it has {found} rows, and its name says {count}"
