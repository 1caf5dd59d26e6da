"""EGES (Wang et al., arXiv 1803.02349): DeepWalk, with each item a learned mix of its ID and its features."""

from typing import Any

import numpy as np
import polars as pl

from fyke_core.errors import MissingData
from fyke_core.features import Fields, feature_values
from fyke_offline.embeddings.fit import build_vectors, paired_items, walk_reader
from fyke_offline.embeddings.inputs import Sides
from fyke_offline.embeddings.walks import item_graph
from fyke_offline.fields import Holders, in_pieces
from fyke_offline.job import Job

_NUMBER_BUCKETS = 10
_SCHEMA = pl.Schema({"item": pl.Int32, "name": pl.String, "text": pl.String, "number": pl.Float64})


def build(job: Job) -> dict[str, Any]:
    data, options = job.data, job.settings.channels.eges
    is_paired = paired_items(data)
    held = shared_values(data.item_fields, is_paired)
    if held.is_empty():
        raise MissingData("no two items share a feature")
    edges = _attribute_edges(held, job.settings.train.seed) if options.attribute_edges else None
    sides = sides_of(held, is_paired)
    reader = walk_reader(item_graph(data, options, edges), options, pool=job.pool)
    return build_vectors(job, np.diff(sides.features) > 0, reader, options, sides)


def shared_values(item_fields: Holders, is_paired: np.ndarray) -> pl.DataFrame:
    """Each `item`, feature `name` and numbered `value`, a number's value being its decile.

    A value is left out unless two items have it and one of those has a history to learn it from.
    """
    chunks = map(_values, in_pieces(enumerate(item_fields)))
    decile = ((pl.col("number").rank("min") - 1) * _NUMBER_BUCKETS // pl.col("number").count()).over("name")
    held = pl.concat(chunks).with_columns(decile=decile)
    held = held.with_columns(is_paired=is_paired[held["item"].to_numpy()])
    value = ("name", "text", "decile")
    held = held.filter(((pl.len() > 1) & pl.col("is_paired").any()).over(value))
    return held.select("item", "name", value=pl.struct(value).rank("dense").cast(pl.Int32) - 1)


def _values(items: list[tuple[int, Fields]]) -> pl.DataFrame:
    rows = [
        (item, name, value, None) if isinstance(value, str) else (item, name, None, value)
        for item, fields in items
        for name, value in feature_values(fields)
    ]
    return pl.DataFrame(rows, schema=_SCHEMA, orient="row")


def sides_of(held: pl.DataFrame, is_paired: np.ndarray) -> Sides:
    """An item with a history has its ID as one more feature. The table's rows are the IDs and then the values."""
    items = pl.Series(np.flatnonzero(is_paired), dtype=pl.Int32)
    ids = pl.select(item=items, name=pl.lit(None, pl.String), value=items)
    held = pl.concat([ids, held.with_columns(pl.col("value") + len(is_paired))]).sort("item", "name", "value")
    features = held.group_by("item", "name", maintain_order=True).len()
    return Sides(
        features=np.searchsorted(features["item"].to_numpy(), np.arange(len(is_paired) + 1)),
        values=np.concatenate(([0], features["len"].to_numpy().cumsum(dtype=np.int64))),
        rows=held["value"].to_numpy(writable=True),
        logits=np.zeros(len(features), np.float32),
    )


def _attribute_edges(held: pl.DataFrame, seed: int) -> np.ndarray:
    """Chains the holders of each value in random order; linking them all would cost the square of their number."""
    chained = held.sample(fraction=1, shuffle=True, seed=seed).select("item", to=pl.col("item").shift().over("value"))
    return chained.drop_nulls().to_numpy()
