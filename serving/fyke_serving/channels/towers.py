"""Runs the exported user tower on requests."""

from collections.abc import Sequence

import numpy as np

from fyke_core.bundle import Part
from fyke_core.kernels import kernel
from fyke_core.keytable import find_row
from fyke_core.state.layout import copy_into
from fyke_core.towers.graph import Graph
from fyke_core.towers.saved import Profiles, UserIds
from fyke_serving.query import Query


def profiles_of(queries: Sequence[Query], profiles: Profiles) -> np.ndarray:
    """The users' pooled features [queries, dimensions], each at its request's place if that names one."""

    def fields(position: int) -> dict[str, object]:
        place = queries[position].place
        return queries[position].user_fields | ({"lat": place[0], "lon": place[1]} if place else {})

    return profiles.of(np.array([query.city_key for query in queries]), fields)


class UserEncoder:
    """A run of the tower costs about as much for one request as for eight, so it takes many at once."""

    def __init__(self, part: Part) -> None:
        self._graph, self._profiles, self._ids = Graph(part, "user"), Profiles(part), UserIds(part)
        self._items, self._vectors, self._stamp = part.table, part.array("vectors"), part.info.stamp
        self._length = part.meta["history"]
        self._distances = np.arange(self._length)[None, ::-1].copy()

    def histories(self, queries: Sequence[Query]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The latest seeds [queries, items], padded in front: vectors, likes, and the keys of those that have none."""
        keys, likes = [query.seeds for query in queries], [query.likes for query in queries]
        seeds = np.concatenate(keys), np.concatenate(likes), np.array(list(map(len, keys)))
        return _histories(self._items.slots, self._vectors, *seeds, self._length)

    def vectors(self, queries: Sequence[Query], history: np.ndarray, likes: np.ndarray) -> np.ndarray:
        ids = self._ids.of(np.array([query.user_key for query in queries]))
        for position, query in enumerate(queries):
            if (learned := query.embedding(self._stamp)) is not None:
                ids[position] += learned[: ids.shape[1]]
        distances, profiles = self._distances[:, -likes.shape[1] :], profiles_of(queries, self._profiles)
        return self._graph(history, likes[:, None], distances, profiles[:, None], ids[:, None])[:, 0]


@kernel
def _histories(
    slots: np.ndarray, vectors: np.ndarray, keys: np.ndarray, likes: np.ndarray, lengths: np.ndarray, longest: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    shape, end = (len(lengths), max(min(lengths.max(), longest), 1)), 0
    history = np.zeros((shape[0], shape[1], vectors.shape[1]), np.float32)
    weights, unknown = np.zeros(shape, np.float32), np.zeros(shape, np.int64)
    for query, length in enumerate(lengths):
        end += length
        for back in range(1, min(length, longest) + 1):
            row, weights[query, -back] = find_row(slots, keys[end - back]), likes[end - back]
            if row >= 0:
                copy_into(history[query, -back], vectors[row])
            else:
                unknown[query, -back] = keys[end - back]
    return history, weights, unknown
