"""Cuts users' sequences into batches in which every position is an example."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fyke_core.options.neural import LoopOptions
from fyke_offline.dataset import Dataset
from fyke_offline.neural.tables import ranges

_MIN_BATCHES = 16  # an epoch, so that a small log still gets enough steps


class Batch(NamedTuple):
    """Rows of interactions, several users to a row. The last `queries` of a row are examples of what comes next."""

    positions: np.ndarray  # [rows, history + 1] in the dataset
    items: np.ndarray  # likewise, their item rows
    likes: np.ndarray  # [rows, queries, history]: zero unless it is another item of the example's user, and no later
    distances: np.ndarray  # [queries, history]: how far it lies from the example; 0 for the one just before
    weights: np.ndarray  # [rows * queries]: how many times each example counts
    users: np.ndarray  # [rows * queries]

    @classmethod
    def of(cls, data: Dataset, positions: np.ndarray, weights: np.ndarray) -> Batch:
        """`weights` is [rows, queries]."""
        queries, history = weights.shape[1], positions.shape[1] - 1
        distances = np.arange(history - queries, history)[:, None] - np.arange(history)
        users, times, earlier = data.users[positions], data.times[positions], positions[:, :-1]
        # An item with the example's own time may as well have come first.
        is_seen = (users[:, -queries:, None] == users[:, None, :-1]) & (
            times[:, -queries:, None] >= times[:, None, :-1]
        )
        is_seen &= positions[:, -queries:, None] != earlier[:, None]
        likes = is_seen * (data.likes[earlier] * (earlier != positions[:, 1:]))[:, None]  # padding repeats a position
        return cls(
            positions, data.items[positions], likes, np.abs(distances), weights.ravel(), users[:, -queries:].ravel()
        )

    def examples(self, by_position: np.ndarray) -> np.ndarray:
        """The examples' entries of an array that is shaped like `positions`."""
        return by_position[:, -len(self.distances) :].ravel()


class Epoch:
    """One shuffled pass over the interactions marked in `used`, each counting `rates` times on average.

    At each step, each of `replicas` takes a batch of its own.
    """

    def __init__(
        self,
        data: Dataset,
        used: np.ndarray,
        rates: np.ndarray,
        options: LoopOptions,
        random: np.random.Generator,
        replicas: int = 1,
    ) -> None:
        order = _shuffled(data, used, random)
        weights = np.floor(rates[order] + random.random(len(order))).astype(np.float32)
        # Rows overlap by one, since the first of a row is only read. Padding counts for nothing.
        padding = (1, -len(order) % options.history)
        order, weights = np.pad(order, padding, mode="edge"), np.pad(weights, padding)
        self._data, self._weights = data, weights[1:].reshape(-1, options.history)
        self._rows = sliding_window_view(order, options.history + 1)[:: options.history]
        rows = random.permutation(np.flatnonzero(self._weights.any(axis=1)))
        count = max(-(-len(rows) * options.history // options.batch), _MIN_BATCHES * replicas)
        self._batches = [batch for batch in np.array_split(rows, count) if len(batch)]
        self.replicas = replicas

    def __len__(self) -> int:
        """In steps."""
        return -(-len(self._batches) // self.replicas)

    def batches(self, rank: int = 0) -> Iterator[Batch]:
        """One replica's. Where they don't divide evenly, the last step takes the first batches again."""
        for step in range(len(self)):
            rows = self._batches[(step * self.replicas + rank) % len(self._batches)]
            yield Batch.of(self._data, self._rows[rows], self._weights[rows])


def _shuffled(data: Dataset, used: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The used positions, with users in random order and each one's in time order. Equal times fall at random."""
    users = random.permutation(data.user_count)
    order = ranges(data.indptr[users], np.diff(data.indptr)[users])
    order = order[used[order]]
    is_later = (np.diff(data.times[order]) != 0) | (np.diff(data.users[order]) != 0)
    if is_later.all():
        return order
    moments = np.concatenate(([0], np.cumsum(is_later)))
    return order[np.argsort(moments + random.random(len(order)) / 2)]


def ending_at(data: Dataset, positions: np.ndarray, history: int) -> Batch:
    """One row for each of these interactions, with it as the only example."""
    rows = (positions[:, None] + np.arange(-history, 1)).clip(0)
    return Batch.of(data, rows, np.ones((len(positions), 1), np.float32))
