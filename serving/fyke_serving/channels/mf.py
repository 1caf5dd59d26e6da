"""Matrix factorisation. The user's vector is solved for at each request, so it follows their live history."""

import numpy as np

from fyke_serving.channels.base import Source
from fyke_serving.channels.vectors import VectorChannel
from fyke_serving.query import Query


class Mf(VectorChannel):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._ridge = self.part.array("ridge")

    def vector(self, query: Query) -> np.ndarray | None:
        """The least-squares answer to training's own objective, with the item vectors held still."""
        rows = self.table.rows(query.seeds)
        items = self.index.vectors[rows[rows >= 0]]
        if not items.any():
            return None
        solved = np.linalg.solve(items.T @ items + len(items) * self._ridge, query.likes[rows >= 0] @ items)
        return solved.astype(np.float32)
