"""What the learned blend sees of a request's candidates, and how it scores them. Training and serving share this."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fyke_core.kernels import fast_kernel, kernel
from fyke_core.live import catalogue
from fyke_core.live.replica import Live
from fyke_core.live.trends import SPEEDS
from fyke_core.scratch import slot_of, table_for, table_of
from fyke_core.state.transition import PRECEDING
from fyke_core.times import SECOND

DEPTH = 100  # candidates from each channel, unless the request wants more
PER_CHANNEL = 5  # features
# The features after those of the channels. All but the first two depend on real times.
HISTORY, POPULARITY, TRENDS = 0, 1, 2
AGE = TRENDS + SPEEDS - 1
IDLE, CITY_SHARE, CITY_LIFT, HAS_CITY, AFFINITY, GENERAL = range(AGE + 1, AGE + 7)
_ONE = np.ones(1, np.float32)


@kernel
def merge(rows: np.ndarray, scores: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The union of channels' lists, given end to end; and by channel, each row's rank (-1 if absent) and score."""
    union, table, size = np.empty_like(rows), table_for(len(rows)), 0
    ranks, by_channel = np.full((len(rows), len(ends)), -1, np.int32), np.zeros((len(rows), len(ends)), np.float32)
    begin = 0
    for channel, end in enumerate(ends):
        for i in range(begin, end):
            slot = slot_of(table, union, rows[i])
            if table[slot] < 0:
                table[slot], union[size] = size, rows[i]
                size += 1
            ranks[table[slot], channel], by_channel[table[slot], channel] = i - begin, scores[i]
        begin = end
    return union[:size], ranks[:size], by_channel[:size]


def describe(
    live: Live,
    rows: np.ndarray,
    ranks: np.ndarray,
    scores: np.ndarray,
    seed_rows: np.ndarray,
    seed_times: np.ndarray,
    city_key: int,
) -> np.ndarray:
    """The candidates' float32 features: `PER_CHANNEL` for each channel, all zero where it is absent, then `GENERAL`."""
    trends, clock = live.trends, live.clock
    city = live.city_trends.shares(np.array([city_key]), _ONE, 10.0)
    gaps = (clock.newest - seed_times[-PRECEDING:]) / SECOND
    idle = gaps[-1] if len(gaps) else 0.0
    ages = clock.now - clock.active(live.catalogue.facts[rows, catalogue.BORN])
    factors = trends.factors(clock.now)
    features = _describe(rows, ranks, scores, trends.counts, trends.totals, factors, ages, *city, len(seed_rows), idle)
    features[:, AFFINITY - GENERAL] = live.tastes.affinities(rows, seed_rows, gaps, city_key)
    return features


@fast_kernel
def _log(value: float) -> np.floating:
    """Within 0.01 of the natural logarithm, several times faster than the library's."""
    bits = np.float32(value).view(np.int32)
    fraction = np.float32(bits & 0x7FFFFF) * np.float32(1 / 0x800000)
    return (np.float32((bits >> 23) - 127) + fraction * (np.float32(1.3466) - np.float32(0.3466) * fraction)) * 0.6931


@fast_kernel
def _describe(
    rows: np.ndarray,
    ranks: np.ndarray,
    scores: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
    factors: np.ndarray,
    ages: np.ndarray,
    city_rows: np.ndarray,
    city_shares: np.ndarray,
    history: int,
    idle: float,
) -> np.ndarray:
    channels = ranks.shape[1]
    features = np.zeros((len(rows), channels * PER_CHANNEL + GENERAL), np.float32)
    for channel in range(channels):
        top, first = np.float32(1e-20), channel * PER_CHANNEL
        for i in range(len(rows)):
            top = max(top, abs(scores[i, channel]))
        for i in range(len(rows)):
            if ranks[i, channel] >= 0:
                score = scores[i, channel]
                features[i, first] = 1
                features[i, first + 1] = 5 - _log(ranks[i, channel] + 1.0)
                features[i, first + 2] = _log(max(score, 0) * 1e5 + 1.0)
                features[i, first + 3] = min(max(score, -10), 10)
                features[i, first + 4] = score / top
    first, table = channels * PER_CHANNEL, table_of(city_rows)
    scales = factors / (totals * factors + 10)
    for i, row in enumerate(rows):
        features[i, first + HISTORY] = _log(history + 1.0)
        features[i, first + POPULARITY] = _log(counts[row, SPEEDS - 1] * scales[SPEEDS - 1] * 1e6 + 1)
        for speed in range(SPEEDS - 1):
            features[i, first + TRENDS + speed] = _log(counts[row, speed] * scales[speed] * 1e5 + 1)
        features[i, first + AGE] = _log(max(ages[i], 0) / 600 + 1)
        features[i, first + IDLE] = _log(max(idle, 0) / 60 + 1)
        if len(city_rows):
            features[i, first + HAS_CITY] = 1
            position = table[slot_of(table, city_rows, row)]
            if position >= 0:
                share = features[i, first + CITY_SHARE] = _log(city_shares[position] * 1e5 + 1.0)
                features[i, first + CITY_LIFT] = max(share - features[i, first + TRENDS], 0)
    return features


def forward(features: Any, layers: Sequence[Any]) -> Any:
    """Logits from a network given as weights and biases in turn. Works on NumPy arrays and on torch tensors."""
    for weights, biases in zip(layers[:-1:2], layers[1::2], strict=True):
        features = features @ weights
        features += biases
        features = features.clip(0)
    return features @ layers[-1]
