"""Turns a request's `filter` into the catalogue rows that it allows."""

import math
from collections import OrderedDict

import numpy as np
from xxhash import xxh3_128_digest

from fyke_core.api import Condition, Filter, Value, Values
from fyke_core.errors import BadInput
from fyke_core.features import number_in, words
from fyke_core.ids import feature_key
from fyke_core.live import catalogue
from fyke_core.live.postings import Postings
from fyke_core.live.replica import Live
from fyke_core.live.tokens import number_key
from fyke_core.times import SECOND

CACHE_BYTES = 64 << 20
UNINDEXED = ("lat", "lon", "vector", "published", "expires", "hidden", "features")

Allowed = tuple[np.ndarray, np.ndarray]
"""A mask by catalogue row, and its rows listed."""


class Filters:
    """Remembers recent filters' results until the catalogue changes."""

    def __init__(self) -> None:
        self._known: OrderedDict[tuple[bytes, int], Allowed] = OrderedDict()
        self._state: tuple[Live | None, int] = (None, 0)

    def allowed(self, filters: list[Filter], live: Live, now: int) -> Allowed:
        """The items that pass all the filters."""
        if self._state[0] is not live or self._state[1] != live.catalogue.revision:
            self._known.clear()
            self._state = live, live.catalogue.revision
        moment = (live.clock.newest if live.clock.newest >= 0 else now) // SECOND * SECOND
        is_timed = any("age" in conditions for conditions in filters)
        key = xxh3_128_digest(repr(filters).encode()), moment if is_timed else 0
        if key in self._known:
            self._known.move_to_end(key)
        else:
            mask = np.ones(live.catalogue.size, np.bool_)
            for conditions in filters:
                for name, condition in conditions.items():
                    given = condition if isinstance(condition, Condition) else Condition(any=condition)
                    mask &= _aged(given, live, moment) if name == "age" else _matching(name, given, live)
            self._known[key] = mask, np.flatnonzero(mask).astype(np.int32)
            while len(self._known) > max(1, min(1024, CACHE_BYTES // (5 * len(mask) + 1))):
                self._known.popitem(last=False)
        return self._known[key]


def _range(condition: Condition) -> tuple[float, float] | None:
    """The inclusive bounds, if there are any."""
    lows = [condition.gte, None if condition.gt is None else math.nextafter(condition.gt, math.inf)]
    highs = [condition.lte, None if condition.lt is None else math.nextafter(condition.lt, -math.inf)]
    if lows == highs == [None, None]:
        return None
    return (
        max((low for low in lows if low is not None), default=-math.inf),
        min((high for high in highs if high is not None), default=math.inf),
    )


def _aged(condition: Condition, live: Live, moment: int) -> np.ndarray:
    bounds = _range(condition)
    if bounds is None or condition.any is not None or condition.none is not None:
        raise BadInput('the filter on `age` takes a range of seconds, such as {"lte": 86400}')
    born = live.catalogue.facts[: live.catalogue.size, catalogue.BORN] / SECOND
    # On a quiet site the newest event may be an item's arrival.
    ages = born.max(initial=moment / SECOND, where=born < catalogue.FOREVER / SECOND) - born
    return (bounds[0] <= ages) & (ages <= bounds[1])


def _matching(name: str, condition: Condition, live: Live) -> np.ndarray:
    if name in UNINDEXED:
        raise BadInput(f"can't filter on `{name}`; use `author`, `city`, `title`, `age` or a feature's name")
    postings, size = live.catalogue.postings, live.catalogue.size
    mask = np.ones(size, np.bool_)
    if condition.any is not None:
        mask &= _having(name, condition.any, postings, size)
    if condition.none is not None:
        mask &= ~_having(name, condition.none, postings, size)
    if bounds := _range(condition):
        mask &= _mask(postings.rows_with(np.array([number_key(name)]), *bounds), size)
    return mask


def _having(name: str, values: Value | Values, postings: Postings, size: int) -> np.ndarray:
    """A number and its spelling as text match each other."""
    listed = list(dict.fromkeys(values)) if isinstance(values, list) else [values]
    texts = [str(value) for value in listed if not isinstance(value, float)]
    if name == "title":
        texts = [word for text in texts for word in words(text)]
    mask = _mask(postings.rows_with(np.array([feature_key(name, text) for text in texts], np.int64)), size)
    if numbers := [number for number in map(number_in, listed) if number is not None]:
        mask[_rows_equal_to(name, numbers, postings)] = True
    return mask


def _rows_equal_to(name: str, numbers: list[float], postings: Postings) -> np.ndarray:
    """In one pass over the index, however many the numbers are."""
    (token,) = postings.table.rows(np.array([number_key(name)]))
    entries = np.flatnonzero(postings.tokens[: postings.size] == token)
    rows = postings.items[entries[np.isin(postings.numbers[entries], numbers)]]
    return rows[rows >= 0]


def _mask(rows: np.ndarray, size: int) -> np.ndarray:
    mask = np.zeros(size, np.bool_)
    mask[rows] = True
    return mask
