"""New items that few have seen, so that they get a first audience."""

import numpy as np

from fyke_core.kernels import best_of, kernel, leaf_kernel
from fyke_core.live import catalogue
from fyke_core.live.replica import Live
from fyke_serving.channels.base import NOTHING, Channel, Scored, Source
from fyke_serving.channels.newest import newest_first
from fyke_serving.query import Query

POOL = 2048  # the newest such items are tracked


class Fresh(Channel):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._live: Live | None = None
        self._position, self._revision = b"", 0
        self._pool, self._ranked = NOTHING[0], NOTHING

    def retrieve(self, query: Query, count: int) -> Scored:
        live = query.live
        if live is not self._live or live.position != self._position:
            self._update(live)
        return self._ranked[0][:count], self._ranked[1][:count]

    def _update(self, live: Live) -> None:
        options, items = self.source.settings.channels.fresh, live.catalogue
        if live is not self._live:
            self._pool = np.arange(items.size, dtype=np.int32)
        elif items.revision != self._revision:
            self._pool = np.union1d(self._pool, items.revised_since(self._revision))
        self._live, self._position, self._revision = live, live.position, items.revision
        since = live.clock.time_before(options.hours * 3600)
        self._pool, scores = _owed(items.facts, live.trends.counts, self._pool, since, options.exposures)
        self._ranked = best_of(self._pool, scores, POOL)


@kernel
def _owed(facts: np.ndarray, counts: np.ndarray, pool: np.ndarray, since: int, audience: int) -> Scored:
    """The pool's newest items that are still owed an audience, scored by age and by how much they are owed."""
    rows, size = np.empty_like(pool), 0
    for row in pool:
        rows[size] = row
        is_new = since <= facts[row, catalogue.BORN] < catalogue.FOREVER
        size += is_new and facts[row, catalogue.SERVED_UNTIL] > 0 and _reach(facts, counts, row) < audience
    rows, scores = newest_first(facts, rows[:size], POOL)
    for i, row in enumerate(rows):
        scores[i] *= 1 - _reach(facts, counts, row) / audience
    return rows, scores


@leaf_kernel
def _reach(facts: np.ndarray, counts: np.ndarray, row: int) -> float:
    """Actions stand in where exposures aren't logged."""
    return max(facts[row, catalogue.EXPOSURES], counts[row, -1])
