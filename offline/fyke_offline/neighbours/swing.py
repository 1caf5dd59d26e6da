"""Swing (Yang et al., arXiv 2010.05525): two items are alike when users with little else in common share them."""

from typing import Any

import numpy as np

from fyke_core.accumulator import add_to, drain, new_accumulator
from fyke_core.errors import MissingData
from fyke_core.kernels import kernel
from fyke_core.options.neighbours import SwingOptions
from fyke_offline.dataset import Dataset
from fyke_offline.job import Job
from fyke_offline.neighbours.table import (
    Rows,
    gather,
    inverse_power,
    kept_per_item,
    liked_sets,
    new_span,
    normalised,
    put_row,
    save_table,
)
from fyke_offline.parallel import LOCAL, Pool, Progress


def build(job: Job) -> dict[str, Any]:
    table = similar_items(job.data, job.settings.channels.swing, job.settings.train.seed, job.progress, job.pool)
    if not len(table.columns):
        raise MissingData("too few users have liked the same two items yet")
    return save_table(job.out, table)


def similar_items(data: Dataset, options: SwingOptions, seed: int, progress: Progress, pool: Pool = LOCAL) -> Rows:
    liked = liked_sets(data)
    liked = liked.scaled(by_row=inverse_power(liked.sizes, options.user_damping))
    audiences = liked.transposed(data.item_count).sampled(options.max_users, seed)
    scales = inverse_power(data.popularity + options.shrinkage, options.target_damping).astype(np.float32)
    alpha, count = np.float32(options.alpha), kept_per_item(options, data.item_count)

    def work(begin: int, end: int) -> Rows:
        return _swing(audiences, liked, scales, alpha, options.self_pairs, count, begin, end)

    return normalised(gather(work, data.item_count, progress, pool), data.popularity, options)


@kernel
def _swing(
    audiences: Rows,
    liked: Rows,
    scales: np.ndarray,
    alpha: np.float32,
    self_pairs: bool,
    count: int,
    begin: int,
    end: int,
) -> Rows:
    """An item's users are taken in turn. Each other item lists the users so far who liked it too, which gives the
    next user's overlap with all of them in one pass, and no pair of users is met unless it shares a second item.
    """
    sums, listed = new_accumulator(len(scales))
    lists = np.zeros((len(scales), 2), np.uint32)  # where each item's list begins and ends in `earlier`
    table = new_span(end - begin, count)
    for item in range(begin, end):
        span = slice(audiences.indptr[item], audiences.indptr[item + 1])
        users, weights = audiences.columns[span], audiences.values[span]
        earlier = np.empty(_lay_out(liked, users, sums, listed, lists), np.uint32)
        overlaps, size = np.empty(len(users), np.float32), 0
        for turn, user in enumerate(users):
            first, beyond = np.uint64(liked.indptr[user]), np.uint64(liked.indptr[user + 1])
            for other in range(turn):
                overlaps[other] = 1
            for entry in range(first, beyond):
                shared = np.uint32(liked.columns[entry])
                for slot in range(lists[shared, 0], lists[shared, 1]):
                    overlaps[earlier[slot]] += 1
            for other in range(turn):  # from here on, each pair's term; twice, for its two orders
                overlaps[other] = np.float32(2) * weights[other] / (alpha + overlaps[other])
            own = weights[turn] / (alpha + np.float32(beyond - first)) if self_pairs else np.float32(0)
            for entry in range(first, beyond):
                shared, total = np.uint32(liked.columns[entry]), own
                if shared != item:
                    for slot in range(lists[shared, 0], lists[shared, 1]):
                        total += overlaps[earlier[slot]]
                    size = add_to(sums, listed, size, shared, weights[turn] * total * scales[shared])
                    earlier[lists[shared, 1]] = turn
                    lists[shared, 1] += 1
        put_row(table, item - begin, drain(sums, listed, size, count))
    return table


@kernel
def _lay_out(liked: Rows, users: np.ndarray, sums: np.ndarray, listed: np.ndarray, lists: np.ndarray) -> int:
    """Give each item that these users liked an empty list with room for those who did. Returns the room in all."""
    size = room = 0
    for user in users:
        for entry in range(np.uint64(liked.indptr[user]), np.uint64(liked.indptr[user + 1])):
            size = add_to(sums, listed, size, liked.columns[entry], np.float32(1))
    for item in listed[:size]:
        lists[item, 0] = lists[item, 1] = room
        room += int(sums[item])
        sums[item] = 0
    return room
