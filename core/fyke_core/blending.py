"""What the learned blend sees of a request's candidates, and how it scores them. Training and serving share this."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fyke_core.kernels import fast_kernel, fast_leaf_kernel, kernel
from fyke_core.live import catalogue
from fyke_core.live.clock import active_seconds
from fyke_core.live.pairs import Tables, shares_of
from fyke_core.live.replica import Live
from fyke_core.live.tastes import affinities
from fyke_core.live.trends import SPEEDS, share_scales
from fyke_core.scratch import slot_of, table_for, table_of
from fyke_core.state.transition import PRECEDING
from fyke_core.times import SECOND

DEPTH = 100  # candidates from each channel, unless the request wants more
PER_CHANNEL = 5  # features
# The features after those of the channels. All but the first two depend on real times.
HISTORY, POPULARITY, TRENDS = 0, 1, 2
AGE = TRENDS + SPEEDS - 1
IDLE, CITY_SHARE, CITY_LIFT, HAS_CITY, AFFINITY, GENERAL = range(AGE + 1, AGE + 7)


@kernel
def merge(rows: np.ndarray, scores: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The union of channels' lists, given end to end; and by channel, each row's rank (-1 if absent) and score."""
    union, table, size = np.empty_like(rows), table_for(len(rows)), 0
    ranks, by_channel = (
        np.full((len(rows), len(lengths)), -1, np.int32),
        np.zeros((len(rows), len(lengths)), np.float32),
    )
    begin = 0
    for channel, length in enumerate(lengths):
        for i in range(begin, begin + length):
            slot = slot_of(table, union, rows[i])
            if table[slot] < 0:
                table[slot], union[size] = size, rows[i]
                size += 1
            ranks[table[slot], channel], by_channel[table[slot], channel] = i - begin, scores[i]
        begin += length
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
    trends, clock, tastes = live.trends, live.clock, live.tastes
    return _describe(
        (rows, ranks, scores),
        (seed_rows, seed_times, city_key),
        (trends.counts, trends.totals, trends.anchors),
        (clock.corner_times, clock.corner_skips, clock.now, clock.newest),
        (tastes.owners, tastes.vectors, tastes.capacity),
        live.city_trends.tables(),
        live.catalogue.facts,
    ).T


@fast_kernel
def _describe(
    candidates: tuple[np.ndarray, np.ndarray, np.ndarray],
    user: tuple[np.ndarray, np.ndarray, int],
    trends: tuple[np.ndarray, np.ndarray, np.ndarray],
    clock: tuple[np.ndarray, np.ndarray, float, int],
    tastes: tuple[np.ndarray, np.ndarray, int],
    city_trends: Tables,
    facts: np.ndarray,
) -> np.ndarray:
    """[features, rows], which lets SIMD work along each feature."""
    rows, ranks, scores = candidates
    seed_rows, seed_times, city_key = user
    counts, totals, anchors = trends
    corner_times, corner_skips, now, newest = clock
    size, channels = ranks.shape
    features = np.zeros((channels * PER_CHANNEL + GENERAL, size), np.float32)
    for channel in range(channels):
        _describe_channel(ranks[:, channel], scores[:, channel], features[channel * PER_CHANNEL :])
    general, gaps = features[channels * PER_CHANNEL :], (newest - seed_times[-PRECEDING:]) / SECOND
    scales, born = share_scales(totals, anchors, now, 10.0), np.empty(size, np.int64)
    for i, row in enumerate(rows):
        born[i] = facts[row, catalogue.BORN]
        general[POPULARITY, i] = counts[row, SPEEDS - 1] * scales[SPEEDS - 1] * 1e6
        for speed in range(SPEEDS - 1):
            general[TRENDS + speed, i] = counts[row, speed] * scales[speed] * 1e5
    for i, second in enumerate(active_seconds(corner_times, corner_skips, born)):
        general[HISTORY, i], general[AGE, i] = len(seed_rows), max(now - second, 0) / 600
        general[IDLE, i] = max(gaps[-1], 0) / 60 if len(gaps) else 0
    city_rows, city_shares = shares_of(city_trends, np.full(1, city_key), np.ones(1, np.float32), 10.0)
    table = table_of(rows)
    for i, row in enumerate(city_rows):
        position = table[slot_of(table, rows, row)]
        if position >= 0:
            general[CITY_SHARE, position] = city_shares[i] * 1e5
    for feature in range(CITY_SHARE + 1):
        _log_of_one_plus(general[feature])
    for i, affinity in enumerate(affinities(tastes[0], tastes[1], tastes[2], rows, seed_rows, gaps, city_key)):
        general[CITY_LIFT, i] = max(general[CITY_SHARE, i] - general[TRENDS, i], 0)
        general[HAS_CITY, i], general[AFFINITY, i] = len(city_rows) > 0, affinity
    return features


@fast_leaf_kernel
def _describe_channel(ranks: np.ndarray, scores: np.ndarray, features: np.ndarray) -> None:
    """Where the channel is absent, its rank is -1 and its score 0."""
    top = np.float32(1e-20)
    for i in range(len(ranks)):
        features[0, i], features[1, i], features[4, i] = ranks[i] >= 0, max(ranks[i], 0), scores[i]
        top = max(top, abs(scores[i]))
    for i in range(len(ranks)):
        score = features[4, i]
        features[2, i] = max(score, np.float32(0)) * np.float32(1e5)
        features[3, i], features[4, i] = min(max(score, np.float32(-10)), np.float32(10)), score / top
    _log_of_one_plus(features[1])
    _log_of_one_plus(features[2])
    for i in range(len(ranks)):
        features[1, i] = np.float32(5) * features[0, i] - features[1, i]


@fast_leaf_kernel
def _log_of_one_plus(values: np.ndarray) -> None:
    """In place, and within 0.01. Unlike the library's logarithm, it compiles to SIMD."""
    for i in range(len(values)):
        bits = np.float32(values[i] + np.float32(1)).view(np.int32)
        fraction = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(1 / 0x800000)
        curve = fraction * (np.float32(1.3466) - np.float32(0.3466) * fraction)
        values[i] = (np.float32(np.int32((bits >> 23) - 127)) + curve) * np.float32(0.6931)


def forward(features: Any, layers: Sequence[Any], rectify: Callable[[Any], Any]) -> Any:
    """Logits from a network given as weights and biases in turn. Works on NumPy arrays and on torch tensors."""
    for layer in range(0, len(layers) - 1, 2):
        features = features @ layers[layer]
        features += layers[layer + 1]
        features = rectify(features)
    return features @ layers[-1]
