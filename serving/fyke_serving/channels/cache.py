"""Items that a ranker put on top and that the user was never shown."""

from fyke_core.state import cache
from fyke_core.times import DAY
from fyke_serving.channels.base import NOTHING, Channel, Scored, by_position
from fyke_serving.query import Query


class Cache(Channel):
    def retrieve(self, query: Query, count: int) -> Scored:
        if not query.retrievals:  # the counter starts with the user's first `ranked` event
            return NOTHING
        options, record = self.source.settings.channels.cache, query.record
        since = query.now - int(options.days * DAY)
        keys = cache.waiting(record.cache, record.exposures, query.retrievals, options.retrievals, since)
        return by_position(query.live.catalogue.table.rows(keys[:count]))
