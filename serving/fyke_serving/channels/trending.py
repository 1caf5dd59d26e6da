"""What is popular now, overall and in the user's city. It ranks the whole catalogue, so it can fill any list."""

from typing import Any

import numpy as np

from fyke_core.kernels import best_of, kernel
from fyke_core.live.pairs import Tables, shares_of
from fyke_core.live.replica import Live
from fyke_core.live.trends import trend_scores
from fyke_core.scratch import summed
from fyke_serving.channels.base import NOTHING, Channel, Scored, Source
from fyke_serving.filters import Selection
from fyke_serving.query import Query

CITY_PRIOR = 30.0  # events; a city that has seen fewer counts for less
MIN_RANKED = 256


class Trending(Channel):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._memo: dict[str, Any] = {}  # as a filter's, for the whole catalogue

    def retrieve(self, query: Query, count: int) -> Scored:
        live = query.live
        is_narrow = query.allowed and 2 * len(query.allowed.rows) < live.catalogue.size
        rows, scores = self._best(live, query.allowed if is_narrow else None, count)
        if not (city := query.city_key):
            return rows, scores
        trends = live.trends.counts, live.trends.totals, live.trends.anchors
        return _with_city(trends, live.clock.now, live.city_trends.tables(), city, rows, count)

    def _best(self, live: Live, among: Selection | None, count: int) -> Scored:
        """A ranking is kept until the next change."""
        memo = among.memo if among else self._memo
        known_live, position, known_count, ranked = memo.get("trending") or (None, b"", 0, NOTHING)
        if known_live is not live or position != live.position or known_count < count:
            known_count, trends, now = max(count, MIN_RANKED), live.trends, live.clock.now
            if among:
                ranked = best_of(among.rows, trends.scores(among.rows, now), known_count)
            else:
                ranked = trends.best(known_count, live.catalogue.size, now)
            memo["trending"] = live, live.position, known_count, ranked
        return ranked[0][:count], ranked[1][:count]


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
