"""Quality and latency over many recalls."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence

import msgspec
import numpy as np


class Scores(msgspec.Struct):
    """Each quality figure is given by k."""

    recall: dict[int, float]
    hit_rate: dict[int, float]
    ndcg: dict[int, float]
    long_tail_recall: dict[int, float]  # over the wanted items that aren't among the most popular fifth
    coverage: float  # the share of the catalogue that appeared in some list
    median_ms: float
    p99_ms: float
    train_seconds: float | None


class Meter:
    def __init__(self, ks: Sequence[int], head: Collection[str]) -> None:
        """`head` holds the popular items; the rest are the long tail."""
        self._ks, self._head = ks, head
        self._sums: defaultdict[tuple[str, int], float] = defaultdict(float)
        self._tail_cases = 0
        self._seen: set[str] = set()
        self._seconds: list[float] = []

    def add(self, listed: Sequence[str], wanted: Collection[str], seconds: float) -> float:
        """Count one recall. Returns its recall at the largest k."""
        self._seconds.append(seconds)
        self._seen.update(listed)
        wanted = set(wanted)
        tail = {item for item in wanted if item not in self._head}
        self._tail_cases += bool(tail)
        places = [place for place, item in enumerate(listed) if item in wanted]
        for k in self._ks:
            if hits := [place for place in places if place < k]:
                self._sums["recall", k] += len(hits) / len(wanted)
                self._sums["hit_rate", k] += 1
                self._sums["ndcg", k] += _gain(hits) / _gain(range(min(k, len(wanted))))
                self._sums["tail", k] += sum(listed[place] in tail for place in hits) / max(len(tail), 1)
        return len(places) / len(wanted)

    def scores(self, catalogue_size: int, train_seconds: float | None) -> Scores:
        def means(name: str, cases: int) -> dict[int, float]:
            return {k: self._sums[name, k] / max(cases, 1) for k in self._ks}

        quality = [means(name, len(self._seconds)) for name in ("recall", "hit_rate", "ndcg")]
        median, p99 = (np.percentile(self._seconds, (50, 99)) * 1000).tolist()
        coverage = len(self._seen) / max(catalogue_size, 1)
        return Scores(
            quality[0], quality[1], quality[2], means("tail", self._tail_cases), coverage, median, p99, train_seconds
        )


def _gain(places: Collection[int]) -> float:
    return sum(1 / math.log2(place + 2) for place in places)
