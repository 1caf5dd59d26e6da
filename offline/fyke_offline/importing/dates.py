"""Reads a column of times as nanoseconds."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import polars as pl

from fyke_core.errors import BadInput
from fyke_core.times import DAY, LAST_TIME, UNIT_BOUNDS, nanoseconds
from fyke_offline.importing.cells import NO_VALUE, ROUNDED, Reader, as_text

_CLOCKS = (" %H:%M:%S%.f", "", " %H:%M", " %H:%M:%S%.f%#z", " %H:%M:%S%.f %#z", " %I:%M:%S %p", " %I:%M %p")
_CLEAR_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y", "%a, %d %B %Y")
_CLEAR = [*(date + clock for date in _CLEAR_DATES for clock in _CLOCKS), "%a %b %d %H:%M:%S %z %Y"]
_ORDERS = {
    "day first": [f"%d{mark}%m{mark}%Y{clock}" for mark in "/-" for clock in _CLOCKS],
    "month first": [f"%m{mark}%d{mark}%Y{clock}" for mark in "/-" for clock in _CLOCKS],
}
_DIGITS = {r"^(19|20)\d{6}$": "%Y%m%d", r"^(19|20)\d{12}$": "%Y%m%d%H%M%S"}
_SPREADSHEET_1970 = 25569  # days
_LAST_MICROSECOND = LAST_TIME // 1000
_EXPECTS = "a time in epoch seconds, epoch milliseconds or ISO 8601 (--time-format reads others)"


def time_reader(field: str, sample: pl.Series, time_format: str | None) -> Reader:
    """Raises BadInput if the column can be read in two ways."""
    if sample.dtype in (pl.Datetime, pl.Date):
        return Reader(lambda cells: _from_microseconds(cells.dt.epoch("us")), _EXPECTS)
    if time_format == "spreadsheet":
        return Reader(_from_spreadsheet, "a spreadsheet's count of days", "spreadsheet days, UTC", NO_VALUE)
    if time_format == "epoch":
        return Reader(_from_epoch, _EXPECTS, "", NO_VALUE)
    if time_format:
        return Reader(partial(_from_any, [time_format]), f"a time like {time_format}", time_format, NO_VALUE)
    text = as_text(sample.gather_every(len(sample) // 20_000 + 1))
    text = text.filter(~text.is_in(NO_VALUE))
    numbers = text.cast(pl.Float64, strict=False).drop_nulls()
    if len(numbers) and numbers.is_between(20_000, 60_000).all():
        advice = "give --time-format spreadsheet or --time-format epoch"
        raise BadInput(f"{numbers[0]:g} could be a spreadsheet's date or seconds since 1970: {advice}")
    if field != "ts" and len(text) and text.str.contains(r"^[12]\d{3}$").all():
        return Reader(
            lambda cells: _from_patterns(["%Y-%m-%d"], as_text(cells) + "-01-01"), "a year", "years", NO_VALUE
        )
    for digits, pattern in _DIGITS.items():
        if (
            len(text)
            and (text.str.contains(digits) & _from_patterns([pattern], text).is_not_null()).sum() > len(text) / 2
        ):
            return Reader(partial(_from_patterns, [pattern]), f"a time like {pattern}", pattern, NO_VALUE)
    order = _order_of(text.filter(text.str.contains(r"^\d{1,2}[/-]\d{1,2}[/-]\d{4}")))
    notes = [order] if order else []
    if (text.str.contains(r"\d:\d\d") & ~text.str.contains(r"(?i)(Z|UTC|GMT|[+-]\d\d:?(\d\d)?( \d{4})?)$")).any():
        notes.append("UTC where no zone is named")
    return Reader(partial(_from_any, [*_ORDERS.get(order, ()), *_CLEAR]), _EXPECTS, ", ".join(notes), NO_VALUE)


def _order_of(dates: pl.Series) -> str:
    """Which of day and month comes first, if the dates show it."""
    if dates.is_empty():
        return ""
    first, second = (dates.str.extract(r"^(\d+)\D(\d+)", group).cast(pl.Int32) for group in (1, 2))
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if day_first == month_first:
        clock = next((clock for clock in _CLOCKS if _from_patterns([f"%d/%m/%Y{clock}"], dates[:1])[0]), "")
        advice = f"give --time-format '%d/%m/%Y{clock}' or '%m/%d/%Y{clock}'".replace("%.f", "")
        raise BadInput(f"in dates such as {dates[0]!r}, either the day or the month could come first: {advice}")
    return "day first" if day_first else "month first"


def _from_any(patterns: list[str], cells: pl.Series) -> pl.Series:
    if cells.dtype.is_numeric() and len(patterns) > 1:
        return _from_epoch(cells)
    # A given pattern may be all digits, so it goes before epoch numbers.
    steps: list[Callable[[pl.Series], pl.Series]] = [_from_epoch, partial(_from_patterns, patterns), _from_iso]
    text, times = as_text(cells), pl.repeat(None, len(cells), dtype=pl.Int64, eager=True)
    for step in steps if len(patterns) > 1 else (steps[1], steps[0], steps[2]):
        if len(left := (times.is_null() & text.is_not_null()).arg_true()):
            times = times.scatter(left, step(text.gather(left)))
    return times


def _from_epoch(cells: pl.Series) -> pl.Series:
    """As `times.nanoseconds` reads numbers."""
    if not cells.dtype.is_numeric():
        cells = as_text(cells)
        cells = cells.set(cells.str.contains(ROUNDED).fill_null(False), None)
    real = cells.cast(pl.Float64, strict=False)
    whole = cells.clear(len(cells)) if cells.dtype.is_float() or cells.dtype.is_decimal() else cells
    numbers = pl.DataFrame({"real": real, "whole": whole.cast(pl.Int64, strict=False)})
    size = pl.coalesce(pl.col("whole").abs(), pl.col("real").abs().cast(pl.Int64, strict=False))
    unit = pl.coalesce(*(pl.when(size < bound).then(pl.lit(unit, pl.Int64)) for bound, unit in UNIT_BOUNDS[:-1]), 1)
    micros = pl.col("real") * (pl.col("unit") / 1000)
    time = pl.coalesce(pl.col("whole") * pl.col("unit"), micros.round().cast(pl.Int64, strict=False) * 1000)
    # The year 9999 is a usual way to say "never", and lies beyond what nanoseconds can count.
    exact = pl.when(micros.abs() < _LAST_MICROSECOND).then(time)
    bounded = exact.when(micros.is_between(0, 1e18)).then(pl.lit(_LAST_MICROSECOND * 1000))
    return numbers.with_columns(unit=unit).select(bounded).to_series()


def _from_patterns(patterns: list[str], cells: pl.Series) -> pl.Series:
    text, times = as_text(cells), pl.repeat(None, len(cells), dtype=pl.Int64, eager=True)
    if len(patterns) > 1:
        text = text.str.replace(r"^(\d{4}-\d\d-\d\d)T", "$1 ").str.replace(r"\s?(Z|UTC|GMT)$", "")
        # Most parsers take 1.2.24 for the year 24.
        text = text.set(~text.str.contains(r"(^|[ /.-])\d{4}\b").fill_null(True), None)
    for pattern in patterns:
        if not len(left := (times.is_null() & text.is_not_null()).arg_true()):
            break
        try:
            parsed = text.gather(left).str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
        except pl.exceptions.PolarsError as error:
            raise BadInput(f"--time-format {pattern!r} can't be used: {str(error).splitlines()[0]}") from None
        times = times.scatter(left, _from_microseconds(parsed.dt.epoch("us")))
    return times


def _from_iso(text: pl.Series) -> pl.Series:
    """The rarer forms of ISO 8601, by the function that reads events' times."""
    known: dict[str, int] = {}
    for cell in text.filter(text.str.contains(r"^\d{4}(-|W|\d{4}T)")).unique():
        with suppress(ValueError, OverflowError):
            known[cell] = nanoseconds(cell) // 1000
    return _from_microseconds(pl.Series([known.get(cell) for cell in text], dtype=pl.Int64))


def _from_spreadsheet(cells: pl.Series) -> pl.Series:
    days = as_text(cells).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False) - _SPREADSHEET_1970
    return _from_microseconds((days * (DAY / 1e6)).round().cast(pl.Int64, strict=False).clip(-(10**15), 10**15) * 1000)


def _from_microseconds(times: pl.Series) -> pl.Series:
    return times.clip(-_LAST_MICROSECOND, _LAST_MICROSECOND) * 1000
