"""What channels that search a vector index share."""

from abc import abstractmethod

import numpy as np

from fyke_core.indexes import load_index, unit_rows
from fyke_serving.channels.base import NOTHING, Scored, Source, TrainedChannel
from fyke_serving.query import Query

_ROWS_SCORED_PER_RESULT = 16  # by an approximate search, roughly


class VectorChannel(TrainedChannel):
    """Returns the items nearest to a vector that the subclass computes. Index rows are the part's rows."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.index = load_index(self.part.folder)
        anywhere = np.ones(self.index.dimensions)
        self.index.search(anywhere, 1)  # these load the kernels here, not in the first request
        self.index.search_among(anywhere, NOTHING[0], 1)

    @abstractmethod
    def vector(self, query: Query) -> np.ndarray | None:
        """What to search for, or None if nothing is known. It is asked once a request."""

    def retrieve(self, query: Query, count: int) -> Scored:
        name = self.source.name
        if name not in query.memo:
            query.memo[name] = self.vector(query)
        vector = query.memo[name]
        return NOTHING if vector is None else self.search(query, vector, count)

    def search(self, query: Query, vector: np.ndarray, count: int) -> Scored:
        """The catalogue rows nearest to `vector`."""
        allowed = query.allowed
        # To pass `count` rows through a filter, the index must find `count * size / len(allowed.rows)`.
        if allowed and len(allowed.rows) ** 2 <= _ROWS_SCORED_PER_RESULT * count * self.index.size:
            rows, scores = self.index.search_among(vector, self.own_rows(query.live).take(allowed.rows), count)
        else:
            rows, scores = self.index.search(vector, count)
        return self.catalogue_rows(query.live).take(rows), scores

    def because(self, query: Query, rows: np.ndarray) -> np.ndarray:
        """The seed whose vector points most nearly the way of each item's."""
        seeds, items = self.table.rows(query.seeds), self.own_rows(query.live)[rows]
        positions, reasons = np.flatnonzero(seeds >= 0), super().because(query, rows)
        if len(positions):
            vectors, is_known = self.index.vectors, items >= 0
            likeness = vectors[items[is_known]] @ unit_rows(vectors[seeds[positions]]).T
            reasons[is_known] = positions[likeness.argmax(axis=1)]
        return reasons
