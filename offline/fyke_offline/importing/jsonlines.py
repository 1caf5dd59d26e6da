"""JSON Lines, or one JSON array, as a table with a column for each key."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, TextIO

import msgspec
import polars as pl

from fyke_core.errors import BadInput, cause_of
from fyke_offline.importing.chunk import CHUNK_CHARACTERS, BadRow, Chunk

MAX_ARRAY_CHARACTERS = 128 << 20
_PLAIN: dict[frozenset[type], Any] = {
    frozenset(): pl.String,
    frozenset({str}): pl.String,
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({bool}): pl.Boolean,
}
_decode = msgspec.json.Decoder().decode


def read_json(lines: list[str], rest: TextIO) -> Iterator[Chunk]:
    """`lines` are the first of the file, and `rest` gives the others."""
    first = next(line.strip() for line in lines if line.strip())
    if first == "{" or (first.startswith("[") and not first.endswith("]")):
        yield _document("".join(lines) + rest.read(MAX_ARRAY_CHARACTERS), more=bool(rest.read(1)))
        return
    done = 0
    while lines:
        values, numbers, malformed = [], [], []
        for number, line in enumerate(lines, done + 1):
            try:
                value = _decode(line)
            except (msgspec.DecodeError, RecursionError) as error:
                if line.strip():
                    malformed.append(BadRow(number, cause_of(error), line.rstrip("\n")))
                continue
            if type(value) is list:  # a packed record, as dumped from Kafka
                values += value
                numbers += [number] * len(value)
            else:
                values.append(value)
                numbers.append(number)
        yield _chunk(values, numbers, malformed, "JSON Lines")
        done, lines = done + len(lines), rest.readlines(CHUNK_CHARACTERS)


def _document(text: str, more: bool) -> Chunk:
    if more:
        raise BadInput("is too big for one JSON array: write one object a line")
    try:
        value = _decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"is neither one JSON array nor one object a line: {cause_of(error)}") from None
    values = value if isinstance(value, list) else [value]
    return _chunk(values, list(range(1, len(values) + 1)), [], "a JSON array (a line number is a position in it)")


def _chunk(values: list[Any], lines: list[int], malformed: list[BadRow], layout: str) -> Chunk:
    if set(map(type, values)) - {dict}:
        pairs = list(zip(lines, values, strict=True))
        malformed += [BadRow(line, "is not a JSON object", value) for line, value in pairs if type(value) is not dict]
        lines = [line for line, value in pairs if type(value) is dict]
        values = [value for value in values if type(value) is dict]
    return Chunk(
        pl.DataFrame(dict(_columns(values))), pl.Series(lines, dtype=pl.Int64), layout, malformed, is_sparse=True
    )


def _columns(records: list[dict[str, Any]], prefix: str = "") -> Iterator[tuple[str, pl.Series]]:
    """Nested objects give columns such as `user.id`. Lists, and values of mixed types, stay Python objects."""
    for key in dict.fromkeys(chain.from_iterable(records)):
        values = [record.get(key) for record in records]
        types = frozenset(map(type, values)) - {type(None)}
        if types == {dict} and key != "features" and prefix.count(".") < 3:
            yield from _columns([value or {} for value in values], f"{prefix}{key}.")
        elif types in _PLAIN and (types != {int} or all(abs(value) < 2**63 for value in values if value)):
            yield prefix + key, pl.Series(values, dtype=_PLAIN[types])
        else:
            yield prefix + key, pl.Series(values, dtype=pl.Object)
