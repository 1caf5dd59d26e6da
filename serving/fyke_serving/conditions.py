"""Which items meet one condition of a filter."""

import math
from collections.abc import Callable

import numpy as np

from fyke_core.api import Condition, Value, Values
from fyke_core.errors import BadInput
from fyke_core.features import number_in, words
from fyke_core.ids import feature_key
from fyke_core.kernels import kernel
from fyke_core.live import catalogue
from fyke_core.live.postings import Found
from fyke_core.live.tokens import number_key
from fyke_core.times import SECOND

UNINDEXED = ("lat", "lon", "vector", "published", "expires", "hidden", "features")

Finder = Callable[[np.ndarray], Found]
"""From token keys to the positions, among the items being judged, of those that have them; and their numbers."""


def matching(name: str, condition: Condition, find: Finder, size: int) -> np.ndarray:
    """A mask over the `size` items that `find` looks at."""
    if name in UNINDEXED:
        raise BadInput(f"can't filter on `{name}`; use `author`, `city`, `title`, `age` or a feature's name")
    mask = np.ones(size, np.bool_)
    if condition.any is not None:
        mask &= _having(name, condition.any, find, size)
    if condition.none is not None:
        mask &= ~_having(name, condition.none, find, size)
    if bounds := _range(condition):
        positions, numbers = find(np.array([number_key(name)]))
        mask &= _mask(positions[(bounds[0] <= numbers) & (numbers <= bounds[1])], size)
    return mask


def aged(condition: Condition, items: catalogue.Catalogue, moment: int) -> np.ndarray:
    """A mask by catalogue row."""
    bounds = _range(condition)
    if bounds is None or condition.any is not None or condition.none is not None:
        raise BadInput('the filter on `age` takes a range of seconds, such as {"lte": 86400}')
    return _aged(items.facts[: items.size], moment, *bounds)


@kernel
def _aged(facts: np.ndarray, moment: int, low: float, high: float) -> np.ndarray:
    born, mask = np.empty(len(facts), np.int64), np.empty(len(facts), np.bool_)
    for row in range(len(facts)):
        born[row] = facts[row, catalogue.BORN]
        if moment < born[row] < catalogue.FOREVER:  # on a quiet site the newest event may be an item's arrival
            moment = born[row]
    for row in range(len(facts)):
        age = moment / SECOND - born[row] / SECOND
        mask[row] = (low <= age) & (age <= high)
    return mask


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


def _having(name: str, values: Value | Values, find: Finder, size: int) -> np.ndarray:
    """A number and its spelling as text match each other."""
    listed = list(dict.fromkeys(values)) if isinstance(values, list) else [values]
    texts = [str(value) for value in listed if not isinstance(value, float)]
    if name == "title":
        texts = list(dict.fromkeys(word for text in texts for word in words(text)))
    mask = _mask(find(np.array([feature_key(name, text) for text in texts], np.int64))[0], size)
    if wanted := [number for number in map(number_in, listed) if number is not None]:
        positions, numbers = find(np.array([number_key(name)]))
        mask[positions[np.isin(numbers, wanted)]] = True
    return mask


def _mask(positions: np.ndarray, size: int) -> np.ndarray:
    mask = np.zeros(size, np.bool_)
    mask[positions] = True
    return mask
