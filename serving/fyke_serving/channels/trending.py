"""What is popular now, overall and in the user's city. It ranks the whole catalogue, so it can fill any list."""

import numpy as np

from fyke_core.kernels import best_of, kernel
from fyke_core.live.pairs import Tables, shares_of
from fyke_core.live.replica import Live
from fyke_core.live.trends import trend_scores
from fyke_core.scratch import summed
from fyke_serving.channels.base import NOTHING, Channel, Scored, Source
from fyke_serving.query import Query

CITY_PRIOR = 30.0  # events; a city that has seen fewer counts for less
MIN_RANKED = 256


class Trending(Channel):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._ranked = NOTHING
        self._ranked_for: tuple[Live | None, bytes, int] = (None, b"", 0)

    def retrieve(self, query: Query, count: int) -> Scored:
        live = query.live
        if query.allowed_rows is not None and 2 * len(query.allowed_rows) < live.catalogue.size:
            rows, scores = best_of(query.allowed_rows, live.trends.scores(query.allowed_rows, live.clock.now), count)
        else:
            rows, scores = self._overall(live, count)
        if not (city := query.city_key):
            return rows, scores
        trends = live.trends.counts, live.trends.totals, live.trends.anchors
        return _with_city(trends, live.clock.now, live.city_trends.tables(), city, rows, count)

    def _overall(self, live: Live, count: int) -> Scored:
        known_live, position, known_count = self._ranked_for
        if known_live is not live or position != live.position or known_count < count:
            self._ranked_for = live, live.position, max(count, MIN_RANKED)
            self._ranked = live.trends.best(max(count, MIN_RANKED), live.catalogue.size, live.clock.now)
        return self._ranked[0][:count], self._ranked[1][:count]


@kernel
def _with_city(
    trends: tuple[np.ndarray, np.ndarray, np.ndarray],
    now: float,
    cities: Tables,
    city: int,
    rows: np.ndarray,
    count: int,
) -> Scored:
    local, shares = shares_of(cities, np.full(1, city), np.ones(1, np.float32), CITY_PRIOR)
    rows = np.concatenate((local, rows))
    rows = summed(rows, np.zeros(len(rows), np.float32))[0]
    scores = trend_scores(trends[0], trends[1], trends[2], rows, now)
    for i, share in enumerate(shares):
        scores[i] += share
    return best_of(rows, scores, count)
