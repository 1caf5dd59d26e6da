"""The newest items of authors that the user follows, has responded to, or may like."""

import numpy as np

from fyke_core.arrays import ranges
from fyke_core.ids import feature_key
from fyke_core.kernels import best_of
from fyke_core.keytable import KeyTable
from fyke_core.live import catalogue
from fyke_core.scratch import summed
from fyke_core.state.actions import Actions
from fyke_serving.channels.base import NOTHING, Channel, Scored, Source
from fyke_serving.channels.newest import newest_first
from fyke_serving.query import Query

SIMILAR_AUTHORS = 20


def _newest_of(query: Query, authors: np.ndarray, count: int) -> Scored:
    if len(authors) == 0:
        return NOTHING
    items = query.live.catalogue
    return newest_first(items.facts, items.postings.find(authors)[0], count)


def _followed(query: Query) -> np.ndarray:
    return np.array([feature_key("author", author) for author in query.profile.followed], np.int64)


def _authors_of(query: Query, seed_rows: np.ndarray) -> np.ndarray:
    """Each seed's author key, or 0."""
    authors = np.zeros(len(seed_rows), np.int64)
    authors[seed_rows >= 0] = query.live.catalogue.facts[seed_rows[seed_rows >= 0], catalogue.AUTHOR]
    return authors


class FollowedAuthors(Channel):
    def retrieve(self, query: Query, count: int) -> Scored:
        return _newest_of(query, _followed(query), count) if query.profile.follows else NOTHING


class InteractedAuthors(Channel):
    """Clicks count only for a user who has done nothing stronger."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._click = Actions(source.settings).marks["click"] >> 16

    def retrieve(self, query: Query, count: int) -> Scored:
        return _newest_of(query, self.authors(query), count)

    def authors(self, query: Query) -> np.ndarray:
        if query.live.catalogue.postings.size == 0:
            return np.empty(0, np.int64)
        authors, record = _authors_of(query, query.seed_rows), query.record
        strong = record.keys[record.marks >> 16 != self._click]
        if len(strong) and (responded := authors[np.isin(query.seeds, strong)]).any():
            authors = responded
        return np.unique(authors[authors != 0])

    def because(self, query: Query, rows: np.ndarray) -> np.ndarray:
        latest = {author: seed for seed, author in enumerate(_authors_of(query, query.seed_rows).tolist())}
        return np.array([latest.get(author, -1) for author in _authors_of(query, rows).tolist()], np.int32)


class SimilarAuthors(Channel):
    """Which authors are similar is trained; their items are live."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        assert source.part is not None
        names = ("author_keys", "author_indptr", "author_neighbours", "author_scores")
        self._keys, self._indptr, self._neighbours, self._scores = map(source.part.array, names)
        self._table, self._interacted = KeyTable(self._keys), InteractedAuthors(source)

    def retrieve(self, query: Query, count: int) -> Scored:
        known = self._table.rows(np.union1d(_followed(query), self._interacted.authors(query)))
        known = known[known >= 0]
        entries = ranges(self._indptr[known], self._indptr[known + 1] - self._indptr[known])
        authors, overlaps = summed(self._neighbours[entries].astype(np.int32), self._scores[entries])
        others = ~np.isin(authors, known)
        return _newest_of(query, self._keys[best_of(authors[others], overlaps[others], SIMILAR_AUTHORS)[0]], count)
