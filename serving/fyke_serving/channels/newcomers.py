"""Two-tower vectors for the items that are newer than the bundle."""

import numpy as np

from fyke_core.arrays import grown
from fyke_core.bundle import Part
from fyke_core.indexes import unit_rows
from fyke_core.live.catalogue import Catalogue
from fyke_core.live.pulls import PullSums
from fyke_core.live.replica import Live
from fyke_core.towers.graph import Graph
from fyke_core.towers.saved import Features

DESCRIBED_AT_ONCE = 128  # items whose features one request may encode; the newest go first
FEATURE_CLICKS = 3  # an item's features count as much as this many clicks


class Newcomers:
    """A ring of the newest such items. A vector is a weighted mean of what the item's features and clicks suggest."""

    def __init__(self, part: Part, capacity: int) -> None:
        self._tower, self._features = Graph(part, "item"), Features(part, "item")
        self._stamp, self._peak, self._capacity = part.info.stamp, part.meta["peak"], capacity
        self._dimensions = part.meta["dimensions"]
        self._reset(None)

    def _reset(self, live: Live | None) -> None:
        self._live, self._admitted = live, 0
        self._catalogue_revision = self._pulls_revision = -1
        self._slots = np.zeros(0, np.int32)  # by catalogue row, or -1
        self._scanned = 0  # catalogue rows
        self._rows, self._keys = np.zeros(self._capacity, np.int32), np.zeros(self._capacity, np.int64)
        self._records = np.full(self._capacity, b"", object)  # the fields that `_described` was computed from
        self._stale = np.zeros(0, np.int64)  # slots whose fields have changed since
        self._described = np.zeros((self._capacity, self._dimensions), np.float32)
        self._clicks = np.zeros(self._capacity, np.int32)
        self._vectors = np.zeros((self._capacity + 1, self._dimensions), np.float32)  # slot -1 stays zero
        self._placed = np.zeros(0, np.int64)  # slots that have a vector

    @property
    def _size(self) -> int:
        return min(self._admitted, self._capacity)

    def vectors_of(self, rows: np.ndarray) -> np.ndarray:
        """By catalogue row; zeros for an item that has none."""
        return self._vectors[np.where(rows >= 0, self._slots[rows], -1)] if self._size else self._vectors[-1]

    def scored(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The catalogue row and score of each item that has a vector, in no order."""
        return self._rows[self._placed], (self._vectors[: self._size] @ vector)[self._placed]

    def __len__(self) -> int:
        return len(self._placed)

    def catch_up(self, live: Live, own_rows: np.ndarray) -> None:
        """Costs nothing if nothing changed, and otherwise no more than a pass over the ring."""
        if live is not self._live:
            self._reset(live)
        catalogue, pulls = live.catalogue, live.pulls
        if (catalogue.revision, pulls.revision) == (self._catalogue_revision, self._pulls_revision) and not len(
            self._stale
        ):
            return
        changed = np.zeros(self._capacity, np.bool_)
        if catalogue.revision != self._catalogue_revision:
            changed[self._admit(catalogue, own_rows)] = True
            records = np.fromiter(map(catalogue.records.__getitem__, self._rows[: self._size].tolist()), object)
            stale = np.flatnonzero(records != self._records[: self._size])
            self._stale = stale[np.argsort(-self._rows[stale])]
        changed[self._describe(catalogue)] = True
        self._catalogue_revision, self._pulls_revision = catalogue.revision, pulls.revision
        self._combine(pulls, changed[: self._size])

    def _admit(self, catalogue: Catalogue, own_rows: np.ndarray) -> np.ndarray:
        """Give the catalogue's new rows the oldest slots, and return those."""
        rows = (self._scanned + np.flatnonzero(own_rows[self._scanned :] < 0))[-self._capacity :]
        slots = (self._admitted + np.arange(len(rows))) % self._capacity
        self._slots = grown(self._slots, catalogue.size, -1)
        self._slots[self._rows[slots[slots < self._size]]] = -1
        self._slots[rows], self._rows[slots], self._keys[slots] = slots, rows, catalogue.keys[rows]
        self._records[slots], self._described[slots] = b"", 0
        self._scanned, self._admitted = catalogue.size, self._admitted + len(rows)
        return slots

    def _describe(self, catalogue: Catalogue) -> np.ndarray:
        slots, self._stale = self._stale[:DESCRIBED_AT_ONCE], self._stale[DESCRIBED_AT_ONCE:]
        if len(slots):
            rows = self._rows[slots].tolist()
            pooled = self._features.pooled([catalogue.fields(row) for row in rows])
            self._described[slots] = self._tower(np.zeros_like(pooled), pooled) * pooled.any(axis=1, keepdims=True)
            self._records[slots] = np.array([catalogue.records[row] for row in rows], object)
        return slots

    def _combine(self, pulls: PullSums, changed: np.ndarray) -> None:
        size = self._size
        rows = pulls.table.rows(self._keys[:size]) if pulls.stamp == self._stamp else np.full(size, -1)
        clicks = np.zeros(size, np.int32)
        clicks[rows >= 0] = pulls.counts[rows[rows >= 0]]
        slots = np.flatnonzero(changed | (clicks != self._clicks[:size]))
        self._clicks[:size] = clicks
        described, is_pulled = self._described[slots], clicks[slots] > 0
        vectors = FEATURE_CLICKS * described
        if is_pulled.any():
            # No negatives push back, so unscaled it would beat every trained item for users like its clickers.
            pulled = slots[is_pulled]
            vectors[is_pulled] += unit_rows(pulls.sums[rows[pulled]]) * (self._peak * clicks[pulled, None])
        weights = FEATURE_CLICKS * described.any(axis=1) + clicks[slots]
        self._vectors[slots] = vectors / np.maximum(weights, 1)[:, None]
        is_placed = np.zeros(size, np.bool_)
        is_placed[self._placed] = True
        is_placed[slots] = weights > 0
        self._placed = np.flatnonzero(is_placed)
