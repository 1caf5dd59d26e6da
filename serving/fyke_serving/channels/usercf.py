"""Serves usercf: what the user's nearest neighbours like right now."""

import numpy as np

from fyke_core.kernels import best_of
from fyke_core.keytable import KeyTable
from fyke_core.scratch import summed
from fyke_serving.channels.base import NOTHING, Channel, Scored, Source
from fyke_serving.query import Query


class UserCf(Channel):
    """The neighbours come from the bundle and their last-n from the store, so items newer than the bundle appear."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        part = source.part
        assert part is not None
        self._users, self._digests = KeyTable(part.array("user_keys")), part.array("user_digests")
        self._indptr, self._neighbours, self._scores = map(part.array, ("indptr", "neighbours", "scores"))
        best_of(*summed(*NOTHING), 1)  # loads the kernels, which a rehearsal as a guest doesn't reach

    def retrieve(self, query: Query, count: int) -> Scored:
        votes = self._votes(query)
        if votes is None:
            return NOTHING
        rows, _, weights = votes
        return best_of(*summed(rows, weights), count)

    def because(self, query: Query, rows: np.ndarray) -> np.ndarray:
        """The newest seed that the user shares with the neighbour who did most for each item."""
        reasons, votes = super().because(query, rows), self._votes(query)
        if votes is not None:
            voted, voters, weights = votes
            for i in np.flatnonzero(np.isin(rows, voted)):
                voter = voters[np.argmax(weights * (voted == rows[i]))]
                reasons[i] = np.flatnonzero(np.isin(query.seed_rows, voted[voters == voter])).max(initial=-1)
        return reasons

    def _votes(self, query: Query) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Each item in a neighbour's last-n: its catalogue row, the neighbour's rank, and similarity times `like`."""
        name = self.source.name
        if name not in query.memo:
            query.memo[name] = None
            user = self._users.rows(np.array([query.user_key]))[0]
            span = slice(self._indptr[user], self._indptr[user + 1]) if user >= 0 else slice(0)
            digests = [digest.tobytes() for digest in self._digests[self._neighbours[span]]]
            if digests:
                offsets, keys, likes = query.seeds_of(digests)
                rows, voters = query.live.catalogue.table.rows(keys), np.arange(len(digests)).repeat(np.diff(offsets))
                known = rows >= 0
                query.memo[name] = rows[known], voters[known], (self._scores[span][voters] * likes)[known]
        return query.memo[name]
