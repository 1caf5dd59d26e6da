"""The catalogue rows that recent filters allow, kept current as items are added and edited."""

from collections import OrderedDict
from functools import partial
from typing import Any

import numpy as np
from xxhash import xxh3_128_digest

from fyke_core.api import Condition, Filter
from fyke_core.arrays import grown
from fyke_core.live.catalogue import Catalogue
from fyke_core.live.replica import Live
from fyke_core.times import SECOND
from fyke_serving.conditions import Finder, aged, matching

CACHE_BYTES = 128 << 20
BYTES_PER_ROW = 7  # of one selection, at most
REJUDGED_SHARE = 1 / 64  # when more of the catalogue than this has changed, the index is quicker


class Selection:
    """The items that pass some filters."""

    def __init__(self, filters: list[Filter]) -> None:
        conditions = [
            (name, given if isinstance(given, Condition) else Condition(any=given))
            for one in filters
            for name, given in one.items()
        ]
        self._ages = [condition for name, condition in conditions if name == "age"]
        self._others = [(name, condition) for name, condition in conditions if name != "age"]
        self._revision, self._moment = -1, 0
        self._matches = np.zeros(0, np.bool_)  # by catalogue row, leaving age aside
        self.mask = self._matches  # by catalogue row
        self.rows = np.zeros(0, np.int32)  # the same, listed
        self.memo: dict[str, Any] = {}  # for what channels work out about these rows; emptied when they change

    def catch_up(self, items: Catalogue, moment: int) -> None:
        moment = moment if self._ages else 0
        if (items.revision, moment) == (self._revision, self._moment):
            return
        if self._rejudge(items) or self._ages:
            self.mask = self._matches[: items.size]
            for condition in self._ages:
                self.mask = self.mask & aged(condition, items, moment)
            self.rows, self.memo = np.flatnonzero(self.mask).astype(np.int32), {}
        elif len(self.mask) < items.size:
            self.mask = self._matches[: items.size]
        self._revision, self._moment = items.revision, moment

    def _rejudge(self, items: Catalogue) -> bool:
        """Returns whether an item may have come in or gone out."""
        if self._revision < 0 or len(rows := items.revised_since(self._revision)) > REJUDGED_SHARE * items.size:
            self._matches = self._matching(items.postings.find, items.size)
            return True
        self._matches = grown(self._matches, items.size)
        before = self._matches[rows]
        self._matches[rows] = after = self._matching(partial(items.postings.find_among, rows), len(rows))
        return bool((before != after).any())

    def _matching(self, find: Finder, size: int) -> np.ndarray:
        mask = np.ones(size, np.bool_)
        for name, condition in self._others:
            mask &= matching(name, condition, find, size)
        return mask


class Filters:
    def __init__(self) -> None:
        self._known: OrderedDict[bytes, Selection] = OrderedDict()
        self._live: Live | None = None

    def selection(self, filters: list[Filter], live: Live, now: int) -> Selection:
        if live is not self._live:
            self._live, self._known = live, OrderedDict()
        key = xxh3_128_digest(repr(filters).encode())
        selection = self._known.pop(key, None) or Selection(filters)
        selection.catch_up(live.catalogue, (live.clock.newest if live.clock.newest >= 0 else now) // SECOND * SECOND)
        self._known[key] = selection
        while len(self._known) > max(1, min(1024, CACHE_BYTES // (BYTES_PER_ROW * live.catalogue.size + 1))):
            self._known.popitem(last=False)
        return selection
