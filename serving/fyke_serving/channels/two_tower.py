"""The items nearest to the user tower's vector, those newer than the bundle included."""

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

    def vector(self, query: Query) -> np.ndarray | None:
        self._newcomers.catch_up(query.live, self.own_rows(query.live))
        window = self._encoder.window
        rows = self.table.rows(query.seeds[window])
        history = self.index.vectors.take(rows, axis=0)
        if len(rows) and rows.min() < 0:
            is_new = rows < 0
            history[is_new] = self._newcomers.vectors_of(query.seed_rows[window][is_new])
        if query.user_key == 0 and len(rows) == 1 and not history.any():
            return None  # nothing is similar to an item that has no vector
        learned = query.record.embedding(self.part.info.stamp, self.index.dimensions)
        return self._encoder.vector(query, history, query.likes[window], learned)

    def search(self, query: Query, vector: np.ndarray, count: int) -> Scored:
        rows, scores = super().search(query, vector, count)
        if not len(self._newcomers):
            return rows, scores
        new_rows, new_scores = self._newcomers.scored(vector)
        competes = new_scores > (scores[-1] if len(scores) == count else -np.inf)
        if query.allowed is not None:
            competes &= query.allowed[new_rows]
        return best_of(
            np.concatenate((rows, new_rows[competes])), np.concatenate((scores, new_scores[competes])), count
        )
