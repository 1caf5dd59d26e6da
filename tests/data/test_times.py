"""Times in files."""

import os
import time
from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fyke_core.errors import BadInput
from fyke_core.times import SECOND, nanoseconds
from fyke_offline.importing.dates import time_reader
from tests.data.reading import read, read_paths

TEN = 1706695200 * SECOND  # 2024-01-31 10:00 UTC
quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def parsed(cells, time_format=None):
    column = pl.Series(cells)
    return time_reader("ts", column, time_format).read(column).to_list()


@pytest.mark.parametrize(
    "cell",
    [
        *("1706695200", "1706695200000", "1706695200.0", "1.7066952e9", "20240131100000", "20240131T100000Z"),
        *("2024-01-31T10:00:00Z", "2024-01-31 10:00:00 UTC", "2024-01-31T15:30:00+05:30", "2024-01-31 11:00:00+01"),
        *("2024/01/31 10:00", "31.01.2024 10:00", "31/01/2024 10:00", "1/31/2024 10:00 AM", "31-Jan-2024 10:00"),
        *("Wed Jan 31 10:00:00 +0000 2024", "Wed, 31 Jan 2024 10:00:00 GMT"),
    ],
)
def test_spellings_of_one_time(cell):
    assert parsed([cell]) == [TEN]


@pytest.mark.parametrize("cell", ["1.7067E+12", "31.01.24", "2024-02-30", "nan", "10:00", "1e400"])
def test_what_is_not_surely_a_time_is_not_read(cell):
    assert parsed([cell]) == [None]


@pytest.mark.parametrize(
    ("cell", "time_format", "expected"),
    [("01/02/2024 10:00", "%d/%m/%Y %H:%M", TEN + 86400 * SECOND), ("45322.5", "spreadsheet", TEN + 7200 * SECOND)],
)
def test_an_ambiguous_column_needs_the_format(cell, time_format, expected):
    with pytest.raises(BadInput, match=f"--time-format '?{time_format}"):
        parsed([cell])
    assert parsed([cell], time_format) == [expected]


@quick
@given(st.lists(st.integers(10**8, 2**62) | st.floats(1e8, 9e9), min_size=1, max_size=20))
def test_numbers_are_read_as_in_events(numbers):
    numbers = [number for number in numbers if nanoseconds(number) < 9e18]
    if numbers:
        assert parsed(list(map(str, numbers)), "epoch") == list(map(nanoseconds, numbers))


@quick
@given(
    st.lists(st.datetimes(datetime(1970, 1, 2), datetime(2200, 1, 1)), min_size=1, max_size=10),
    st.none() | st.integers(-720, 840).map(lambda minutes: timezone(timedelta(minutes=minutes))),
    st.sampled_from("T "),
    st.sampled_from(["auto", "minutes", "milliseconds"]),
)
def test_iso_text_is_read_as_in_events(moments, zone, separator, precision):
    cells = [moment.replace(tzinfo=zone).isoformat(separator, precision) for moment in moments]
    assert parsed(cells) == list(map(nanoseconds, cells))


def test_parquet_times_and_ids_of_any_type(tmp_path):
    moment = datetime.fromtimestamp(TEN // SECOND, UTC)
    table = pl.DataFrame(
        {"user": pl.Series([2**64 - 1] * 3, dtype=pl.UInt64), "item": [7.0, 7.5, 2.0**60], "ts": moment}
    )
    table.with_columns(pl.col("ts").dt.convert_time_zone("Asia/Tokyo")).write_parquet(tmp_path / "a")
    result = read_paths(tmp_path / "a", tmp_path / "data")
    assert result.fields("user", "item", "ts") == [(str(2**64 - 1), "7", TEN)]
    assert [line for line, _ in result.bad] == [2, 3]


def test_future_times_count_as_now_and_the_same_on_a_second_reading(tmp_path):
    first = read(tmp_path, "user,item,ts\nu,a,2099-06-01\nu,b,9999-12-31\n")
    [(early,), (late,)] = first.fields("ts")
    assert time.time() - 60 < early / SECOND < late / SECOND <= time.time() + 1
    assert read_paths(tmp_path / "file.csv", tmp_path / "data").events == first.events
    assert "times in the future (2)" in first.text


def test_actions_with_no_time_get_one_time_even_after_the_file_grows(tmp_path):
    first = read(tmp_path, "user,item\nu,a\nu,b\n")
    os.utime(tmp_path / "file.csv", (1e9, 1e9))
    second = read(tmp_path, "user,item\nu,a\nu,b\nu,c\n")
    assert len({*first.fields("ts"), *second.fields("ts")}) == 1
    assert "no known order" in first.text
