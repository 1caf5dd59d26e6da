"""What `fyke export` writes. Each function returns the number of rows, and changes no state."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from fyke.engine import Engine
from fyke_core.api import Item, ListRequest, RecallRequest, SimilarRequest, request_from
from fyke_core.errors import BadInput
from fyke_core.events import to_wire
from fyke_core.ids import keys_of
from fyke_core.live.catalogue import SERVED_UNTIL
from fyke_core.log import Log, to_events
from fyke_core.times import SECOND
from fyke_offline.dataset import with_guests_merged
from fyke_offline.tables import drafted, format_of, write_table
from fyke_serving.recaller import Recaller

ROWS_AT_ONCE = 100_000
Advance = Callable[[float], None]


def export_recommendations(engine: Engine, path: Path, advance: Advance, **options: Any) -> int:
    """What each user in the log would be recalled now."""
    users = _events(engine).select(pl.col("user").unique()).drop_nulls().collect().to_series().sort()
    return _export_lists(_recaller(engine), RecallRequest, options, users, "item", path, advance)


def export_neighbours(engine: Engine, path: Path, advance: Advance, **options: Any) -> int:
    """The similar items of each item that can be served."""
    recaller = _recaller(engine)
    catalogue = recaller.replica.catch_up().catalogue
    is_served = catalogue.facts[: catalogue.size, SERVED_UNTIL] > int(engine.clock() * SECOND)
    items = pl.Series("item", catalogue.ids, pl.String).filter(is_served).sort()
    return _export_lists(recaller, SimilarRequest, options, items, "neighbour", path, advance)


def export_vectors(engine: Engine, path: Path, channel: str | None) -> int:
    """A channel's item vectors, less those of deleted items."""
    recaller = _recaller(engine)
    parts = {name: part for name, part in recaller.model.parts.items() if "vectors.npy" in part.info.files}
    if not parts:
        raise BadInput("no bundle with item vectors is serving: `fyke train --channels two_tower` builds one")
    if channel not in parts and (channel or len(parts) > 1):
        raise BadInput(f"choose the vectors with --channels: the bundle has those of {', '.join(parts)}")
    part, catalogue = parts[channel or next(iter(parts))], recaller.replica.catch_up().catalogue
    vectors, rows = part.array("vectors"), catalogue.table.rows(np.array(part.array("keys")))
    ids = pl.Series([catalogue.ids[row] if row >= 0 else "" for row in rows.tolist()], dtype=pl.String)
    schema = pl.Schema({"item": pl.String(), "vector": pl.List(pl.Float32)})
    spans = (slice(begin, begin + ROWS_AT_ONCE) for begin in range(0, len(ids), ROWS_AT_ONCE))
    pieces = (pl.DataFrame({"item": ids[span], "vector": vectors[span]}).cast(schema) for span in spans)
    return write_table((piece.filter(pl.col("item") != "") for piece in pieces), schema, path)


def export_user(engine: Engine, path: Path, user: str) -> int:
    """The user's events, oldest first, with those of the guests merged into them. JSON Lines can be imported again."""
    rows = _events(engine).filter(user=user).sort("ts", "type", "item").collect()
    if rows.is_empty():
        raise BadInput(f"the log in {engine.settings.data} has no events of user {user!r}")
    if format_of(path) != "jsonl":
        rows = rows.with_columns(pl.from_epoch("ts", "ns").dt.replace_time_zone("UTC"))
        return write_table([rows], rows.schema, path)
    with drafted(path) as draft:
        draft.write_bytes(msgspec.json.Encoder().encode_lines(map(to_wire, to_events(rows))))
    return len(rows)


def _events(engine: Engine) -> pl.LazyFrame:
    engine.intake.tidy()
    return with_guests_merged(Log(engine.settings.data).scan())


def _recaller(engine: Engine) -> Recaller:
    """One of its own, so that the whole file comes from one bundle."""
    return Recaller(engine.store, engine.settings, engine.models.refresh(), engine.clock)


def _export_lists(
    recaller: Recaller,
    kind: type[ListRequest],
    options: dict[str, Any],
    subjects: pl.Series,
    column: str,
    path: Path,
    advance: Advance,
) -> int:
    """One row for each item of each subject's list. The subjects' name is that of the request's field."""
    request = request_from(kind, {subjects.name: "any", **options})
    columns = {subjects.name: pl.String(), "rank": pl.Int32(), column: pl.String(), "title": pl.String()}
    schema = pl.Schema({**columns, "score": pl.Float64(), "channels": pl.String()})
    catalogue, titles = recaller.replica.catch_up().catalogue, dict[str, str | None]()

    def lists() -> Iterator[list[Item]]:
        for done, subject in enumerate(subjects, 1):
            yield recaller.preview(msgspec.structs.replace(request, **{subjects.name: subject})).items
            advance(done / len(subjects))

    def piece(some: pl.Series, lists: list[list[Item]]) -> pl.DataFrame:
        items = list(chain.from_iterable(lists))
        ids = [item.id for item in items]
        new = list(set(ids).difference(titles))  # decoding fields costs more than a recall
        found = zip(new, catalogue.table.rows(keys_of(new)).tolist(), strict=True)
        titles.update((item, catalogue.fields(row).get("title") if row >= 0 else None) for item, row in found)
        values = (
            some.gather(np.repeat(np.arange(len(some)), list(map(len, lists)))),
            [rank for listed in lists for rank in range(1, len(listed) + 1)],
            ids,
            list(map(titles.get, ids)),
            [item.score for item in items],
            [" ".join(item.channels) for item in items],
        )
        return pl.DataFrame(dict(zip(schema, values, strict=True)), schema)

    size, results = ROWS_AT_ONCE // request.k, lists()
    pieces = (
        piece(subjects.slice(begin, size), list(islice(results, size))) for begin in range(0, len(subjects), size)
    )
    return write_table(pieces, schema, path)
