"""A piece of a file, as every format's reader gives it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

CHUNK_CHARACTERS = 8 << 20
CHUNK_ROWS = 250_000


class BadRow(NamedTuple):
    line: int
    reason: str
    row: Any


@dataclass
class Chunk:
    cells: pl.DataFrame  # an empty cell is null
    lines: pl.Series  # where each row starts in the file, from 1
    layout: str  # how the file is laid out, in words
    malformed: list[BadRow] = field(default_factory=list)
    separator: str | None = None  # of a text table, whose cells are all strings
    has_names: bool = True
    is_sparse: bool = False  # whether each row names its own fields, so that one that is left out is no mistake


def unnamed(position: int) -> str:
    """The name of a column that has none. Positions count from 1."""
    return f"column{position}"
