"""Readers of one column's cells. Each is chosen by looking at the column's first values."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
import polars as pl

from fyke_core.events import MAX_ID_LENGTH

NO_ID = ("\\N", "NULL", "null", "NaN", "nan", "#N/A", "-")
NO_VALUE = (*NO_ID, "NA", "N/A", "n/a", "na", "None", "none", "NaT")
ROUNDED = r"^-?\d(\.\d{1,5})?E\+\d\d$"  # a long number after a spreadsheet saved it
_TRUTHS = {"true": True, "yes": True, "y": True, "t": True, "1": True, "1.0": True}
_TRUTHS |= {"false": False, "no": False, "n": False, "f": False, "0": False, "0.0": False}
_DECIMAL_COMMA = r"^-?\d+,(\d{1,2}|\d{4,})$|^-?[1-9]\d{0,2}([.\s]\d{3})+,\d+$"
_THOUSANDS_COMMA = r"^-?[1-9]\d{0,2}((,\d{3})+\.\d+|(,\d{3}){2,})$"
_LIST_NAMES = re.compile(r"tags|genres?|categories|keywords|labels|topics|interests")
_CODE_NAMES = re.compile(r"(^|[_ .-])(?i:id|code|zip|zipcode|postcode|sku|isbn|ean|upc)$|[a-z](Id|ID|Code)$")


@dataclass(frozen=True)
class Reader:
    read: Callable[[pl.Series], pl.Series]  # gives null for a cell that it can't read
    expects: str  # what such a cell is not
    note: str = ""  # for the printed reading
    blanks: tuple[str, ...] = ()  # cells that stand for no value


def as_text(cells: pl.Series) -> pl.Series:
    """Numbers, dates and flags spelled out. Null for lists and the like."""
    if cells.dtype == pl.Object:
        return pl.Series([str(v) if type(v) in (str, int, float) else None for v in cells.to_list()], dtype=pl.String)
    if cells.dtype.is_nested():
        return pl.repeat(None, len(cells), dtype=pl.String, eager=True)
    return cells.cast(pl.String, strict=False) if cells.dtype != pl.Duration else cells.dt.to_string()


def each(read: Callable[[Any], Any]) -> Callable[[pl.Series], pl.Series]:
    """A column reader from a cell reader that raises ValueError or TypeError."""

    def attempt(cell: Any) -> Any:
        try:
            return read(cell)
        except ValueError, TypeError, SyntaxError, RecursionError:
            return None

    return lambda cells: pl.Series([None if v is None else attempt(v) for v in cells.to_list()], dtype=pl.Object)


def id_reader(sample: pl.Series, is_text: bool, form: str | None) -> Reader:
    """IDs stay as written, but for the marks that spreadsheets and data frames leave on them."""
    is_suspect = is_text and form != "text"
    given = sample.filter(~sample.is_in(NO_ID)) if is_suspect else sample
    has_points = is_suspect and given.str.ends_with(".0").any() and given.str.contains(r"^-?\d+(\.0)?$").all()

    def read(cells: pl.Series) -> pl.Series:
        if cells.dtype.is_float():  # past its exact range, a float has lost an ID's last digits
            exact = (cells == cells.floor()) & (cells.abs() < (2**53 if cells.dtype == pl.Float64 else 2**24))
            cells = cells.cast(pl.Int64, strict=False).set(~exact.fill_null(True), None)
        elif cells.dtype == pl.Object:
            cells = pl.Series([v if type(v) in (str, int) else None for v in cells.to_list()], dtype=pl.Object)
        elif cells.dtype == pl.Boolean:
            cells = cells.clear(len(cells))
        ids = as_text(cells).str.strip_suffix(".0") if has_points else as_text(cells)
        fits = ids.str.len_chars().is_between(1, MAX_ID_LENGTH)
        if is_suspect and ids.str.contains("E+", literal=True).any():
            fits &= ~ids.str.contains(ROUNDED)
        return ids if fits.all() else ids.set(~fits.fill_null(True), None)

    expects = f"an ID: text of up to {MAX_ID_LENGTH} characters, or a whole number that has not been rounded"
    return Reader(read, expects, "12.0 is read as 12" if has_points else "", NO_ID if is_suspect else ())


def number_reader(sample: pl.Series, separator: str | None) -> Reader:
    """Marks between thousands are read where some cell leaves no doubt: 1,234 alone could be either."""
    text = as_text(sample) if separator else pl.Series(dtype=pl.String)
    # Files from places that write 12,5 are separated by semicolons.
    has_commas = separator == ";" and text.str.contains(_DECIMAL_COMMA).any()
    is_grouped = has_commas or text.str.contains(_THOUSANDS_COMMA).any()
    mark, point = (r"[.\s]", ",") if has_commas else (r"[,\s]", r"\.")

    def read(cells: pl.Series) -> pl.Series:
        text = cells if cells.dtype.is_numeric() else as_text(cells)
        if is_grouped:
            in_groups = text.str.contains(rf"^-?[1-9]\d{{0,2}}({mark}\d{{3}})+({point}\d+)?$").fill_null(False)
            text = text.str.replace_all(mark, "").zip_with(in_groups, text)
        if has_commas:
            text = text.str.replace(",", ".", literal=True)
        numbers = text.cast(pl.Float64, strict=False)
        return numbers.set(~numbers.is_finite().fill_null(True), None)

    return Reader(read, "a plain number, such as 1234.5", "with decimal commas" if has_commas else "", NO_VALUE)


def list_reader(sample: pl.Series, marks: str, convert: Callable[[Any], Any] | None = None) -> Reader:
    """Reads real lists, `["a", "b"]`, and text divided by the first of `marks` that the column holds."""
    text = as_text(sample)
    bare = text.filter(~text.str.starts_with("["))
    mark = next((mark for mark in marks if bare.str.contains(mark, literal=True).any()), marks[0])

    def read(cell: Any) -> list[Any]:
        if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
            try:
                cell = msgspec.json.decode(cell)
            except msgspec.DecodeError:  # as Python or NumPy prints a list
                cell = ast.literal_eval(cell) if "," in cell or "'" in cell else cell[1:-1].split()
        elif isinstance(cell, str):
            cell = [part.strip() for part in cell.split(mark) if part.strip()]
        return [(convert or _word)(part) for part in (cell if isinstance(cell, list) else [cell]) if part is not None]

    return Reader(each(read), "a list of plain values", f"list, split at {mark!r}" if len(bare) else "list", NO_ID)


def _word(value: Any) -> str:
    if isinstance(value, (dict, list)):
        raise TypeError
    return str(value)


def _object(cell: Any) -> dict[str, Any]:
    value = msgspec.json.decode(cell) if isinstance(cell, str) else cell
    if not isinstance(value, dict):
        raise TypeError
    return value


def _feature(cell: Any) -> Any:
    if isinstance(cell, list):
        return [_word(part) for part in cell if part is not None]
    return str(cell).lower() if isinstance(cell, bool) else cell if isinstance(cell, int | float) else _word(cell)


TEXT = Reader(as_text, "text")
OBJECT = Reader(each(_object), "a JSON object")
FLAG = Reader(each(lambda cell: _TRUTHS.get(str(cell).lower())), "true or false", blanks=NO_VALUE)


def feature_reader(name: str, sample: pl.Series, separator: str | None, form: str | None) -> Reader:
    """Typed files keep their types. A text column is numbers if all its cells are, or lists if many hold a `|`."""
    numbers, is_text = number_reader(sample, separator), sample.dtype == pl.String
    if form in ("list", "words"):
        return list_reader(sample, "|;," if form == "list" else " ")
    if form is None and is_text:
        is_listed = sample.str.contains(r"\||^\[.*\]$").cast(pl.Float32).sum() >= len(sample) / 10
        if is_listed or (separator and _LIST_NAMES.fullmatch(name) and sample.str.contains("[|;,]").any()):
            return list_reader(sample, "|;,")
    if form == "text" or (form is None and is_text and (not separator or _CODE_NAMES.search(name))):
        return Reader(as_text, "text", "text")
    if form is None and not is_text:
        if sample.dtype.is_decimal():
            return numbers
        return Reader(each(_feature), "text, a number or a list of them")
    if form is None:
        given = sample.filter(~sample.is_in(NO_VALUE))
        odd = given.filter(numbers.read(given).is_null() | given.str.contains(r"^[+-]?0\d|^\d{16}"))
        if len(odd) or given.is_empty():
            is_near = len(odd) and (len(odd) <= len(given) / 2 or odd.str.contains(r"^\D{0,2}\d[\d\W]*\D{0,4}$").all())
            why = f", as {odd[0][:40]!r} is not a plain number; --map {name}:number=COL insists" if is_near else ""
            return Reader(as_text, "text", f"text{why}")
    whole = each(lambda number: int(number) if number.is_integer() and abs(number) < 2**53 else number)
    expects = f"{numbers.expects} (--map {name}:text=COL reads the column as text)"
    return Reader(lambda cells: whole(numbers.read(cells)), expects, f"number {numbers.note}".strip(), NO_VALUE)
