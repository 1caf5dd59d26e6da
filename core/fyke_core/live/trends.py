"""Popularity, decayed at several speeds so that one default suits news and slow catalogues alike."""

import numpy as np

from fyke_core.arrays import grown
from fyke_core.kernels import best_first, kernel

HALF_LIVES = np.array([600.0, 7200.0, 2 * 86400.0, 60 * 86400.0, np.inf])  # seconds
# The fastest speed with enough events leads; the undecayed count only breaks ties.
EMPHASIS = np.array([1.0, 0.3, 0.1, 0.03, 0.001])
PRIOR_EVENTS = 300.0  # a speed that has seen fewer events than this counts for less
SPEEDS = len(HALF_LIVES)
LEADERS = 1024


class Trends:
    """Counts are stored as of `anchors`, growing for later events, so that reading is one multiplication."""

    def __init__(self) -> None:
        self.counts = np.zeros((0, SPEEDS))
        self.totals = np.zeros(SPEEDS)
        self.anchors = np.zeros(SPEEDS)
        self._leaders = np.empty(0, np.int32)  # the best at the last full ranking, and all counted since
        self._is_leader = np.zeros(0, np.bool_)
        self._ranked_at = -np.inf

    def reserve(self, size: int) -> None:
        self.counts, self._is_leader = grown(self.counts, size), grown(self._is_leader, size)

    def add(self, rows: np.ndarray, seconds: np.ndarray, weights: np.ndarray) -> None:
        joined = _add(self.counts, self.totals, self.anchors, rows, seconds, weights, self._is_leader)
        if len(self._leaders) + len(joined) > 64 * LEADERS:  # nobody is asking
            self._ranked_at = -np.inf
        elif len(joined):
            self._leaders = np.concatenate((self._leaders, joined))

    def forget(self, row: int) -> None:
        self.totals = np.maximum(self.totals - self.counts[row], 0)
        self.counts[row] = 0

    def scores(self, rows: np.ndarray, now: float) -> np.ndarray:
        return trend_scores(self.counts, self.totals, self.anchors, rows, now)

    def best(self, count: int, size: int, now: float) -> tuple[np.ndarray, np.ndarray]:
        """The `count` most popular of the first `size` rows, and their scores."""
        if count > LEADERS // 2 or size <= LEADERS:
            rows = np.arange(size, dtype=np.int32)
        else:
            if now - self._ranked_at > HALF_LIVES[0]:
                self._leaders, self._ranked_at = np.arange(size, dtype=np.int32), now
            if len(self._leaders) > 2 * LEADERS or len(self._leaders) == size:
                self._is_leader[self._leaders] = False
                self._leaders = self._leaders[best_first(self.scores(self._leaders, now), LEADERS)]
                self._is_leader[self._leaders] = True
            rows = self._leaders
        scores = self.scores(rows, now)
        positions = best_first(scores, count)
        return rows[positions], scores[positions]


@kernel
def _add(
    counts: np.ndarray,
    totals: np.ndarray,
    anchors: np.ndarray,
    rows: np.ndarray,
    seconds: np.ndarray,
    weights: np.ndarray,
    is_leader: np.ndarray,
) -> np.ndarray:
    """Count the events. Returns the rows that weren't leaders, and marks them."""
    latest = seconds.max()
    for speed in range(SPEEDS):
        if (latest - anchors[speed]) / HALF_LIVES[speed] > 500:  # well before float64 overflows
            factor = np.exp2((anchors[speed] - latest) / HALF_LIVES[speed])
            for row in range(len(counts)):
                counts[row, speed] *= factor
            totals[speed] *= factor
            anchors[speed] = latest
    joined, size = np.empty(len(rows), np.int32), 0
    for i, row in enumerate(rows):
        for speed in range(SPEEDS):
            amount = weights[i] * np.exp2((seconds[i] - anchors[speed]) / HALF_LIVES[speed])
            counts[row, speed] += amount
            totals[speed] += amount
        if not is_leader[row]:
            is_leader[row], joined[size] = True, row
            size += 1
    return joined[:size]


@kernel
def share_scales(totals: np.ndarray, anchors: np.ndarray, now: float, prior: float) -> np.ndarray:
    """By speed, what turns a stored count into its share of all as of `now`, as if `prior` more events were seen."""
    scales = np.empty(SPEEDS)
    for speed in range(SPEEDS):
        factor = np.exp2(min((anchors[speed] - now) / HALF_LIVES[speed], 0))
        scales[speed] = factor / (totals[speed] * factor + prior)
    return scales


@kernel
def trend_scores(
    counts: np.ndarray, totals: np.ndarray, anchors: np.ndarray, rows: np.ndarray, now: float
) -> np.ndarray:
    shares = EMPHASIS * share_scales(totals, anchors, now, PRIOR_EVENTS)
    scores = np.empty(len(rows), np.float32)
    for i, row in enumerate(rows):
        score = 0.0
        for speed in range(SPEEDS):
            score += counts[row, speed] * shares[speed]
        scores[i] = score
    return scores
