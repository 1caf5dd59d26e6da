"""Two differently damaged views of the same items, for self-supervision (Yao et al., arXiv 2007.12865)."""

from typing import NamedTuple

import numpy as np

from fyke_core.options.neural import View
from fyke_offline.neural.tables import Bags

_SAMPLED_ITEMS = 20_000
_MAX_FEATURES = 64  # whose mutual information is measured


class Seen(NamedTuple):
    """What one view keeps."""

    ids: np.ndarray  # bool by item
    entries: np.ndarray  # bool by entry of the items' bags


class Views:
    """An item's ID counts as one more feature, the last."""

    def __init__(self, bags: Bags, random: np.random.Generator) -> None:
        self._random = random
        self._count = int(bags.features.max(initial=-1)) + 2
        # Row f marks f and the features that tell most about it: half of them all.
        information = np.pad(mutual_information(bags, self._count - 1), (0, 1), constant_values=-1)
        np.fill_diagonal(information, np.inf)
        self._correlated = np.argsort(np.argsort(-information, axis=1), axis=1) < max(self._count // 2, 1)

    def pair(self, view: View, bags: Bags) -> tuple[Seen, Seen]:
        """`bags` must lie end to end."""
        size = len(bags.starts)
        owners = np.repeat(np.arange(size), bags.lengths)

        def keeping(features: np.ndarray) -> Seen:
            return Seen(features[:, -1], features[owners, bags.features])

        def halved() -> Seen:
            groups = owners * self._count + bags.features
            order = np.argsort(groups + self._random.random(len(groups)) / 2)
            places = np.empty(len(groups), np.int64)
            places[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
            return Seen(np.ones(size, np.bool_), 2 * places < np.bincount(groups)[groups])

        if view == "dropout":
            return halved(), halved()
        if view == "complementary":
            half = self._random_half(size)
            return keeping(half), keeping(~half)
        if view == "mask":
            return keeping(self._random_half(size)), keeping(self._random_half(size))
        first, second = ~self._correlated[self._random.integers(self._count, size=(2, size))]
        return keeping(first), keeping(second)

    def _random_half(self, size: int) -> np.ndarray:
        return self._random.permuted(np.tile(np.arange(self._count) % 2 == 0, (size, 1)), axis=1)


def mutual_information(bags: Bags, count: int) -> np.ndarray:
    """Between each two of `count` features, in nats. A feature with many values is judged by its last."""
    sample = bags.take(np.arange(min(len(bags.starts), _SAMPLED_ITEMS)))
    size, information = len(sample.starts), np.zeros((count, count))
    owners = np.repeat(np.arange(size), sample.lengths)
    columns = {}
    for feature in np.argsort(-np.bincount(sample.features, minlength=count))[:_MAX_FEATURES]:
        columns[feature], is_own = np.zeros(size, np.int64), sample.features == feature
        columns[feature][owners[is_own]] = sample.tokens[is_own] + 1
    entropies = {feature: _entropy(column) for feature, column in columns.items()}
    for first, left in columns.items():
        for second, right in columns.items():
            information[first, second] = entropies[first] + entropies[second] - _entropy(left << 32 | right)
    return information


def _entropy(values: np.ndarray) -> float:
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return float(-(shares * np.log(shares)).sum())
