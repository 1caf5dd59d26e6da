"""Good recent items near the user, newest first."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from fyke_core import geohash
from fyke_core.ids import feature_key
from fyke_core.live import catalogue
from fyke_core.live.replica import Live
from fyke_core.live.tokens import cell_key
from fyke_serving.channels.base import NOTHING, Channel, Scored, Source
from fyke_serving.channels.newest import newest_first
from fyke_serving.query import Query

CROWD, KEPT_AREAS = 1024, 4096
SEEDS = 5  # a user with no known place is taken to be where the latest of these is


class _Nearby(Channel):
    """A crowded area's list is kept until an item there is added or edited, or a minute of event time has passed."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._live: Live | None = None
        self._kept: dict[bytes, Scored] = {}

    @abstractmethod
    def tokens(self, query: Query) -> list[int]:
        """The keys under which the items of the user's area are indexed."""

    def retrieve(self, query: Query, count: int) -> Scored:
        live, postings = query.live, query.live.catalogue.postings
        if postings.size == 0 or not (tokens := self.tokens(query)):
            return NOTHING
        known = postings.table.rows(np.array(tokens))
        known = known[known >= 0]
        if count > CROWD or postings.counts[known].sum() <= CROWD:
            return self._ranked(query, tokens, count)
        if live is not self._live or len(self._kept) > KEPT_AREAS:
            self._live, self._kept = live, {}
        state = np.concatenate((known, postings.heads[known], postings.counts[known], [live.clock.now // 60])).tobytes()
        if state not in self._kept:
            self._kept[state] = self._ranked(query, tokens, CROWD)
        return self._kept[state][0][:count], self._kept[state][1][:count]

    def _ranked(self, query: Query, tokens: list[int], count: int) -> Scored:
        live, options = query.live, self.source.settings.channels
        rows = live.catalogue.postings.find(np.array(tokens))[0]
        facts = live.catalogue.facts[rows]
        born = facts[:, catalogue.BORN]
        # An item with no `published` time, such as a venue, stays recent for as long as it is visited.
        last = np.where(born == facts[:, catalogue.FIRST_SEEN], facts[:, catalogue.LAST_ACTIVE], born)
        recent = (last >= live.clock.time_before(options.geohash.days * 86400)) & (
            facts[:, catalogue.SERVED_UNTIL] > query.now
        )
        rows, judged = rows[recent], born[recent] < live.clock.time_before(options.geohash.judge_after_hours * 3600)
        if judged.any():
            engagement = live.trends.scores(rows, live.clock.now)
            rows = rows[~judged | (engagement >= np.median(engagement[judged]))]
        return newest_first(live.catalogue.facts, rows, count)


def _latest_seeds(query: Query) -> Iterator[dict[str, Any]]:
    return (query.live.catalogue.fields(row) for row in query.seed_rows[: -SEEDS - 1 : -1].tolist() if row >= 0)


class Geohash(_Nearby):
    def tokens(self, query: Query) -> list[int]:
        place = query.place or next(
            ((seed["lat"], seed["lon"]) for seed in _latest_seeds(query) if "lat" in seed), None
        )
        if place is None:
            return []
        return list(map(cell_key, geohash.cells_around(place[0], place[1], query.live.catalogue.precision)))


class City(_Nearby):
    def tokens(self, query: Query) -> list[int]:
        if query.city_key:
            return [query.city_key]
        return next(([feature_key("city", seed["city"])] for seed in _latest_seeds(query) if "city" in seed), [])
