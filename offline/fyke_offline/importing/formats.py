"""Tells a file's format, and reads it in chunks."""

import io
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from fyke_core.errors import BadInput
from fyke_offline.importing.chunk import CHUNK_CHARACTERS, CHUNK_ROWS, Chunk
from fyke_offline.importing.delimited import read_delimited
from fyke_offline.importing.jsonlines import read_json
from fyke_offline.importing.options import ImportOptions
from fyke_offline.importing.sources import Source

_JSON_NAME = re.compile(r"\.(json|jsonl|ndjson)(\.\w+)?$", re.IGNORECASE)
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')


def read_chunks(source: Source, options: ImportOptions, advance: Callable[[float], None]) -> Iterator[Chunk]:
    """At least one chunk. `advance` is told the share read."""
    if source.stream.peek(4).startswith(b"PAR1"):
        yield from _read_parquet(source, advance)
        return
    try:
        for chunk in _read_text(source, options):
            yield chunk
            advance(source.share_read())
    except UnicodeError as error:
        advice = "name its encoding with --encoding, such as cp1252, latin-1 or utf-16"
        raise BadInput(f"is not {options.encoding} text ({getattr(error, 'reason', error)}): {advice}") from None


def _read_text(source: Source, options: ImportOptions) -> Iterator[Chunk]:
    with io.TextIOWrapper(source.stream, options.encoding) as text:
        lines = text.readlines(CHUNK_CHARACTERS) or [""]
        lines[0] = lines[0].removeprefix("\ufeff")
        start = "".join(lines[:100])
        if not any(map(str.strip, lines)):
            raise BadInput("is empty")
        if start.count("\0") > len(start) // 4:
            raise UnicodeError("it is full of NUL characters")
        is_json = _JSON_NAME.search(source.name) or _JSON_START.match(start)
        yield from read_json(lines, text) if is_json else read_delimited(lines, text, options)


def _read_parquet(source: Source, advance: Callable[[float], None]) -> Iterator[Chunk]:
    with tempfile.NamedTemporaryFile() as copy:
        if source.path is None:  # Parquet is read from its end, which a compressed stream can't do
            shutil.copyfileobj(source.stream, copy)
            copy.flush()
        try:
            table = pl.scan_parquet((source.path or Path(copy.name)).absolute(), glob=False, hive_partitioning=False)
            while nested := [n for n, kind in table.collect_schema().items() if kind == pl.Struct and n != "features"]:
                table = table.unnest(nested, separator=".")
            count = table.select(pl.len()).collect().item()
            for done in range(0, max(count, 1), CHUNK_ROWS):
                cells = table.slice(done, CHUNK_ROWS).collect()
                lines = pl.int_range(done + 1, done + 1 + len(cells), eager=True)
                yield Chunk(cells, lines, "Parquet")
                advance((done + len(cells)) / max(count, 1))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise BadInput(f"is damaged, or not Parquet: {str(error).splitlines()[0]}") from None
