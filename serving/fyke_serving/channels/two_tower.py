"""The items nearest to the user tower's vector, those newer than the bundle included."""

from collections.abc import Sequence

import numpy as np

from fyke_core.kernels import best_of
from fyke_serving.channels.base import Scored, Source
from fyke_serving.channels.newcomers import Newcomers
from fyke_serving.channels.towers import UserEncoder
from fyke_serving.channels.vectors import VectorChannel
from fyke_serving.query import Query


class TwoTower(VectorChannel):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._encoder = UserEncoder(self.part)
        self._newcomers = Newcomers(self.part, source.settings.channels.two_tower.new_items)

    def prepare(self, queries: Sequence[Query]) -> None:
        for query, vector in zip(queries, self._vectors(queries), strict=True):
            query.memo[self.source.name] = vector

    def vector(self, query: Query) -> np.ndarray | None:
        return self._vectors([query])[0]

    def _vectors(self, queries: Sequence[Query]) -> list[np.ndarray | None]:
        live = queries[0].live
        self._newcomers.catch_up(live, self.own_rows(live))
        history, likes, unknown = self._encoder.histories(queries)
        if len(self._newcomers) and np.count_nonzero(unknown):
            is_new = unknown != 0
            history[is_new] = self._newcomers.vectors_of(live.catalogue.table.rows(unknown[is_new]))
        # Nothing is similar to an item that has no vector.
        return [
            None if query.user_key == 0 and len(query.seeds) == 1 and not items.any() else vector
            for query, items, vector in zip(
                queries, history, self._encoder.vectors(queries, history, likes), strict=True
            )
        ]

    def search(self, query: Query, vector: np.ndarray, count: int) -> Scored:
        rows, scores = super().search(query, vector, count)
        if not len(self._newcomers):
            return rows, scores
        new_rows, new_scores = self._newcomers.scored(vector)
        competes = new_scores > (scores[-1] if len(scores) == count else -np.inf)
        if query.allowed:
            competes &= query.allowed.mask[new_rows]
        return best_of(
            np.concatenate((rows, new_rows[competes])), np.concatenate((scores, new_scores[competes])), count
        )
