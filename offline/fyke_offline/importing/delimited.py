"""Text tables: finds the separator and the header, then cuts lines into cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TextIO

import numpy as np
import polars as pl

from fyke_core.errors import BadInput
from fyke_offline.importing import names
from fyke_offline.importing.chunk import CHUNK_CHARACTERS, BadRow, Chunk, unnamed
from fyke_offline.importing.options import ImportOptions

SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "pipes", "::": "double colons", " ": "spaces"}
SAMPLE_LINES = 200
MAX_TITLE_LINES = 30

csv.field_size_limit(max(csv.field_size_limit(), 1 << 20))  # a 4,096-number vector is near the default


@dataclass(frozen=True)
class _Layout:
    separator: str
    columns: list[str]
    header: int | None  # its line

    def __str__(self) -> str:
        where = f"header on line {self.header}" if self.header else "no header"
        skipped = " (the lines above it are skipped)" if (self.header or 0) > 1 else ""
        return f"separated by {SEPARATORS[self.separator]}, {where}{skipped}"


def read_delimited(lines: list[str], rest: TextIO, options: ImportOptions) -> Iterator[Chunk]:
    """`lines` are the first of the file, and `rest` gives the others."""
    layout = _layout(lines[:SAMPLE_LINES], options)
    done = layout.header or 0
    lines = lines[done:]
    while True:
        text = pl.Series(lines, dtype=pl.String)
        if layout.separator != "::" and text.str.contains('"', literal=True).any():
            cells, widths, starts, malformed, used = _cut_quoted(lines, rest, layout.separator, done)
        else:
            split = text.str.strip_chars(" \n").str.split(layout.separator)
            cells, widths = split.explode(), split.list.len().to_numpy().astype(np.int64)
            starts, malformed, used = np.arange(len(lines)) + done + 1, [], len(lines)
        yield _chunk(cells.str.strip_chars(), widths, starts, malformed, layout)
        done += used
        if not (lines := rest.readlines(CHUNK_CHARACTERS)):
            return


def _cut_quoted(
    lines: list[str], rest: TextIO, separator: str, done: int
) -> tuple[pl.Series, np.ndarray, np.ndarray, list[BadRow], int]:
    """All cells, each row's width and line, the bad rows, and the lines used: a quoted cell can reach into `rest`."""
    reader = csv.reader(chain(lines, rest), delimiter=separator, skipinitialspace=True, strict=True)
    cells: list[str] = []
    widths, starts, malformed = [], [], []
    while (at := reader.line_num) < len(lines):
        try:
            row = next(reader)
        except csv.Error as error:
            if reader.line_num > at + 1:
                raise BadInput(f"line {done + at + 1}: a quote opens and doesn't close properly ({error})") from None
            if separator in ",;":
                malformed.append(BadRow(done + at + 1, f"has a stray quote ({error})", lines[at].rstrip("\n")))
                continue
            row = lines[at].split(separator)  # such files are mostly written with no quoting, so this quote is text
        cells += row
        widths.append(len(row))
        starts.append(done + at + 1)
    shape = np.array(widths, np.int64), np.array(starts, np.int64)
    return pl.Series(cells, dtype=pl.String), *shape, malformed, reader.line_num


def _chunk(cells: pl.Series, widths: np.ndarray, lines: np.ndarray, malformed: list[BadRow], layout: _Layout) -> Chunk:
    width, ends = len(layout.columns), np.cumsum(widths)
    firsts, filled = ends - widths, np.concatenate(([0], np.cumsum((cells != "").to_numpy())))
    blank = filled[ends] == filled[firsts]
    fits = (widths >= width) & (filled[ends] == filled[np.minimum(firsts + width, ends)])
    for row in np.flatnonzero(~blank & ~fits).tolist():
        reason = f"has {widths[row]} cells where the table has {width}"
        malformed.append(BadRow(int(lines[row]), reason, cells.slice(firsts[row], widths[row]).to_list()))
    firsts, lines, cells = firsts[fits & ~blank], lines[fits & ~blank], cells.replace("", None)
    table = pl.DataFrame({name: cells.gather(firsts + column) for column, name in enumerate(layout.columns)})
    chunk = Chunk(table, pl.Series(lines), str(layout), malformed, layout.separator, layout.header is not None)
    if layout.header:  # files that were joined end to end repeat it
        named = [name for column, name in enumerate(layout.columns, 1) if name != unnamed(column)]
        is_header = table.select(
            pl.all_horizontal(pl.nth(layout.columns.index(name)).eq_missing(name.strip()) for name in named)
        )
        repeats = is_header.to_series()
        malformed += [BadRow(line, "repeats the header", named) for line in chunk.lines.filter(repeats)]
        chunk.cells, chunk.lines = table.filter(~repeats), chunk.lines.filter(~repeats)
    return chunk


def _layout(lines: list[str], options: ImportOptions) -> _Layout:
    tables = {separator: [_cells(line, separator) for line in lines] for separator in SEPARATORS}
    if options.header is not False and (found := _known_header(tables, options)):
        return found
    separator = max(SEPARATORS, key=lambda separator: _regularity(tables[separator], separator))
    line, first = next(((line, row) for line, row in enumerate(tables[separator], 1) if any(row)), (0, []))
    if line and (options.header or (options.header is None and _is_header(first, tables[separator][line:]))):
        return _Layout(separator, _column_names(first), line)
    return _Layout(separator, _column_names([""] * _usual_width(tables[separator])[0]), None)


def _cells(line: str, separator: str) -> list[str]:
    """Good enough to judge the layout by, and never fails."""
    line = line[: 1 << 19].strip(" \n")
    cells = (
        line.split("::") if separator == "::" else next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    )
    return [cell.strip() for cell in cells]


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    """The commonest number of cells, and the share of rows that have it."""
    widths = Counter(len(row) for row in rows if any(row))
    width, count = widths.most_common(1)[0] if widths else (1, 0)
    return width, count / max(widths.total(), 1)


def _regularity(rows: list[list[str]], separator: str) -> tuple[bool, bool, float, int]:
    width, share = _usual_width(rows)
    return width > 1 and share > 0.5, separator != " ", round(share, 1), width


def _known_header(tables: dict[str, list[list[str]]], options: ImportOptions) -> _Layout | None:
    """The row near the top that names the most fields, an ID among them."""
    mapped = {names.simplified(str(column)) for column in options.mapping.values() if not str(column).isdigit()}
    best, best_score = None, 0
    for separator, rows in tables.items():
        if separator == " " and (best or _regularity(rows, " ") < max(_regularity(tables[s], s) for s in tables)):
            continue  # a title or a name such as "User ID" holds spaces too
        for line, row in enumerate(rows[:MAX_TITLE_LINES], 1):
            known = {field for field in (*names.ALIASES, "id") if names.matching(field, row)}
            given = mapped.intersection(map(names.simplified, row))
            is_data = line > 1 and any(re.fullmatch(r"-?[\d.]+", cell) for cell in row)
            is_title = len(row) == 1 and any(_regularity(other, s)[:2] == (True, True) for s, other in tables.items())
            score = len(known) + len(given)
            if (given or known & {"user", "item", "id"}) and score > best_score and not is_data and not is_title:
                best, best_score = _Layout(separator, _column_names(row), line), score
    if best and len(best.columns) > 1 and best.columns[-1] == unnamed(len(best.columns)):
        below = tables[best.separator][best.header :]
        if _usual_width(below)[0] < len(best.columns):  # only the header ends with a separator
            return _Layout(best.separator, best.columns[:-1], best.header)
    return best


def _is_header(first: list[str], others: list[list[str]]) -> bool:
    """Whether a row of unknown names lacks the digits that all the cells under one of them have."""
    below = [row for row in others if len(row) == len(first) and any(row)]
    return any(
        cell and not re.search(r"\d", cell) and all(re.search(r"\d", row[column]) for row in below)
        for column, cell in enumerate(first)
        if below and not any(name.isdigit() for name in first)
    )


def _column_names(header: list[str]) -> list[str]:
    columns: list[str] = []
    for position, cell in enumerate(header, 1):
        name = cell or unnamed(position)
        while name in columns:
            name += " "  # distinct for Polars, but still the same name, so that using it is seen to be ambiguous
        columns.append(name)
    return columns
