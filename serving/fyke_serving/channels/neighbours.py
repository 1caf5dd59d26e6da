"""Serves itemcf and swing: the sum, over the user's last-n, of `like` times similarity."""

import numpy as np

from fyke_core.accumulator import add_to, drain, new_accumulator
from fyke_core.kernels import kernel
from fyke_core.keytable import find_rows
from fyke_core.prefetch import prefetch
from fyke_core.recency import recency_curve, seed_weights
from fyke_core.scratch import slot_of, table_of
from fyke_serving.channels.base import Scored, Source, TrainedChannel
from fyke_serving.query import Query

_READS_PER_RESULT = 8  # at least
_LINES_AHEAD = 5  # of each seed's entries, asked of memory before any are summed
_ALL = 1 << 50


class Neighbours(TrainedChannel):
    """Seeds share a budget of table entries by weight, so a long history costs little more than a short one."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        options = getattr(source.settings.channels, source.name)
        self._reads, self._curve = options.reads or _ALL, recency_curve(options.recency)
        self._arrays = self.part.array("indptr"), self.part.array("neighbours"), self.part.array("scores")
        self._accumulator = new_accumulator(self.table.size)

    def retrieve(self, query: Query, count: int) -> Scored:
        return _best(
            *self._arrays,
            *self._accumulator,
            self.table.slots,
            self._curve,
            query.seeds,
            query.likes,
            query.seed_times,
            self.catalogue_rows(query.live),
            max(self._reads, _READS_PER_RESULT * count),
            count,
        )

    def because(self, query: Query, rows: np.ndarray) -> np.ndarray:
        """The seed that adds most to each item's score."""
        weights = seed_weights(query.likes, query.seed_times, self._curve)
        return _strongest(*self._arrays, self.table.rows(query.seeds), weights, self.own_rows(query.live)[rows])


@kernel
def _strongest(
    indptr: np.ndarray,
    neighbours: np.ndarray,
    similarities: np.ndarray,
    seeds: np.ndarray,
    weights: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    table, positions, pulls = table_of(items), np.full(len(items), -1, np.int32), np.zeros(len(items), np.float32)
    for position, seed in enumerate(seeds):
        for entry in range(indptr[seed], indptr[seed + 1] if seed >= 0 else 0):
            item, pull = table[slot_of(table, items, neighbours[entry])], weights[position] * similarities[entry]
            if item >= 0 and pull >= pulls[item]:
                positions[item], pulls[item] = position, pull
    return positions


@kernel
def _best(
    indptr: np.ndarray,
    neighbours: np.ndarray,
    similarities: np.ndarray,
    sums: np.ndarray,
    listed: np.ndarray,
    slots: np.ndarray,
    curve: np.ndarray,
    keys: np.ndarray,
    likes: np.ndarray,
    times: np.ndarray,
    catalogue_rows: np.ndarray,
    reads: int,
    count: int,
) -> Scored:
    seeds, weights = find_rows(slots, keys), seed_weights(likes, times, curve)
    spans, total = np.zeros((len(seeds), 2), np.int64), 1e-30
    for i, seed in enumerate(seeds):
        if seed >= 0:
            spans[i, 0], spans[i, 1] = indptr[seed], indptr[seed + 1]
            total += weights[i]
    size, is_cut, ends = 0, True, np.empty(len(seeds), np.int64)
    while size < count and is_cut:  # read on for as long as the budget leaves the list short
        is_cut = False
        for i in range(len(seeds)):
            ends[i] = min(spans[i, 1], spans[i, 0] + 1 + int(reads * min(weights[i] / total, 1)))
            is_cut |= ends[i] < spans[i, 1]
            for line in range(_LINES_AHEAD):
                prefetch(neighbours, min(spans[i, 0] + 16 * line, ends[i]))
                prefetch(similarities, min(spans[i, 0] + 16 * line, ends[i]))
        for i, weight in enumerate(weights):
            for entry in range(np.uint64(spans[i, 0]), np.uint64(ends[i])):
                size = add_to(sums, listed, size, neighbours[entry], weight * similarities[entry])
            spans[i, 0] = ends[i]
    rows, scores = drain(sums, listed, size, count)
    for i in range(len(rows)):
        rows[i] = catalogue_rows[rows[i]]
    return rows, scores
