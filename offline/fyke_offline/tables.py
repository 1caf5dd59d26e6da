"""Writes a table of any size as CSV, JSON Lines or Parquet."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from fyke_core.errors import BadInput
from fyke_core.log.rows import write_parquet

FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
_FORMULA, _NUMBER = r"^\s*[=+\-@\uFF1D\uFF0B\uFF0D\uFF20]|^[\t\r]", r"^-\d+(\.\d+)?$"


def format_of(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise BadInput(f"{path}: the name must end in .csv, .jsonl or .parquet, which sets the format")
    if not path.parent.is_dir():
        raise BadInput(f"there is no folder {path.parent}")
    return FORMATS[path.suffix.lower()]


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A file, in a scratch folder, that takes the place of `path` once it is whole."""
    with tempfile.TemporaryDirectory(prefix=".export-", dir=path.parent) as folder:
        yield (draft := Path(folder).absolute() / "draft")
        draft.replace(path)


def write_table(pieces: Iterable[pl.DataFrame], schema: pl.Schema, path: Path) -> int:
    """Returns the number of rows."""
    kind, rows = format_of(path), 0
    with drafted(path) as draft:
        files = [draft.with_name("empty")]
        write_parquet(pl.DataFrame(schema=schema), files[0])
        for piece in pieces:
            files.append(draft.with_name(str(len(files))))
            write_parquet(piece, files[-1], compression="lz4")
            rows += len(piece)
        table = pl.scan_parquet(files, glob=False, hive_partitioning=False)
        if kind == "csv":
            cells = table.select(_as_cell(name, held) for name, held in schema.items())
            cells.sink_csv(draft, quote_style="non_numeric")
        elif kind == "jsonl":
            table.sink_ndjson(draft)
        else:
            try:
                table.sink_parquet(draft)
            except pl.exceptions.PolarsError as error:  # how it reports a full disk
                raise OSError(f"can't write {path}: {error}") from None
    return rows


def _as_cell(name: str, kind: pl.DataType) -> pl.Expr:
    """A list becomes a JSON array. Text that a spreadsheet would run gets an apostrophe, which keeps it text."""
    column = pl.col(name)
    if kind.is_nested():
        array = pl.struct(column.alias("a")).struct.json_encode().str.strip_prefix('{"a":').str.strip_suffix("}")
        return pl.when(column.is_not_null()).then(array).alias(name)
    if kind == pl.String:
        is_formula = column.str.contains(_FORMULA) & ~column.str.contains(_NUMBER)
        return pl.when(is_formula).then("'" + column).otherwise(column).alias(name)
    return column
