"""The current fields of all items or all users, kept as text: as Python objects they would take ten times the room."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from operator import attrgetter

import msgspec
import numpy as np
import polars as pl

from fyke_core import stamped
from fyke_core.events import ITEM_FIELDS, USER_FIELDS, given_fields
from fyke_core.features import Fields
from fyke_core.log import to_events
from fyke_core.towers.vocabulary import Vocabulary

ROWS_AT_ONCE = 10_000  # that are Python objects at one time


def in_pieces[Row](rows: Iterable[Row]) -> Iterator[list[Row]]:
    """At least one piece, which may be empty."""
    rows = iter(rows)
    yield list(islice(rows, ROWS_AT_ONCE))
    while piece := list(islice(rows, ROWS_AT_ONCE)):
        yield piece


class Holders:
    """Iterates over each row's fields. Rows with equal fields share an entry of `distinct`, which `copies` names."""

    def __init__(self, rows: pl.DataFrame) -> None:
        """`rows` has `fields` as JSON, and a `city` that replaces the one in them. Either may be null."""
        self._rows = rows
        firsts = rows.with_row_index().select(pl.first("index").over("fields", "city")).to_series().to_numpy()
        self._firsts, self.copies, self.counts = np.unique(firsts, return_inverse=True, return_counts=True)

    def __iter__(self) -> Iterator[Fields]:
        return _unpacked(self._rows)

    def distinct(self) -> Iterator[Fields]:
        return _unpacked(self._rows[self._firsts])

    def vocabulary(self, previous: Vocabulary | None = None) -> Vocabulary:
        return Vocabulary.fit(self, previous, zip(self.distinct(), map(int, self.counts), strict=True))

    def names(self) -> set[str]:
        """The fields that any row has."""
        return {name for fields in self.distinct() for name in fields}


def _unpacked(rows: pl.DataFrame) -> Iterator[Fields]:
    for text, city in rows.iter_rows():
        fields = msgspec.json.decode(text) if text else {}
        if city is not None:
            fields["city"] = city
        yield fields


def current_fields(log: pl.LazyFrame, kind: str) -> pl.DataFrame:
    """The `id` of each item or user that has events of this `kind`, and its `fields` as JSON."""
    names, schema = ITEM_FIELDS if kind == "item" else USER_FIELDS, {"id": pl.String, "fields": pl.String}

    def merged() -> Iterator[tuple[str, str]]:
        events = to_events(log.filter(type=kind).sort(kind, maintain_order=True).collect())
        for holder, own in groupby(events, attrgetter(kind)):
            held: stamped.Stamped = {}
            for event in own:
                stamped.merge(held, stamped.stamped(given_fields(event, names), event.ts))
            yield holder, msgspec.json.encode(stamped.current(held)).decode()

    return pl.concat(pl.DataFrame(piece, schema=schema, orient="row") for piece in in_pieces(merged()))


def holders_of(ids: pl.Series, fields: pl.DataFrame, cities: pl.DataFrame | None = None) -> Holders:
    """For these IDs, from `current_fields` and a table of each `id` and `city`."""
    rows = ids.to_frame("id").join(fields, on="id", how="left", maintain_order="left")
    if cities is None:
        return Holders(rows.select("fields", city=pl.lit(None, pl.String)))
    return Holders(rows.join(cities, on="id", how="left", maintain_order="left").select("fields", "city"))
