"""Where the towers' weights can start, other than at random: pre-trained item vectors, or the last full model."""

from pathlib import Path

import numpy as np
import polars as pl
import torch

from fyke_core.bundle import Part
from fyke_core.errors import BadInput
from fyke_core.ids import keys_of
from fyke_core.keytable import KeyTable
from fyke_core.towers.saved import read_weights
from fyke_core.towers.vocabulary import principal_axes
from fyke_offline.builders import BUILDERS
from fyke_offline.job import Job
from fyke_offline.neural.towers import Towers

_PRETRAINED_LENGTH = 2.0  # about that of an ID embedding trained from scratch


def start_from_pretrained(model: Towers, job: Job) -> None:
    """Fill the item ID table from the `pretrained` setting, if there is one. Items that it lacks are left to learn."""
    options, table = model.options, model.item_ids
    if options.pretrained is None:
        return
    keys, vectors = _read_vectors(options.pretrained, job)
    rows = KeyTable(keys).rows(job.data.item_keys)
    found = np.flatnonzero((rows >= 0) & vectors[rows].any(axis=1))
    if not len(found):
        raise BadInput(f"`pretrained`: {options.pretrained} has a vector for none of the log's items")
    vectors = vectors[rows[found]].astype(np.float64)
    if vectors.shape[1] > options.dimensions:
        vectors = vectors @ principal_axes(vectors, options.dimensions).T
    vectors = np.pad(vectors, ((0, 0), (0, options.dimensions - vectors.shape[1])))
    vectors *= _PRETRAINED_LENGTH / np.linalg.norm(vectors, axis=1).mean()
    table.weight[found] = torch.as_tensor(vectors).float()
    if options.freeze_pretrained:
        table.squares[found] = torch.inf


def _read_vectors(source: str, job: Job) -> tuple[np.ndarray, np.ndarray]:
    if source in BUILDERS:
        part = None if source == job.name else job.part(source)
        if part is None or "vectors.npy" not in part.info.files:
            raise BadInput(f"`pretrained`: `{source}` isn't another channel with item vectors; try `item2vec` or `mf`")
        return part.array("keys"), part.array("vectors")
    try:
        frame = pl.read_parquet(Path(source), glob=False).select(pl.col("item").cast(pl.String), "vector")
        frame = frame.drop_nulls().unique("item", keep="last", maintain_order=True)
        lists = frame["vector"].cast(pl.List(pl.Float32))
        vectors = lists.list.to_array(len(lists[0])).to_numpy()
    except (OSError, IndexError, pl.exceptions.PolarsError) as error:
        wanted = "a channel's name, or a Parquet file with the columns `item` and `vector`"
        raise BadInput(f"`pretrained` must be {wanted}; reading {source} gave: {error}") from None
    if not np.isfinite(vectors).all():
        raise BadInput(f"`pretrained`: {source} holds a number that is not finite")
    return keys_of(frame["item"]), vectors


def start_from_part(model: Towers, previous: Part) -> None:
    """Copy its weights. Table rows are matched by key, so vocabularies can grow and shrink."""
    keys = {
        "item_ids": ("keys", model.data.item_keys),
        "user_ids": ("user_keys", model.user_keys),
        "item_features": ("item_tokens", model.item_features.vocabulary.keys),
        "user_features": ("user_tokens", model.user_features.vocabulary.keys),
    }
    rows = {name: KeyTable(previous.array(saved)).rows(current) for name, (saved, current) in keys.items()}
    state = model.state_dict()
    for name, saved in read_weights(previous, "").items():
        if (earlier := rows.get(name.partition(".")[0])) is None:
            state[name].copy_(torch.as_tensor(saved))
        else:
            state[name][earlier >= 0] = torch.as_tensor(saved[earlier[earlier >= 0]])
