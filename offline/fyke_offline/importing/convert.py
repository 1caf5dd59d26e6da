"""Turns one file's chunks into log rows, by the rules that events obey."""

import re
from typing import Any

import numpy as np
import polars as pl

from fyke_core import events
from fyke_core.errors import BadInput
from fyke_core.log import as_rows, to_frame
from fyke_core.settings import Settings
from fyke_core.times import SECOND
from fyke_offline.importing import names
from fyke_offline.importing.chunk import BadRow, Chunk
from fyke_offline.importing.columns import ACTION_FIELDS, Columns
from fyke_offline.importing.options import ImportOptions
from fyke_offline.importing.report import FileReport, spelled
from fyke_offline.importing.table import Table

UNDATED = SECOND
"""The time of an action that has none: before all others, and the same however often its file is changed or read."""
_RETRIED_PARTS = 64


class Converter:
    """Actions are checked by the column; every other row becomes an event and goes through `events.parse`."""

    def __init__(
        self, first: Chunk, modified: int, now: int, settings: Settings, options: ImportOptions, report: FileReport
    ) -> None:
        self._actions, self._options, self._report = settings.actions, options, report
        self._columns = Columns(first, options, settings.actions)
        self._table = Table(self._columns, options)
        # The file's own time stands in for the arrival time, so that reading it again gives the same rows.
        self._arrival, self._latest = min(modified, now) // 1000 * 1000, now + events.CLOCK_SKEW
        self._future = self._undated_actions = self._undated_others = 0
        self._span: list[int] = []
        self._renamed: dict[str, str] = {}
        report.kind, report.layout = self._columns.kind, first.layout

    def convert(self, chunk: Chunk) -> tuple[pl.DataFrame, list[BadRow]]:
        table = self._table
        table.start(chunk)
        fields = {name: table.field(name) for name in ACTION_FIELDS if name in self._columns.fields}
        rows = as_rows(pl.DataFrame({**fields, "type": self._types(fields.get("type"), len(chunk.lines))}))
        is_action = rows["type"].is_in([*self._actions, "dislike"]).fill_null(False)
        is_plain = is_action | ((rows["type"] == "exposure") & ~table.is_given("items")).fill_null(False)
        for name in ("user", "item"):
            table.reject(is_plain & rows[name].is_null(), f"has no {name}")
        if "ts" in fields and self._columns.kind == "events" and not chunk.is_sparse:
            table.reject(rows["ts"].is_null(), "has no time")
        table.reject(rows["ts"] < 0, "has a time before 1970")
        wanted = self._rated(rows)
        rows = rows.with_columns(ts=self._stamped(rows["ts"], is_action, wanted & table.good()))
        others = self._events(rows, wanted & ~is_plain)
        plain = rows.filter(is_plain & wanted & table.good())
        if (is_exposure := plain["type"] == "exposure").any():
            shown = pl.when(is_exposure).then(pl.concat_list("item"))
            plain = plain.with_columns(items=shown, item=pl.when(~is_exposure).then("item"))
        loaded = pl.concat([plain, others])
        self._report.types.update(dict(loaded["type"].value_counts().iter_rows()))
        return loaded, sorted([*chunk.malformed, *table.bad_rows()], key=lambda row: row.line)

    def finish(self) -> None:
        """Complete the report."""
        report, notes = self._report, self._report.notes
        report.columns, report.ignored = self._table.reading()
        if self._renamed:
            notes.append("types: " + ", ".join(f"{old} as {new}" for old, new in sorted(self._renamed.items())))
        if self._span:
            notes.append(f"times: {spelled(min(self._span))} to {spelled(max(self._span))} UTC")
        saved = f"the time that the file was saved, {spelled(self._arrival)} UTC"
        if self._future:
            notes.append(f"times in the future ({self._future:,}) count as {saved}")
        if self._undated_actions:
            notes.append("actions with no time have no known order: they all get one time, before any dated event")
        if self._undated_others:
            notes.append(f"rows with no time get {saved}; later changes win")

    def _types(self, given: pl.Series | None, count: int) -> pl.Series:
        if given is None:
            kind = self._columns.kind
            return pl.repeat(self._options.default_type if kind == "events" else kind[:-1], count, eager=True)
        known = {name: self._type_of(name) for name in given.unique().drop_nulls()}
        self._renamed.update({old: new for old, new in known.items() if new and new != old})
        self._table.reject(given.is_null(), "has no type")
        types = given.replace_strict(known, default=None, return_dtype=pl.String) if known else given
        advice = "is unknown: rename it with --type NAME=click, or make it an action in the settings"
        self._table.reject(types.is_null(), lambda row: f"the type {given[row][:40]!r} {advice}")
        return types

    def _type_of(self, name: str) -> str | None:
        known, simple = [*self._actions, *events.REQUIRED], names.simplified(name)
        given = {names.simplified(old): new for old, new in self._options.types.items()}
        if name in known and simple not in given:
            return name
        alike = (kind for kind in known if names.simplified(kind) == simple)
        usual = (kind for kind, pattern in names.TYPE_ALIASES.items() if re.fullmatch(pattern, simple))
        return given.get(simple) or next(alike, None) or next(usual, None)

    def _rated(self, rows: pl.DataFrame) -> pl.Series:
        """False for the actions that are rated under the threshold."""
        if self._options.min_rating is None or self._columns.kind != "events":
            return pl.repeat(True, len(rows), eager=True)
        ratings = self._table.field("rating")
        if "type" not in self._columns.fields:
            self._table.reject(ratings.is_null(), "has no rating to compare with --min-rating")
        low = ((ratings < self._options.min_rating) & rows["type"].is_in(list(self._actions))).fill_null(False)
        self._report.below_rating += int((low & self._table.good()).sum())
        return ~low

    def _stamped(self, times: pl.Series, is_action: pl.Series, counted: pl.Series) -> pl.Series:
        future = (counted & (times > self._latest)).arg_true()
        if len(future):  # a microsecond apart, in the file's order
            times = times.clone().scatter(future, self._arrival + 1000 * (self._future + np.arange(len(future))))
            self._future += len(future)
        if len(dated := times.filter(counted).drop_nulls().to_numpy()):
            self._span += [int(dated.min()), int(dated.max())]
        self._undated_actions += int((counted & times.is_null() & is_action).sum())
        self._undated_others += int((counted & times.is_null() & ~is_action).sum())
        stand_in = pl.when(is_action).then(pl.lit(UNDATED, pl.Int64)).otherwise(pl.lit(self._arrival, pl.Int64))
        return pl.select(pl.lit(times).fill_null(stand_in)).to_series()

    def _events(self, rows: pl.DataFrame, chosen: pl.Series) -> pl.DataFrame:
        table, checked = self._table, []
        if not (chosen & table.good()).any():
            return rows.clear()
        values = {name: rows[name] for name in ACTION_FIELDS if name != "ts"}
        values |= {name: table.field(name, chosen) for name in self._columns.fields.keys() - {*ACTION_FIELDS, "rating"}}
        values |= {name: values[name] / SECOND for name in ("published", "expires") if name in values}
        features = {name: table.feature(name) for name in self._columns.features}
        positions = (chosen & table.good()).arg_true()
        records = _records(values, positions)
        for fields, extra in zip(records, _records(features, positions), strict=True):
            if extra:
                fields["features"] = {**fields.get("features", {}), **extra}
        for event, time in zip(self._parsed(records, positions.to_list()), rows["ts"].gather(positions), strict=True):
            if event:
                event.ts = time
                checked.append(event)
        return to_frame(checked)

    def _parsed(self, records: list[dict[str, Any]], positions: list[int]) -> list[events.Event | None]:
        """None for a row that is rejected. Rows go together while they are good, which is several times faster."""
        try:
            return events.parse(records, self._actions)
        except BadInput as error:
            if len(records) == 1:
                self._table.reject_row(positions[0], str(error).removeprefix("event 0: "))
                return [None]
        step = max(len(records) // _RETRIED_PARTS, 1)
        parts = (slice(start, start + step) for start in range(0, len(records), step))
        return [event for part in parts for event in self._parsed(records[part], positions[part])]


def _records(columns: dict[str, pl.Series], rows: pl.Series) -> list[dict[str, Any]]:
    records: list[dict[str, Any]] = [{} for _ in range(len(rows))]
    for name, column in columns.items():
        if column.null_count() < len(column):
            for record, value in zip(records, column.gather(rows).to_list(), strict=True):
                if value is not None:
                    record[name] = value
    return records
