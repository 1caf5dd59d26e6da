"""Chooses the negatives of a batch, and how often each positive is used."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from fyke_core.log.rows import REJECTED
from fyke_core.options.neural import SoftmaxOptions
from fyke_offline.dataset import Dataset, rows_of
from fyke_offline.neural.batches import Batch

TOP_RANKS = 50  # of a `ranked` list; the items after them are hard negatives
MAX_RATE = 8


class Weighted:
    """Draws rows in proportion to their weights."""

    def __init__(self, weights: np.ndarray) -> None:
        self.shares = weights / weights.sum()
        self._bounds = np.cumsum(self.shares)

    def draw(self, shape: int | tuple[int, ...], random: np.random.Generator) -> np.ndarray:
        return np.searchsorted(self._bounds, random.random(shape) * self._bounds[-1], side="right")


def by_popularity(clicks: np.ndarray, power: float) -> Weighted:
    return Weighted(np.where(clicks > 0, clicks.astype(np.float64) ** power, 0))


def positive_rates(data: Dataset, power: float) -> np.ndarray:
    """How often an epoch uses each interaction, on average: in proportion to its item's clicks to the `-power`."""
    rates = data.popularity[data.items].astype(np.float32) ** -power
    return np.minimum(rates / rates.mean(), MAX_RATE)


def exposed(data: Dataset) -> sparse.csr_array:
    """Users by items: shown and not liked."""
    exposures = data.log.filter(type="exposure")
    lists = exposures.select("user", item="items").explode("item", empty_as_null=False)
    return _pairs(data, pl.concat([lists, exposures.select("user", "item")])) > _liked(data)


def spared(data: Dataset) -> sparse.csr_array:
    """Users by items: liked or shown, and so never a negative."""
    return _liked(data) + exposed(data)


def rejected(data: Dataset) -> sparse.csr_array:
    """Users by items: retrieved, then rejected or ranked last."""
    ranked = data.log.filter(type="ranked")
    lists = [ranked.select("user", item=items) for items in (pl.col("items").list.slice(TOP_RANKS), REJECTED)]
    return _pairs(data, pl.concat(lists).explode("item", empty_as_null=False))


def _liked(data: Dataset) -> sparse.csr_array:
    return data.matrix().astype(np.bool_).sorted_indices()


def _pairs(data: Dataset, named: pl.LazyFrame) -> sparse.csr_array:
    rows = named.drop_nulls().select(rows_of(data.user_ids, "user"), rows_of(data.item_ids, "item"))
    users, items = rows.filter(pl.min_horizontal(pl.all()) >= 0).collect().to_numpy().T
    return sparse.csr_array((np.ones(len(users), np.bool_), (users, items)), (data.user_count, data.item_count))


def draw_own(pairs: sparse.csr_array, users: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """`count` of each user's items at random, or -1 for a user with none."""
    starts, lengths = pairs.indptr[users], pairs.indptr[users + 1] - pairs.indptr[users]
    drawn, has_some = np.full((len(users), count), -1), lengths > 0
    offsets = random.integers(lengths[has_some, None], size=(has_some.sum(), count))
    drawn[has_some] = pairs.indices[starts[has_some, None] + offsets]
    return drawn


def holds(pairs: sparse.csr_array, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Whether each user has each item in their row of `items`."""
    return pairs[np.repeat(users, items.shape[1]), items.ravel()].reshape(items.shape)


class Shared(NamedTuple):
    """Negatives that all examples of a batch share."""

    items: np.ndarray  # distinct and ascending
    masked: tuple[np.ndarray, np.ndarray]  # (example, position in `items`) of those that the example's user spares
    log_p: np.ndarray  # of each one's chance of being drawn at least once; zeros when logits are not corrected
    positive_log_p: np.ndarray  # the same for each example's positive


class Negatives:
    """Easy negatives: from the batch, from the catalogue, or both."""

    def __init__(self, data: Dataset, rates: np.ndarray, options: SoftmaxOptions, random: np.random.Generator) -> None:
        self.spared = spared(data)
        self._random, self._is_corrected = random, options.log_p
        self._catalogue = by_popularity(data.popularity, options.negative_power)
        self._batch_shares = np.bincount(data.items, rates, data.item_count) / max(rates.sum(), 1e-9)
        self._draws = 0 if options.negatives == "in_batch" else options.catalogue_negatives
        self._uses_batch = options.negatives != "catalogue"

    def _drawn(self, batch: Batch) -> np.ndarray:
        own = np.repeat(batch.examples(batch.items), batch.weights.astype(np.int64) * self._uses_batch)
        return np.concatenate((own, self._catalogue.draw(self._draws, self._random)))

    def shared(self, batch: Batch) -> Shared:
        items = np.unique(self._drawn(batch))
        users, copies = np.unique(batch.users, return_inverse=True)
        masked = self.spared[users][:, items][copies].nonzero()
        return Shared(items, masked, self._log_p(batch, items), self._log_p(batch, batch.examples(batch.items)))

    def _log_p(self, batch: Batch, items: np.ndarray) -> np.ndarray:
        expected = self._draws * self._catalogue.shares[items]
        expected += batch.weights.sum() * self._uses_batch * self._batch_shares[items]
        return (np.log(-np.expm1(-expected.clip(1e-9))) * self._is_corrected).astype(np.float32)

    def separate(self, batch: Batch, count: int) -> tuple[np.ndarray, np.ndarray]:
        """`count` negatives for each example, and which of them its user doesn't spare."""
        items = self._random.choice(self._drawn(batch), (len(batch.users), count))
        return items, ~holds(self.spared, batch.users, items)
