"""Runs the exported user tower on a request."""

import numpy as np

from fyke_core.bundle import Part
from fyke_core.towers.graph import Graph
from fyke_core.towers.saved import Profiles, UserIds
from fyke_serving.query import Query


def profile_of(query: Query, profiles: Profiles) -> np.ndarray:
    """The user's pooled features [1, dimensions], at the request's place if it names one."""

    def fields(_: int) -> dict[str, object]:
        place = query.place
        return query.user_fields | ({"lat": place[0], "lon": place[1]} if place else {})

    return profiles.of(np.array([query.city_key]), fields)


class UserEncoder:
    def __init__(self, part: Part) -> None:
        self.window = slice(-part.meta["history"], None)  # of the seeds
        self._graph, self._profiles, self._ids = Graph(part, "user"), Profiles(part), UserIds(part)
        self._distances = np.arange(part.meta["history"])[None, ::-1].copy()
        size = part.meta["dimensions"]
        self._blank = np.zeros((1, size), np.float32), np.zeros(1, np.float32)

    def vector(
        self, query: Query, history: np.ndarray, likes: np.ndarray, learned: np.ndarray | None = None
    ) -> np.ndarray:
        """From the vectors of the seeds in `window`, and what online learning added to the ID embedding."""
        if not len(history):
            history, likes = self._blank
        ids = self._ids.of(np.array([query.user_key]))
        if learned is not None:
            ids += learned
        distances, profile = self._distances[:, -len(history) :], profile_of(query, self._profiles)
        return self._graph(history[None], likes[None, None], distances, profile[None], ids[None])[0, 0]
