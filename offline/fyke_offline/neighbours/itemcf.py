"""ItemCF: the cosine of items' `like` columns, with optional weights for order, distance and popularity."""

from typing import Any

import numpy as np

from fyke_core.accumulator import add_to, drain, new_accumulator
from fyke_core.errors import MissingData
from fyke_core.kernels import kernel
from fyke_core.options.neighbours import ItemCfOptions
from fyke_core.prefetch import prefetch
from fyke_offline.dataset import Dataset
from fyke_offline.job import Job
from fyke_offline.neighbours.table import (
    Rows,
    best_products,
    fetch_ahead,
    gather,
    inverse_power,
    kept_per_item,
    new_span,
    normalised,
    put_row,
    save_table,
)
from fyke_offline.parallel import LOCAL, Pool, Progress


def build(job: Job) -> dict[str, Any]:
    table = similar_items(job.data, job.settings.channels.itemcf, job.progress, job.pool)
    if not len(table.columns):
        raise MissingData("no user has liked two items yet")
    return save_table(job.out, table)


def similar_items(data: Dataset, options: ItemCfOptions, progress: Progress, pool: Pool = LOCAL) -> Rows:
    liked = Rows(data.indptr, data.items, data.likes)
    activity = np.repeat(liked.sizes ** float(options.activity), liked.sizes)
    audience = np.bincount(data.items, data.likes**2 * activity, data.item_count) / (
        activity.mean() if len(activity) else 1
    )
    targets = liked.scaled(
        by_row=inverse_power(liked.sizes, options.user_damping),
        by_column=inverse_power(audience + options.shrinkage, options.target_damping),
    )
    sources = liked.scaled(by_column=inverse_power(audience, 0.5))
    count = kept_per_item(options, data.item_count)
    if options.distance_damping == 0 and options.backward == 1:
        table = best_products(sources.transposed(data.item_count), targets, count, progress, pool)
    else:
        table = _ordered_products(data, sources, targets, options, count, progress, pool)
    if options.power != 1:
        np.power(table.values, np.float32(options.power), out=table.values)
    return normalised(table, audience, options)


def _ordered_products(
    data: Dataset, sources: Rows, targets: Rows, options: ItemCfOptions, count: int, progress: Progress, pool: Pool
) -> Rows:
    """Items with equal times sit together at the middle of their places, and count as a random order would."""
    longest = max(int(sources.sizes.max(initial=0)), 1)
    gaps = np.arange(-2 * longest, 2 * longest + 1) / 2
    by_gap = np.maximum(np.abs(gaps), 1) ** -options.distance_damping * np.where(gaps < 0, options.backward, 1)
    sizes = np.arange(1.0, longest + 1)
    pair_means = np.cumsum(np.cumsum(sizes**-options.distance_damping)) / np.cumsum(sizes)
    by_ties = np.concatenate(([0], pair_means * (1 + options.backward) / 2))  # by how many others share the time
    places, ties = _places(data.indptr, data.times)
    by_item = sources._replace(values=np.arange(len(places))).transposed(data.item_count)
    entries, by_item = by_item.values, by_item._replace(values=sources.values[by_item.values])
    own_places, tie_weights = places[entries], by_ties.astype(np.float32)[ties[entries]]

    def work(begin: int, end: int) -> Rows:
        return _products(
            by_item, own_places, tie_weights, targets, places, by_gap.astype(np.float32), count, begin, end
        )

    return gather(work, data.item_count, progress, pool)


@kernel
def _places(indptr: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Twice each interaction's place in its history, and how many others there share its time."""
    places, ties = np.empty(len(times), np.int32), np.empty(len(times), np.int32)
    for user in range(len(indptr) - 1):
        first = indptr[user]
        for last in range(indptr[user], indptr[user + 1]):
            if last + 1 == indptr[user + 1] or times[last + 1] != times[last]:
                for entry in range(first, last + 1):
                    places[entry], ties[entry] = first + last - 2 * indptr[user], last - first
                first = last + 1
    return places, ties


@kernel
def _products(
    by_item: Rows,
    own_places: np.ndarray,
    tie_weights: np.ndarray,
    targets: Rows,
    places: np.ndarray,
    by_gap: np.ndarray,
    count: int,
    begin: int,
    end: int,
) -> Rows:
    """`by_gap` is this call's own copy: its middle, for no gap, is rewritten for each user."""
    sums, listed = new_accumulator(len(by_item.indptr) - 1)
    table, middle = new_span(end - begin, count), len(by_gap) // 2
    starts, columns, values = targets
    for item in range(begin, end):
        size = 0
        for entry in range(by_item.indptr[item], by_item.indptr[item + 1]):
            user, weight, shift = by_item.columns[entry], by_item.values[entry], middle - own_places[entry]
            prefetch(places, fetch_ahead(by_item, targets, entry))
            by_gap[middle] = tie_weights[entry]
            for other in range(np.uint64(starts[user]), np.uint64(starts[user + 1])):
                closeness = by_gap[np.uint32(places[other] + shift)]
                size = add_to(sums, listed, size, columns[other], weight * closeness * values[other])
        sums[item] = 0
        put_row(table, item - begin, drain(sums, listed, size, count))
    return table
