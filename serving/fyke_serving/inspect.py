"""A user's state in readable form, for operators, exports and tests."""

from typing import Any

import msgspec
import numpy as np

from fyke_core import stamped
from fyke_core.ids import user_digest
from fyke_core.state import barred, bloom, cache, layout
from fyke_core.state.record import Record, words_of
from fyke_core.times import DAY, SECOND
from fyke_serving.recaller import Recaller


class HistoryEntry(msgspec.Struct):
    item: str
    action: str
    ts: float  # epoch seconds


class FilterFill(msgspec.Struct):
    blocks: int
    exposures: int
    capacity: int
    bytes: int


class UserView(msgspec.Struct):
    user: str
    history: list[HistoryEntry]  # oldest first
    cache: list[str]  # what the cache channel would give next, best first
    exposure_filter: FilterFill
    consumed_earlier: int  # items that left the history and stay filtered
    disliked: int
    follows: list[str]
    searches: list[str]  # oldest first
    fields: dict[str, Any]
    has_embedding: bool
    bytes: int


def view_user(recaller: Recaller, user: str) -> UserView:
    digest, options = user_digest(user), recaller.settings.channels.cache
    reading = recaller.store.read([digest])
    catalogue, record = recaller.replica.catch_up(reading.head).catalogue, Record(words_of(reading.records[0]))

    def ids(keys: np.ndarray) -> list[str]:
        """Empty for a deleted item."""
        return [catalogue.ids[row] if row >= 0 else "" for row in catalogue.table.rows(keys).tolist()]

    entries = zip(ids(record.keys), (record.marks >> 16).tolist(), record.times.tolist(), strict=True)
    retrievals = recaller.store.start_counters([digest])[0] + 1 if len(record.cache) else 0
    since = int(recaller.clock() * SECOND - options.days * DAY)
    waiting = cache.waiting(record.cache, record.exposures, retrievals, options.retrievals, since)
    disliked = int(np.count_nonzero(record.barred >> 32 & 1 == barred.DISLIKED))
    actions = recaller.actions.names
    return UserView(
        user=user,
        history=[HistoryEntry(item, actions.get(code, "?"), time / SECOND) for item, code, time in entries if item],
        cache=[item for item in ids(waiting) if item],
        exposure_filter=FilterFill(*bloom.fill(record.exposures), record.exposures.nbytes),
        consumed_earlier=len(record.barred) - disliked,
        disliked=disliked,
        follows=record.profile.followed,
        searches=[query for _, query in record.profile.searches],
        fields=stamped.current(record.profile.fields),
        has_embedding=bool(record.header[layout.EMBEDDING_STAMP]),
        bytes=len(reading.records[0] or b""),
    )
