"""What people chose, lately, after the user's latest items."""

import numpy as np

from fyke_core.kernels import best_of
from fyke_serving.channels.base import NOTHING, Channel, Scored, strongest_seeds
from fyke_serving.query import Query

SEEDS = 8
RECENCY = (0.5 ** np.arange(SEEDS)[::-1]).astype(np.float32)
PRIOR = 3.0  # events; an item that has been followed less often counts for less


class Covisit(Channel):
    def retrieve(self, query: Query, count: int) -> Scored:
        if len(query.seeds) == 0:
            return NOTHING
        return best_of(*self._followers(query, max(len(query.seeds) - SEEDS, 0), len(query.seeds)), count)

    def because(self, query: Query, rows: np.ndarray) -> np.ndarray:
        seeds = range(max(len(query.seeds) - SEEDS, 0), len(query.seeds))
        return strongest_seeds({seed: self._followers(query, seed, seed + 1) for seed in seeds}, rows)

    @staticmethod
    def _followers(query: Query, begin: int, end: int) -> Scored:
        shift = SEEDS - len(query.seeds)
        emphasis = query.likes[begin:end] * RECENCY[begin + shift : end + shift]
        return query.live.covisits.shares(query.seeds[begin:end], emphasis, PRIOR)
