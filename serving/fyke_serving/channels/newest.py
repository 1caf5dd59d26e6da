"""Ordering by age, which the rule channels share."""

import numpy as np

from fyke_core.kernels import best_first, kernel
from fyke_core.live import catalogue
from fyke_serving.channels.base import Scored


@kernel
def newest_first(facts: np.ndarray, rows: np.ndarray, count: int) -> Scored:
    """The `count` newest rows. A score is 1 / (1 + hours behind the newest)."""
    newest, lags = -np.inf, np.empty(len(rows), np.float32)
    for row in rows:
        if facts[row, catalogue.BORN] < catalogue.FOREVER:
            newest = max(newest, facts[row, catalogue.BORN])
    for i, row in enumerate(rows):
        lags[i] = -abs(newest - facts[row, catalogue.BORN]) / 3.6e12
    order = best_first(lags, count)
    return rows[order], np.float32(1) / (np.float32(1) - lags[order])
